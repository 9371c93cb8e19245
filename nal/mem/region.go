// Package mem describes user memory by address and length, and moves bytes in
// and out of it without trusting it to be mapped.
package mem

import "iter"

// Segment is one contiguous piece of memory. It has the layout of struct iovec.
type Segment struct {
	Base uintptr
	Len  uint64
}

// Region is a run of bytes, contiguous or scattered. It keeps nothing alive:
// whoever makes one answers for the memory. The zero Region is empty.
type Region struct {
	base uintptr // an address, or an offset into vec
	size uint64
	vec  *vector
}

// At returns the n bytes at addr.
func At(addr uintptr, n uint64) Region { return Region{base: addr, size: n} }

// Len returns the number of bytes in r.
func (r Region) Len() uint64 { return r.size }

// Slice returns n bytes of r from offset on. The caller has checked the bounds.
func (r Region) Slice(offset, n uint64) Region {
	return Region{base: r.base + uintptr(offset), size: n, vec: r.vec}
}

// Holds reports whether r has n bytes from offset on.
func (r Region) Holds(offset, n uint64) bool { return offset <= r.size && n <= r.size-offset }

// Base is Start for a contiguous r.
func (r Region) Base() uintptr { return r.base }

// Contiguous reports whether r is certain to be one segment.
func (r Region) Contiguous() bool { return r.vec == nil }

// FinerThan reports whether r is part of a scattered region whose mean segment is shorter than n.
func (r Region) FinerThan(n uint64) bool {
	return r.vec != nil && r.vec.ends[len(r.vec.ends)-1] < n*uint64(len(r.vec.ends))
}

// Start returns the address of r's first byte, or of where it would be.
func (r Region) Start() uintptr {
	if r.vec == nil {
		return r.base
	}
	_, s := r.vec.find(uint64(r.base))
	return s.Base
}

// Segments yields r's non-empty pieces in order.
func (r Region) Segments() iter.Seq[Segment] {
	return func(yield func(Segment) bool) {
		i, s := 0, Segment{r.base, r.size}
		if r.vec != nil {
			i, s = r.vec.find(uint64(r.base))
		}
		for left := r.size; left > 0; {
			s.Len = min(s.Len, left)
			if left -= s.Len; !yield(s) || left == 0 {
				return
			}
			i++
			s = r.vec.segments[i]
		}
	}
}

// AppendSegments appends r's pieces to list.
func (r Region) AppendSegments(list []Segment) []Segment {
	for s := range r.Segments() {
		list = append(list, s)
	}
	return list
}
