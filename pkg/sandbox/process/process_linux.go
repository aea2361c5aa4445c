package process

import (
	"syscall"

	"github.com/prometheus/procfs"
)

// A process group of its own keeps Ctrl-C from the child, so that the parent
// can stop its children in order.
func attributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}

// The resource usage that wait returns would not do: it starts at the parent's size.
func peakMemory(pid int) int64 {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return 0
	}
	status, err := proc.NewStatus()
	if err != nil {
		return 0
	}
	return int64(status.VmHWM)
}
