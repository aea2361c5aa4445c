//go:build !linux

package process

import "syscall"

// With no parent-death signal, the child stays in our process group, where
// Ctrl-C and a closed terminal reach it.
func attributes() *syscall.SysProcAttr { return nil }

func peakMemory(int) int64 { return 0 }
