package core

import (
	"bytes"

	"portals/core/atomics"
	"portals/nal"
	"portals/nal/mem"
)

// wellFormed reports whether a peer's atomic request, with a payload of so many
// bytes, is one that prepareAtomic lets through.
func wellFormed(h *nal.Header, carried int) bool {
	op, datatype := atomics.Op(h.Op), atomics.Datatype(h.Datatype)
	if !atomics.Valid(op, datatype) || op.IsSwap() != (h.Kind == nal.KindSwap) || h.Length > nal.Ordered {
		return false
	}
	if op.HasOperand() {
		return h.Length == datatype.Size() && uint64(carried) == 2*h.Length
	}
	return uint64(carried) == h.Length
}

// combine applies an atomic to target. It returns the earlier contents if h fetches
// them, valid until the next call, and false if target is inaccessible.
func (e *Engine) combine(h *nal.Header, target mem.Region, payload []byte) (earlier mem.Region, ok bool) {
	op, datatype, n := atomics.Op(h.Op), atomics.Datatype(h.Datatype), target.Len()
	if n == 0 {
		return earlier, true
	}
	split := uint64(len(payload)) - h.Length
	operand, values := payload[:split], payload[split:][:n]
	if h.Kind == nal.KindAtomic && target.Contiguous() {
		return earlier, mem.Guard(func() {
			atomics.Apply(op, datatype, mem.Segment{Base: target.Start(), Len: n}.Bytes(), values, nil)
		})
	}
	// The target is read once, so what is fetched is what was operated on.
	before, after := e.elements[0][:n], e.elements[1][:n]
	if !target.Load(before) {
		return earlier, false
	}
	copy(after, before)
	atomics.Apply(op, datatype, after, values, operand)
	if h.Kind.Fetches() {
		earlier = mem.Of(before)
	}
	return earlier, op.HasOperand() && bytes.Equal(after, before) || target.Store(after)
}
