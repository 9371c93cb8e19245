package mem

import (
	"slices"
	"unsafe"
)

// vector is a list of non-empty segments, which does not change while a Region refers to it.
type vector struct {
	segments []Segment
	ends     []uint64 // ends[i] is the total length of segments[:i+1]
}

// Gather returns the concatenation of segments, which it does not keep. It
// reports false if a segment wraps round the address space or the total overflows.
func Gather(segments []Segment) (Region, bool) {
	return (&vector{segments: slices.Clone(segments)}).join()
}

// join is Gather for v's own segments, of which it drops the empty ones.
func (v *vector) join() (Region, bool) {
	segments, ends := v.segments, slices.Grow(v.ends[:0], len(v.segments))[:len(v.segments)]
	count, total := 0, uint64(0)
	for _, s := range segments {
		if total += s.Len; total < s.Len || uint64(s.Base)+s.Len < s.Len {
			return Region{}, false
		}
		if segments[count], ends[count] = s, total; s.Len > 0 {
			count++
		}
	}
	v.segments, v.ends = segments[:count], ends[:count]
	switch count {
	case 0:
		return Region{}, true
	case 1:
		return At(segments[0].Base, total), true
	}
	return Region{size: total, vec: v}, true
}

// find returns the index and the remainder of the segment that holds offset.
func (v *vector) find(offset uint64) (int, Segment) {
	if offset == 0 {
		return 0, v.segments[0]
	}
	i, _ := slices.BinarySearch(v.ends[:len(v.ends)-1], offset+1)
	s := v.segments[i]
	left := v.ends[i] - offset
	return i, Segment{s.Base + uintptr(s.Len-left), left}
}

// keptVectors is the most that Vectors keeps: 3 MiB, if each has 1024 segments.
const keptVectors = 128

// Vectors saves scattered regions that come and go from allocating. The zero value is empty.
type Vectors struct{ spare Pool[vector] }

// GatherAt is Gather for the user's array of count segments at addr. It also
// reports false if that is inaccessible.
func (p *Vectors) GatherAt(addr uintptr, count int) (r Region, ok bool) {
	v := p.spare.Get()
	v.segments = slices.Grow(v.segments[:0], count)[:count]
	raw := unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(v.segments))), count*int(unsafe.Sizeof(Segment{})))
	if At(addr, uint64(len(raw))).Load(raw) {
		r, ok = v.join()
	}
	if r.vec == nil {
		p.spare.Put(v)
	}
	return r, ok
}

// Recycle ends the use of r, which is contiguous or from GatherAt, and of every slice of it.
func (p *Vectors) Recycle(r *Region) {
	if r.vec != nil {
		if len(p.spare.free) < keptVectors {
			p.spare.free = append(p.spare.free, r.vec)
		}
		*r = Region{}
	}
}

// movePieces is Store, or else Load, for a scattered r. Pieces can be as short as an
// element, so all are under one guard.
func (r Region) movePieces(b []byte, store bool) bool {
	b = b[:r.size]
	return len(b) == 0 || Guard(func() {
		i, first := r.vec.find(uint64(r.base))
		copyPieces(first, r.vec.segments[i+1:], b, store)
	})
}

// copyPieces copies between flat and as much of s, and then of rest. Short pieces make no call.
//
//go:nocheckptr
func copyPieces(s Segment, rest []Segment, flat []byte, store bool) {
	at, left := unsafe.Pointer(&flat[0]), uint64(len(flat))
	for next := 0; ; next++ {
		n, dst, src := min(s.Len, left), (*byte)(at), Pointer[byte](s.Base)
		if store {
			dst, src = src, dst
		}
		switch {
		case n <= 4: // shortest first, so that no piece costs more than a longer one
			if n == 1 {
				*dst = *src
			} else if !moveWord(dst, src, n) {
				moveEnds[uint16](dst, src, n)
			}
		case n < 8:
			moveEnds[uint32](dst, src, n)
		case n <= 16:
			if !moveWord(dst, src, n) {
				moveEnds[uint64](dst, src, n)
			}
		case n < minString:
			copy((*[minString]byte)(unsafe.Pointer(dst))[:n], (*[minString]byte)(unsafe.Pointer(src))[:n])
		default:
			copyBulk(unsafe.Slice(dst, n), unsafe.Slice(src, n))
		}
		if left -= n; left == 0 {
			return
		}
		s, at = rest[next], unsafe.Add(at, n)
	}
}

// moveEnds copies n bytes, which are between one W and two.
//
//go:nocheckptr
func moveEnds[W uint16 | uint32 | uint64](dst, src *byte, n uint64) {
	d, s := unsafe.Pointer(dst), unsafe.Pointer(src)
	last := uintptr(n) - unsafe.Sizeof(W(0))
	*(*W)(d), *(*W)(unsafe.Add(d, last)) = *(*W)(s), *(*W)(unsafe.Add(s, last))
}
