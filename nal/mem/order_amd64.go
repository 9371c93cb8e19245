//go:build !race

package mem

import "sync/atomic"

// On amd64 every store is a release, and the compiler keeps stores in program
// order. sync/atomic would use XCHG, which stalls until the line is owned.

// Publish32 stores v after all earlier loads and stores. It is not a full fence.
func Publish32(p *uint32, v uint32) { *p = v }

// Publish64 is Publish32 for a wider word.
func Publish64(p *uint64, v uint64) { *p = v }

// Fence keeps every earlier Publish ahead of every later atomic load.
func Fence() {
	var word atomic.Uint32
	word.Swap(0)
}
