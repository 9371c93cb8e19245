package nal

import (
	"slices"

	"portals/nal/mem"
)

// FrameQueue is a FIFO of frames and copies of their payloads. The zero value is empty.
type FrameQueue struct {
	frames []queuedFrame
	first  int    // frames[:first] have been popped
	bytes  []byte // the payloads, back to back
	offset int    // bytes[:offset] have been popped
}

type queuedFrame struct {
	header Header
	size   int
}

// keptBytes is the most memory that an emptied queue keeps.
const keptBytes = 2 << 20

// Len returns the number of frames queued.
func (q *FrameQueue) Len() int { return len(q.frames) - q.first }

// Size returns the bytes queued, headers included.
func (q *FrameQueue) Size() int { return q.Len()*HeaderSize + len(q.bytes) - q.offset }

// Promised reports whether any frame in q is.
func (q *FrameQueue) Promised() bool {
	return slices.ContainsFunc(q.frames[q.first:], func(f queuedFrame) bool { return f.header.Promised() })
}

// Push adds a frame. It reports false, and adds nothing, if payload is inaccessible.
func (q *FrameQueue) Push(h *Header, payload mem.Region) bool {
	end, size := len(q.bytes), int(payload.Len())
	q.bytes = slices.Grow(q.bytes, size)
	if size > 0 && !payload.Load(q.bytes[end:end+size]) {
		return false
	}
	q.bytes = q.bytes[:end+size]
	q.frames = append(q.frames, queuedFrame{*h, size})
	return true
}

// Front returns the oldest frame, which stays valid until Pop, even across a Push.
func (q *FrameQueue) Front() (*Header, []byte) {
	f := &q.frames[q.first]
	return &f.header, q.bytes[q.offset : q.offset+f.size]
}

// Pop removes the oldest frame.
func (q *FrameQueue) Pop() {
	q.offset += q.frames[q.first].size
	q.first++
	if q.Len() > q.first {
		return
	}
	// Half has been popped, which pays for moving the rest.
	q.frames = q.frames[:copy(q.frames, q.frames[q.first:])]
	q.bytes = q.bytes[:copy(q.bytes, q.bytes[q.offset:])]
	q.first, q.offset = 0, 0
	if len(q.frames) == 0 && cap(q.bytes) > keptBytes {
		q.bytes = nil
	}
}
