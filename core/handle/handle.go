// Package handle gives objects 32-bit names that go stale when they are freed.
package handle

import "iter"

// Handle is a kind in the top three bits, and a serial number below. The serial's
// low bits index a table and the rest are, in effect, the slot's generation.
type Handle uint32

// Kind is the type of object that a Handle names. The API's reserved constants
// all have one of the other kinds.
type Kind uint32

// The kinds.
const (
	NI    Kind = 0
	EQ    Kind = 3
	CT    Kind = 4
	MD    Kind = 5
	Entry Kind = 6
)

const (
	serialBits = 29
	serialMask = 1<<serialBits - 1

	// A freed serial is not issued within this many steps of the counter. Tables are
	// at most half full, so that is more than 2^24 allocations.
	quarantineSpan = 1 << 26
)

// Make returns the handle of a kind with a serial number.
func Make(k Kind, serial uint32) Handle { return Handle(uint32(k)<<serialBits | serial&serialMask) }

// Kind returns what h would name.
func (h Handle) Kind() Kind { return Kind(h >> serialBits) }

// Table holds the objects of one kind.
type Table[T any] struct {
	kind       Kind
	next       uint32
	live       int
	slots      []slot[T] // a power of two of them
	quarantine map[Handle]struct{}
}

type slot[T any] struct {
	handle Handle
	value  *T
}

// NewTable returns an empty table.
func NewTable[T any](k Kind) Table[T] {
	return Table[T]{kind: k, slots: make([]slot[T], 16), quarantine: make(map[Handle]struct{})}
}

func (t *Table[T]) slot(h Handle) *slot[T] { return &t.slots[int(h)&(len(t.slots)-1)] }

// Get returns what h names, or nil.
func (t *Table[T]) Get(h Handle) *T {
	if s := t.slot(h); s.handle == h {
		return s.value
	}
	return nil
}

// Add names v.
func (t *Table[T]) Add(v *T) Handle {
	if t.live++; 2*t.live > len(t.slots) {
		t.grow()
	}
	for {
		h := Make(t.kind, t.next)
		t.next++
		if s := t.slot(h); (len(t.quarantine) == 0 || !t.release(h)) && s.value == nil {
			s.handle, s.value = h, v
			return h
		}
	}
}

// release ends h's quarantine, and reports whether it was in it.
//
//go:noinline
func (t *Table[T]) release(h Handle) bool {
	_, held := t.quarantine[h]
	delete(t.quarantine, h)
	return held
}

// grow doubles the table. Handles that differed in their low bits still do.
func (t *Table[T]) grow() {
	old := t.slots
	t.slots = make([]slot[T], 2*len(old))
	for _, s := range old {
		if s.value != nil {
			*t.slot(s.handle) = s
		}
	}
}

// Remove frees h, which is live.
func (t *Table[T]) Remove(h Handle) {
	t.slot(h).value = nil
	t.live--
	if t.aged(h) {
		t.quarantine[h] = struct{}{}
	}
}

// aged reports whether h has lived while the counter went nearly round.
func (t *Table[T]) aged(h Handle) bool { return (uint32(h)-t.next)&serialMask < quarantineSpan }

// Rename frees h, which is live, and returns a new name for what it named.
func (t *Table[T]) Rename(h Handle) Handle {
	old, next := t.slot(h), Make(t.kind, t.next)
	if s := t.slot(next); s.value == nil && len(t.quarantine) == 0 && !t.aged(h) {
		t.next++
		s.handle, s.value, old.value = next, old.value, nil
		return next
	}
	v := old.value
	t.Remove(h)
	return t.Add(v)
}

// All yields the live objects, which may be removed meanwhile.
func (t *Table[T]) All() iter.Seq[*T] {
	return func(yield func(*T) bool) {
		for i := range t.slots {
			if v := t.slots[i].value; v != nil && !yield(v) {
				return
			}
		}
	}
}
