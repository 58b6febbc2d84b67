//go:build unix

package main

import (
	"os"
	"syscall"
)

const canFreeze = true

func suspend(p *os.Process) (thaw func(), err error) {
	return func() { _ = p.Signal(syscall.SIGCONT) }, p.Signal(syscall.SIGSTOP)
}
