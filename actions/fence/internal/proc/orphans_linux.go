package proc

import (
	"bytes"
	"errors"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// adoptOrphans makes an agent's orphans our children, as they already are when
// we are PID 1, so that waiting for a group proves it dead.
func adoptOrphans() { _ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

// childrenInOtherSessions leaves out our own session, whose children belong to
// whoever started them with os/exec.
func childrenInOtherSessions() []int {
	var info unix.Siginfo
	if err := unix.Waitid(unix.P_ALL, 0, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil); errors.Is(err, unix.ECHILD) {
		return nil
	}
	session, _ := unix.Getsid(0)
	ourPID, ourSession := strconv.Itoa(os.Getpid()), strconv.Itoa(session)
	entries, _ := os.ReadDir("/proc")
	var found []int
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat")
		// After the name come the state, parent, group and session.
		fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
		if len(fields) > 3 && fields[1] == ourPID && fields[3] != ourSession {
			found = append(found, pid)
		}
	}
	return found
}
