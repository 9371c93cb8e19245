package nal

import "portals/nal/mem"

// CacheSize is how much a transfer can touch and still expect to find in a cache: a
// quarter of a usual last level, which other buffers and cores share. Uncached stores
// make a piped stream over 4 MiB a fifth slower, and one over 16 MiB twice as fast.
const CacheSize = 8 << 20

// burst follows the long messages that go one way in data frames, from when there are
// none until there are none again.
type burst struct {
	count     int
	bytes     uint64
	low, high uint64 // the addresses between which they lie, but for the rest of an iovec
}

// burstOf returns the burst that x is part of while it streams.
func (s *Session) burstOf(x *Transfer) *burst {
	if x.Sending {
		return &s.outflow
	}
	return &s.inflow
}

func (b *burst) add(r mem.Region) {
	start := uint64(r.Start())
	if b.count == 0 {
		*b = burst{low: start}
	}
	b.count++
	b.bytes += r.Len()
	b.low, b.high = min(b.low, start), max(b.high, start+r.Len())
}

// cold reports whether the messages overflow the cache. Those that reuse a buffer do not add up.
func (b *burst) cold() bool { return min(b.bytes, b.high-b.low) > CacheSize }

// SendsCold reports whether the data frames being written are unlikely to be in a cache.
func (s *Session) SendsCold() bool { return s.outflow.cold() }

// store copies a data frame's payload to dst, and reports false if that is inaccessible.
func (b *burst) store(dst mem.Region, payload []byte) bool {
	if b.cold() {
		return dst.StoreCold(payload)
	}
	return dst.Store(payload)
}
