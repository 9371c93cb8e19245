package core_test

import (
	"bytes"
	"slices"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"portals/core"
	"portals/nal/mem"
	"portals/nal/naltest"
	"portals/nal/sys"
)

const (
	arenaSize = (naltest.Exposure>>14 + 1) << 16 // whole pages, and four times the longest message
	guardByte = 0xa5
)

// arena is memory of which a test exposes parts. The rest holds guardByte, and as much
// again after it is inaccessible.
type arena struct {
	t       *testing.T
	bytes   []byte
	exposed [][]byte
	lists   [][]mem.Segment // kept alive
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var guards = bytes.Repeat([]byte{guardByte}, arenaSize)

// newArena returns an arena that is checked when the test ends.
func newArena(t *testing.T) *arena {
	mapping := must(sys.Map(-1, 2*arenaSize, sys.ReadWrite))
	must(0, unix.Mprotect(mapping[arenaSize:], unix.PROT_NONE))
	a := &arena{t: t, bytes: mapping[:copy(mapping, guards)]}
	t.Cleanup(func() {
		defer sys.Unmap(mapping)
		for _, b := range a.exposed {
			copy(b, guards)
		}
		if !bytes.Equal(a.bytes, guards) {
			t.Errorf("byte %d was written, though it was never exposed", slices.IndexFunc(a.bytes, func(b byte) bool { return b != guardByte }))
		}
	})
	return a
}

func (a *arena) at(offset uint64) uintptr { return mem.Of(a.bytes).Start() + uintptr(offset) }

// expose lets a segment be written. It may run into the inaccessible half.
func (a *arena) expose(offset, length uint64) mem.Segment {
	b := a.bytes[min(offset, arenaSize):min(offset+length, arenaSize)]
	clear(b)
	a.exposed = append(a.exposed, b)
	return mem.Segment{Base: a.at(offset), Len: length}
}

// vector returns the start and the length of a descriptor or entry with core.IOVec.
func (a *arena) vector(list ...mem.Segment) mem.Segment {
	a.lists = append(a.lists, list)
	return mem.Segment{Base: uintptr(unsafe.Pointer(&list[0])), Len: uint64(len(list))}
}

// checkEvent holds that a target's event is about bytes in the arena, and no more than were asked for.
func (a *arena) checkEvent(ev *core.Event) {
	if ev.Kind <= core.EventFetchAtomicOverflow && (ev.MLength > ev.RLength || ev.MLength > 0 && ev.Start-a.at(0) >= 2*arenaSize) {
		a.t.Fatalf("the arena is at %#x, and an event is %+v", a.at(0), ev)
	}
}
