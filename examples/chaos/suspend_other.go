//go:build !unix

package main

import (
	"errors"
	"os"
	"syscall"
)

const canFreeze = false

func suspend(*os.Process) (thaw func(), err error) { return nil, errors.ErrUnsupported }

// A worker that cannot be frozen always notices that its input has closed.
func tether() *syscall.SysProcAttr { return nil }
