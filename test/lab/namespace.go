package lab

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"

	"node-orchestrator.dev/orchestrator/test/lab/parts"
)

// partsVariable tells the program that it is inside the namespace, and where its parts are.
const partsVariable = "LAB_PARTS"

// Main is a lab program's main function, or a test's TestMain. It builds the lab's parts, starts the
// program again in new user and network namespaces, calls run there, and exits with its status.
func Main(run func() int) {
	if os.Getenv(partsVariable) != "" {
		os.Exit(run())
	}
	status, err := enter()
	if err != nil {
		fmt.Fprintln(os.Stderr, "lab:", err)
		status = 1
	}
	os.Exit(status)
}

func enter() (status int, err error) {
	dir, err := os.MkdirTemp("", "lab-")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(dir)
	built, err := parts.Build(dir)
	if err != nil {
		return 0, err
	}
	text, err := json.Marshal(built)
	if err != nil {
		return 0, err
	}
	cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.Env = append(os.Environ(), partsVariable+"="+string(text), "TMPDIR="+dir, "NO_PROXY=*")
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		Pdeathsig:   syscall.SIGKILL,
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	runtime.LockOSThread() // The death signal follows the thread that forked.
	if err := cmd.Start(); err != nil {
		return 0, fmt.Errorf("make a user namespace: %w", err)
	}
	go func() {
		for s := range signals {
			_ = cmd.Process.Signal(s)
		}
	}()
	if err := cmd.Wait(); !cmd.ProcessState.Exited() {
		return 0, err
	}
	return cmd.ProcessState.ExitCode(), nil
}

// builtParts fails anywhere but in the empty namespace that Main has made.
func builtParts() (built parts.Parts, err error) {
	links, err := net.Interfaces()
	if err != nil {
		return built, err
	}
	for _, link := range links {
		// Some kernels put idle tunnel devices into every namespace.
		if link.Flags&net.FlagUp != 0 && link.Flags&net.FlagLoopback == 0 {
			return built, fmt.Errorf("a lab needs a network namespace to itself, from lab.Main, and this one has the link %s", link.Name)
		}
	}
	if err := json.Unmarshal([]byte(os.Getenv(partsVariable)), &built); err != nil {
		return built, fmt.Errorf("a lab must be started under lab.Main: %s: %w", partsVariable, err)
	}
	return built, nil
}
