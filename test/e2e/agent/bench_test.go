package agent

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"
)

// BenchmarkAgentMemory reports the resident memory of an agent that has been through
// an update, up to the reboot, and a reset, and has then checked four times a second for a while.
func BenchmarkAgentMemory(b *testing.B) {
	s := newCluster(b).withMachine(b, "idle")
	agent := s.start()
	s.activate()
	s.step(row1, row3)
	for b.Loop() {
		time.Sleep(20 * time.Second)
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", agent.Process().PID()))
	s.must(err)
	for _, name := range []string{"VmRSS", "RssAnon", "RssFile", "VmHWM"} {
		_, value, _ := strings.Cut(string(status), name+":")
		var kib float64
		_, err := fmt.Sscan(value, &kib)
		s.must(err)
		b.ReportMetric(kib/1024, name+"-MiB")
	}
	b.ReportMetric(0, "ns/op")
}
