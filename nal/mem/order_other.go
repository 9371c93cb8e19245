//go:build !amd64 || race

package mem

import "sync/atomic"

// Publish32 stores v after all earlier loads and stores.
func Publish32(p *uint32, v uint32) { atomic.StoreUint32(p, v) }

// Publish64 is Publish32 for a wider word.
func Publish64(p *uint64, v uint64) { atomic.StoreUint64(p, v) }

// Fence keeps every earlier Publish ahead of every later atomic load. Atomic
// operations are sequentially consistent, so there is nothing to add.
func Fence() {}
