//go:build nolibbacktrace

package backtrace

// Enable reports that the compiler had no libbacktrace.
func Enable() bool { return false }
