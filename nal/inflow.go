package nal

import "portals/nal/mem"

// CacheSize is how much a transfer can write and still expect to find in a cache: a
// quarter of a usual last level, since the source passes through too. By `portals-perf
// stream:64K,128K,256K`, whose windows are 4 to 16 MiB.
const CacheSize = 8 << 20

// inflow follows the long messages that a session receives in data frames, from when
// there are none until there are none again.
type inflow struct {
	count     int
	bytes     uint64
	low, high uint64 // the addresses between which they land, but for the rest of an iovec
}

func (f *inflow) add(r mem.Region) {
	start := uint64(r.Start())
	if f.count == 0 {
		*f = inflow{low: start}
	}
	f.count++
	f.bytes += r.Len()
	f.low, f.high = min(f.low, start), max(f.high, start+r.Len())
}

// cold reports whether the messages overflow the cache. Those that reuse a buffer do not add up.
func (f *inflow) cold() bool { return min(f.bytes, f.high-f.low) > CacheSize }

// store copies a data frame's payload to dst, and reports false if that is inaccessible.
func (f *inflow) store(dst mem.Region, payload []byte) bool {
	if f.cold() {
		return dst.StoreCold(payload)
	}
	return dst.Store(payload)
}
