package main

import (
	"bytes"
	"errors"
	"os"
	"runtime"
	"runtime/pprof"
)

// profile begins the profiles whose paths are set. finish writes them.
func profile(cpuPath, memPath string) (finish func() error, err error) {
	var cpu, mem bytes.Buffer
	if cpuPath != "" {
		if err := pprof.StartCPUProfile(&cpu); err != nil {
			return nil, err
		}
	}
	return func() (err error) {
		if cpuPath != "" {
			pprof.StopCPUProfile()
			err = os.WriteFile(cpuPath, cpu.Bytes(), 0o644)
		}
		if memPath != "" {
			runtime.GC() // the profile is as of the last collection
			err = errors.Join(err, pprof.Lookup("allocs").WriteTo(&mem, 0), os.WriteFile(memPath, mem.Bytes(), 0o644))
		}
		return err
	}, nil
}
