// Package mem describes user memory by address and length, and moves bytes in
// and out of it without trusting it to be mapped.
package mem

import (
	"iter"
	"sort"
)

// Segment is one contiguous piece of memory. It has the layout of struct iovec.
type Segment struct {
	Base uintptr
	Len  uint64
}

// vector is an immutable list of non-empty segments.
type vector struct {
	segments []Segment
	ends     []uint64 // ends[i] is the total length of segments[:i+1]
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

// Gather returns the concatenation of segments, which it does not keep. It
// reports false if a segment wraps round the address space or the total overflows.
func Gather(segments []Segment) (Region, bool) {
	v := &vector{segments: make([]Segment, 0, len(segments)), ends: make([]uint64, 0, len(segments))}
	var total uint64
	for _, s := range segments {
		if s.Len == 0 {
			continue
		}
		if total+s.Len < total || uint64(s.Base)+s.Len < s.Len {
			return Region{}, false
		}
		total += s.Len
		v.segments = append(v.segments, s)
		v.ends = append(v.ends, total)
	}
	switch len(v.segments) {
	case 0:
		return Region{}, true
	case 1:
		return At(v.segments[0].Base, total), true
	}
	return Region{size: total, vec: v}, true
}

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

// Start returns the address of r's first byte, or of where it would be.
func (r Region) Start() uintptr {
	if r.vec == nil {
		return r.base
	}
	_, s := r.vec.find(uint64(r.base))
	return s.Base
}

// find returns the index and the remainder of the segment that holds offset.
func (v *vector) find(offset uint64) (int, Segment) {
	i := sort.Search(len(v.ends)-1, func(i int) bool { return v.ends[i] > offset })
	s := v.segments[i]
	left := v.ends[i] - offset
	return i, Segment{s.Base + uintptr(s.Len-left), left}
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
