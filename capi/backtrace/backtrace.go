//go:build libbacktrace

// Package backtrace adds C frames, with their names and lines, to Go's tracebacks
// and profiles. Importing github.com/ianlancetaylor/cgosymbolizer would do the same,
// but always. The build says where libbacktrace is.
package backtrace

/*
#cgo CFLAGS: -Wall -Wextra -Wno-unused-parameter

void ptl_backtrace_open(void);
void ptl_backtrace_collect(void *), ptl_backtrace_context(void *), ptl_backtrace_name(void *);
*/
import "C"

import (
	"runtime"
)

// Enable turns C frames on, and reports whether this build can. From then on every
// call from C records its stack, which takes microseconds.
func Enable() bool {
	C.ptl_backtrace_open()
	runtime.SetCgoTraceback(0, C.ptl_backtrace_collect, C.ptl_backtrace_context,
		C.ptl_backtrace_name)
	return true
}
