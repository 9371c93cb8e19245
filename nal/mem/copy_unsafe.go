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

// Contain takes what recover returned, and lets any panic go on but one from a fault in user memory.
func Contain(p any) {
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
			Contain(recover())
		}
	}()
	f()
	return true
}

// move copies n bytes, and reports false on a fault. It is Guard written out,
// since every message passes through it.
//
//go:nocheckptr
func move(dst, src *byte, n uint64) (ok bool) {
	debug.SetPanicOnFault(true)
	defer func() {
		if !ok {
			Contain(recover())
		}
	}()
	MoveUnguarded(dst, src, n)
	return true
}

// MoveUnguarded copies n bytes, for a caller that runs under Guard or does as it does.
//
//go:nocheckptr
func MoveUnguarded(dst, src *byte, n uint64) {
	if n == 8 {
		*(*uint64)(unsafe.Pointer(dst)) = *(*uint64)(unsafe.Pointer(src))
	} else {
		moveOther(dst, src, n)
	}
}

//go:nocheckptr
func moveOther(dst, src *byte, n uint64) {
	if !moveWord(dst, src, n) {
		copyBulk(unsafe.Slice(dst, n), unsafe.Slice(src, n))
	}
}

// moveWord copies n bytes if they are a word, and reports whether they are. That takes
// one load and one store, so that it cannot tear against the host's own accesses.
//
//go:nocheckptr
func moveWord(dst, src *byte, n uint64) bool {
	switch d, s := unsafe.Pointer(dst), unsafe.Pointer(src); n {
	case 8:
		*(*uint64)(d) = *(*uint64)(s)
	case 4:
		*(*uint32)(d) = *(*uint32)(s)
	case 2:
		*(*uint16)(d) = *(*uint16)(s)
	default:
		return false
	}
	return true
}

// Load copies all of r to the start of dst, which is long enough. It reports
// false if r is inaccessible; part of it may then have been copied.
func (r Region) Load(dst []byte) bool {
	if r.vec == nil {
		return move(unsafe.SliceData(dst[:r.size]), Pointer[byte](r.base), r.size)
	}
	return r.movePieces(dst, false)
}

// Store fills r from the start of src, which is long enough. It reports false if
// r is not writable; part of it may then have been written.
func (r Region) Store(src []byte) bool {
	if r.vec == nil {
		return move(Pointer[byte](r.base), unsafe.SliceData(src[:r.size]), r.size)
	}
	return r.movePieces(src, true)
}

// StoreUnguarded is MoveUnguarded from src to addr.
func StoreUnguarded(addr uintptr, src []byte) {
	MoveUnguarded(*(**byte)(unsafe.Pointer(&addr)), unsafe.SliceData(src), uint64(len(src)))
}

func (r Region) eachPiece(b []byte, transfer func(Region, []byte) bool) bool {
	for s := range r.Segments() {
		if !transfer(At(s.Base, s.Len), b) {
			return false
		}
		b = b[s.Len:]
	}
	return true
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
func (r Region) Readable() bool { return Guard(r.touchPages) }

func (r Region) touchPages() {
	for s := range r.Segments() {
		for at := s.Base; at < s.Base+uintptr(s.Len); at = at&^(smallestPage-1) + smallestPage {
			touch(Pointer[byte](at))
		}
	}
}

//go:noinline
func touch(p *byte) byte { return *p }
