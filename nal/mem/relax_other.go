//go:build !amd64

package mem

// Relax tells the core that this thread is spinning, where that has been found to help.
func Relax() {}
