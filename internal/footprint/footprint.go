// Package footprint keeps a long-running process small.
package footprint

import (
	"bufio"
	"fmt"
	"os"
	"runtime/debug"
	"strings"

	"golang.org/x/sys/unix"
)

// Shed gives back what an idle process does not need: its garbage, and the
// mappings of our own binary, most of which is touched once, by the
// initialisers of Kubernetes' API packages. Those pages stay in the page
// cache, so the ones in use come back without a disk read.
func Shed() error {
	debug.FreeOSMemory()
	self, err := os.Readlink("/proc/self/exe")
	if err != nil {
		return err
	}
	maps, err := os.Open("/proc/self/smaps")
	if err != nil {
		return err
	}
	defer func() { _ = maps.Close() }()

	var start, end uintptr
	var permissions string
	var ours bool
	lines := bufio.NewScanner(maps)
	for lines.Scan() {
		line := lines.Text()
		var from, to uintptr
		if n, _ := fmt.Sscanf(line, "%x-%x %s", &from, &to, &permissions); n == 3 {
			start, end = from, to
			ours = strings.HasSuffix(line, " "+self) && !strings.Contains(permissions, "w")
		} else if fields := strings.Fields(line); ours && len(fields) > 1 && (fields[0] == "Anonymous:" || fields[0] == "Swap:") {
			// Only a mapping that still equals the file can be read back from it;
			// relocations and a debugger's breakpoints would be lost. Swap comes last.
			if ours = fields[1] == "0"; ours && fields[0] == "Swap:" {
				if _, _, errno := unix.Syscall(unix.SYS_MADVISE, start, end-start, unix.MADV_DONTNEED); errno != 0 {
					return errno
				}
			}
		}
	}
	return lines.Err()
}
