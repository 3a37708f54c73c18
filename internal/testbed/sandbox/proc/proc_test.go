package proc_test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"node-orchestrator.dev/orchestrator/internal/testbed/sandbox/proc"
)

func TestChildDiesWithAKilledParent(t *testing.T) {
	if log := os.Getenv("PROC_TEST_CHILD_LOG"); log != "" {
		child := exec.Command("sleep", "300")
		child.ExtraFiles = []*os.File{os.Stdout}
		if _, err := proc.Start(child, log); err != nil {
			t.Fatal(err)
		}
		fmt.Println("started")
		time.Sleep(5 * time.Minute)
	}

	// Parent and child both hold the pipe, so it ends only when both are dead.
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	parent := exec.Command(os.Args[0], "-test.run="+t.Name())
	parent.Env = append(os.Environ(), "PROC_TEST_CHILD_LOG="+filepath.Join(t.TempDir(), "log"))
	parent.Stdout = w
	if err := parent.Start(); err != nil {
		t.Fatal(err)
	}
	w.Close()
	_ = r.SetReadDeadline(time.Now().Add(time.Minute))
	line, err := bufio.NewReader(r).ReadString('\n')
	_ = parent.Process.Kill()
	_ = parent.Wait()
	if line != "started\n" {
		t.Fatalf("the parent said %q, %v", line, err)
	}
	if _, err := io.ReadAll(r); err != nil {
		t.Fatalf("the child outlived its parent: %v", err)
	}
}
