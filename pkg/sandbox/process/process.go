// Package process runs the sandbox's child programs. A child gets only the
// environment that it is given, and on Linux it cannot outlive its parent.
package process

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
)

// Command describes a child.
type Command struct {
	Path      string
	Args, Env []string
	// Log is the file that output is appended to.
	Log string
	// OnCrash, if set, is called when the child ends without being told to.
	OnCrash func(error)
}

// Process is a started child.
type Process struct {
	cmd      *exec.Cmd
	done     chan struct{}
	stopping atomic.Bool
	peak     atomic.Int64
}

// Start runs the command until it is stopped or this process ends.
func Start(c Command) (*Process, error) {
	log, err := os.OpenFile(c.Log, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := exec.Command(c.Path, c.Args...)
	cmd.Env = append([]string{}, c.Env...) // nil would inherit ours
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, attributes()

	p := &Process{cmd: cmd, done: make(chan struct{})}
	started := make(chan error)
	go func() {
		// The parent-death signal fires when the starting thread ends, not the
		// process, so this thread is kept for as long as the child runs.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.done)
		err := cmd.Start()
		started <- err
		if err != nil {
			return
		}
		_ = cmd.Wait() // ProcessState says how it ended
		if !p.stopping.Load() && c.OnCrash != nil {
			c.OnCrash(fmt.Errorf("%s ended (%s); %s ends with:\n%s", filepath.Base(c.Path), cmd.ProcessState, c.Log, Tail(c.Log, 20)))
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// PID returns the child's process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// State is nil until the child has ended.
func (p *Process) State() *os.ProcessState {
	select {
	case <-p.done:
		return p.cmd.ProcessState
	default:
		return nil
	}
}

// Kill ends the child at once and waits until it is gone.
func (p *Process) Kill() {
	p.signal(syscall.SIGKILL)
	<-p.done
}

// Stop asks the child to end, and kills it if it is still there after grace.
func (p *Process) Stop(grace time.Duration) {
	p.signal(syscall.SIGTERM)
	select {
	case <-p.done:
	case <-time.After(grace):
		p.Kill()
	}
}

func (p *Process) signal(s syscall.Signal) {
	p.PeakMemory()
	p.stopping.Store(true)
	_ = p.cmd.Process.Signal(s) // fails only if it has ended already
}

// PeakMemory returns the child's largest resident set so far, in bytes.
// It is zero on systems other than Linux.
func (p *Process) PeakMemory() int64 {
	select {
	case <-p.done:
	default:
		if now := peakMemory(p.PID()); now > 0 {
			p.peak.Store(now)
		}
	}
	return p.peak.Load()
}

// Tail returns the last lines of a log, or why it cannot be read.
func Tail(log string, lines int) string {
	text, err := os.ReadFile(log)
	if err != nil {
		return err.Error()
	}
	all := strings.Split(strings.TrimSpace(string(text)), "\n")
	return strings.Join(all[max(0, len(all)-lines):], "\n")
}

// FreePorts returns n different loopback ports that nothing listens on.
func FreePorts(ctx context.Context, n int) ([]int, error) {
	ports := make([]int, n)
	for i := range ports {
		l, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
		if err != nil {
			return nil, fmt.Errorf("finding a free port: %w", err)
		}
		defer l.Close()
		ports[i] = l.Addr().(*net.TCPAddr).Port
	}
	return ports, nil
}
