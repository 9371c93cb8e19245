//go:build profile

package main

import (
	"os"
	"runtime/pprof"
)

// With this tag, which tests/bench/profile sets, the engine leaves a profile in the working folder.
func init() {
	if file, err := os.CreateTemp(".", "*.pprof"); err == nil && pprof.StartCPUProfile(file) == nil {
		afterFini = pprof.StopCPUProfile
	}
}
