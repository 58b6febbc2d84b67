package main

import "syscall"

// tether has a child die with this process, even while it is frozen. Its own
// process group keeps a Ctrl-C from it.
func tether() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
