package nodeagent

import "syscall"

// ownGroup lets a timeout reach a command's children, and ends the command with
// us, so that the next agent does not run it beside itself.
func ownGroup() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
}
