//go:build unix && !linux

package main

import "syscall"

// tether gives a child its own process group. If that is orphaned while frozen,
// the system hangs it up.
func tether() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
