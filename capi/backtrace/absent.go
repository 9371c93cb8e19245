//go:build !libbacktrace

package backtrace

// Enable reports that the build found no libbacktrace.
func Enable() bool { return false }
