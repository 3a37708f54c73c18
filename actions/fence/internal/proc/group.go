package proc

import (
	"errors"
	"os"
	"sync"
	"syscall"
	"time"
)

// sweepDelay batches the search for orphans over a burst of runs.
const sweepDelay = time.Second

// groups is global because a process has only one set of children.
var groups = struct {
	sync.Mutex
	running  map[int]bool
	sweepDue bool
}{running: map[int]bool{}}

var adoptOnce sync.Once

// startGroup returns the leader's process ID, which is also the group's.
func startGroup(argv []string, attr *os.ProcAttr) (int, error) {
	adoptOnce.Do(adoptOrphans)
	groups.Lock()
	defer groups.Unlock()
	leader, err := os.StartProcess(argv[0], argv, attr)
	if err != nil {
		return 0, err
	}
	id := leader.Pid
	groups.running[id] = true
	_ = leader.Release() // endGroup waits for the whole group instead.
	return id, nil
}

// endGroup kills a group and reaps its members. The leader is unreaped until
// now, so the ID cannot have passed to another group.
func endGroup(id int) {
	_ = syscall.Kill(-id, syscall.SIGKILL)
	for {
		if _, err := syscall.Wait4(-id, nil, 0, nil); err != nil && !errors.Is(err, syscall.EINTR) {
			break
		}
	}
	// Members that did not become our children are doomed, but not ours to
	// reap. The wait is bounded because their parent may never reap them.
	for i := 0; i < 200 && syscall.Kill(-id, 0) == nil; i++ {
		time.Sleep(5 * time.Millisecond)
	}
	groups.Lock()
	defer groups.Unlock()
	delete(groups.running, id)
	if !groups.sweepDue {
		groups.sweepDue = true
		time.AfterFunc(sweepDelay, sweep)
	}
}

// sweep reaps the orphans that left their group, as the ssh and telnet clients
// of some agents do, and comes back while any of them still lives.
func sweep() {
	groups.Lock()
	groups.sweepDue = false
	groups.Unlock()
	candidates := childrenInOtherSessions()

	groups.Lock()
	defer groups.Unlock()
	alive := false
	for _, pid := range candidates {
		if group, err := syscall.Getpgid(pid); err != nil || groups.running[group] {
			continue
		}
		if reaped, err := syscall.Wait4(pid, nil, syscall.WNOHANG, nil); err == nil && reaped == 0 {
			alive = true
		}
	}
	if alive && !groups.sweepDue {
		groups.sweepDue = true
		time.AfterFunc(sweepDelay, sweep)
	}
}
