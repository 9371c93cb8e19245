package main

import (
	"fmt"
	"os"
	"os/signal"
	"runtime"

	"golang.org/x/sys/unix"

	"portals/capi/backtrace"
	"portals/nal/settings"
	"portals/nal/sys"
)

// startTracing obeys PTL_BACKTRACE: tracebacks include C frames, and SIGQUIT prints
// one for each thread in the library. A mistake in the value is PtlNIInit's to report.
func startTracing() {
	if on, _ := settings.Switch(settings.Lookup(environment(), "PTL_BACKTRACE")); !on {
		return
	}
	if !backtrace.Enable() {
		_, _ = fmt.Fprintln(sys.StandardError{}, "portals: PTL_BACKTRACE shows only Go frames: this build lacks GCC's libbacktrace")
	}
	requests := make(chan os.Signal, 1)
	signal.Notify(requests, unix.SIGQUIT)
	go func() {
		const most = 1 << 20
		for range requests {
			text := make([]byte, most)
			text = text[:runtime.Stack(text, true)]
			_, _ = fmt.Fprintf(sys.StandardError{}, "portals: the threads of process %d\n\n%s\n", os.Getpid(), text)
		}
	}()
}
