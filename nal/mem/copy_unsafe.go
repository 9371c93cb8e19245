package mem

import (
	"runtime"
	"runtime/debug"
	"unsafe"
)

// smallestPage is the least page size of any supported system.
const smallestPage = 4096

// Of returns the region that b occupies. b must be on the heap or outside Go's
// memory, since stacks move, and the caller keeps it alive.
func Of(b []byte) Region {
	return Region{base: uintptr(unsafe.Pointer(unsafe.SliceData(b))), size: uint64(len(b))}
}

// Pointer returns addr as a pointer. The memory is not Go's, or is kept alive
// by the caller.
func Pointer[T any](addr uintptr) *T { return *(**T)(unsafe.Pointer(&addr)) }

// Bytes returns the segment as a slice, which may fault when it is used. Unlike
// unsafe.Slice, it does not panic at a null or impossible address.
func (s Segment) Bytes() []byte {
	header := struct {
		data     *byte
		len, cap uint64
	}{Pointer[byte](s.Base), s.Len, s.Len}
	return *(*[]byte)(unsafe.Pointer(&header))
}

// contain turns the panic from a fault in user memory into a false result.
func contain(p any) {
	if _, isFault := p.(runtime.Error); !isFault {
		panic(p)
	}
}

// Guard runs f, and reports false if it touched inaccessible memory. From then on
// any fault in the goroutine is a panic, rather than fatal at once.
func Guard(f func()) (ok bool) {
	debug.SetPanicOnFault(true)
	defer func() {
		if !ok {
			contain(recover())
		}
	}()
	f()
	return true
}

// guardedMove is Guard for move, without the indirect call.
func guardedMove(dst, src []byte) (ok bool) {
	debug.SetPanicOnFault(true)
	defer func() {
		if !ok {
			contain(recover())
		}
	}()
	move(dst, src)
	return true
}

// move copies src to the start of dst. A word is one load and one store, so that
// it cannot tear against the host's own accesses.
func move(dst, src []byte) {
	d, s := unsafe.Pointer(unsafe.SliceData(dst)), unsafe.Pointer(unsafe.SliceData(src))
	switch len(src) {
	case 8:
		*(*uint64)(d) = *(*uint64)(s)
	case 4:
		*(*uint32)(d) = *(*uint32)(s)
	case 2:
		*(*uint16)(d) = *(*uint16)(s)
	default:
		copy(dst, src)
	}
}

// Load copies all of r to the start of dst, which is long enough. It reports
// false if r is inaccessible; part of it may then have been copied.
func (r Region) Load(dst []byte) bool {
	if r.vec != nil {
		return r.loadPieces(dst)
	}
	return guardedMove(dst[:r.size], Segment{r.base, r.size}.Bytes())
}

func (r Region) loadPieces(dst []byte) bool {
	return Guard(func() {
		for s := range r.Segments() {
			move(dst[:s.Len], s.Bytes())
			dst = dst[s.Len:]
		}
	})
}

// Store fills r from the start of src, which is long enough. It reports false if
// r is not writable; part of it may then have been written.
func (r Region) Store(src []byte) bool {
	if r.vec != nil {
		return r.storePieces(src)
	}
	return guardedMove(Segment{r.base, r.size}.Bytes(), src[:r.size])
}

func (r Region) storePieces(src []byte) bool {
	return Guard(func() {
		for s := range r.Segments() {
			move(s.Bytes(), src[:s.Len])
			src = src[s.Len:]
		}
	})
}

// CopyFrom fills r from src, which is as long, and reports false on a fault in either.
func (r Region) CopyFrom(src Region) bool {
	var offset uint64
	for s := range src.Segments() {
		if !r.Slice(offset, s.Len).Store(s.Bytes()) {
			return false
		}
		offset += s.Len
	}
	return true
}

// Readable reports whether every page of r can be read now.
func (r Region) Readable() bool {
	return Guard(func() {
		for s := range r.Segments() {
			for at := s.Base; at < s.Base+uintptr(s.Len); at = at&^(smallestPage-1) + smallestPage {
				touch(Pointer[byte](at))
			}
		}
	})
}

//go:noinline
func touch(p *byte) byte { return *p }

// GatherAt is Gather for the user's array of count segments at addr. It also
// reports false if that is inaccessible.
func GatherAt(addr uintptr, count int) (Region, bool) {
	segments := make([]Segment, count)
	raw := unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(segments))), count*int(unsafe.Sizeof(Segment{})))
	if !At(addr, uint64(len(raw))).Load(raw) {
		return Region{}, false
	}
	return Gather(segments)
}
