package core

import (
	"math/bits"
	"sync/atomic"

	"portals/nal"
	"portals/nal/mem"
	"portals/nal/sys"
)

// QueueView is the part of an event queue that the C front reads. The engine is
// the only producer; any thread takes an event by copying it and then advancing
// Head. Events more than Limit behind Tail count as overwritten, and are skipped by
// the engine's next take. Positions only ever grow.
type QueueView struct {
	Head   uint64        // the position of the oldest event not taken
	Tail   uint64        // the position after the newest
	Events uintptr       // the ring
	Mask   uint32        // its length, less one; at least Limit
	Limit  uint32        // the size asked for, and what flow control reserves
	Handle atomic.Uint32 // of the queue, or zero
	NI     Handle
	_      [24]byte
}

// queue is an event queue.
type queue struct {
	view     *QueueView
	ring     []Event // nil once it is freed
	size     int64   // as asked for
	reserved int64   // by portals with flow control
	promised int64   // events of long messages that flow control has let in
	signal   signal
	ni       *ni
	handle   Handle
	memory   [][]byte // the ring's, after those that it has outgrown
}

// rewindAt is the position in its ring past which an empty queue goes back to the
// start, so that it touches only as much memory as it has ever held.
const rewindAt = 128

func (e *Engine) queue(h Handle) (*queue, error) {
	if q := e.queues.Get(h); q != nil {
		return q, nil
	}
	return nil, e.stale("event queue", h)
}

// optionalQueue returns one of n's queues, or nil for EQNone.
func (e *Engine) optionalQueue(n *ni, h Handle) (*queue, error) {
	if h == EQNone {
		return nil, nil
	}
	q, err := e.queue(h)
	if err == nil && q.ni != n {
		return nil, invalid("the event queue belongs to another NI")
	}
	return q, err
}

// EQAlloc creates a queue for count events.
func (e *Engine) EQAlloc(h Handle, count uint64) (result Handle, err error) {
	err = e.withNI(h, func(n *ni) error {
		switch {
		case count == 0:
			return invalid("an event queue must hold at least one event")
		case count > MaxEQSize:
			return Errorf(NoSpace, "an event queue holds at most %d events, not %d", MaxEQSize, count)
		case n.queues == n.limits.EQs:
			return full("max_eqs", n.queues)
		}
		q := &queue{ni: n, size: int64(count)}
		length := 1 << bits.Len64(count+flowReserve*portalCount)
		memory, err := e.newRing(length * eventSize)
		if err != nil {
			return err
		}
		n.queues++
		q.memory, q.ring, q.handle = [][]byte{memory}, eventsIn(memory), e.queues.Add(q)
		if q.view = &e.front.Queues[q.handle%frontViews]; q.view.Handle.Load() != 0 {
			q.view = new(QueueView) // the front will have to ask the engine
		}
		// Head moves on, so a thread still reading an earlier queue here cannot take an event.
		v := q.view
		v.Tail = (v.Tail | uint64(length-1)) + 1
		atomic.StoreUint64(&v.Head, v.Tail)
		v.Events, v.Mask, v.Limit, v.NI = mem.Of(memory).Start(), uint32(length-1), uint32(count), n.handle
		v.Handle.Store(uint32(q.handle))
		result = q.handle
		return nil
	})
	return result, err
}

// EQFree frees a queue.
func (e *Engine) EQFree(h Handle) error {
	e.enter()
	defer e.leave()
	q, err := e.queue(h)
	if err == nil {
		e.freeQueue(q)
	}
	return err
}

func (e *Engine) freeQueue(q *queue) {
	q.view.Handle.Store(0)
	atomic.StoreUint64(&q.view.Head, q.view.Tail)
	for _, memory := range q.memory {
		e.freeRing(memory)
	}
	e.closeSignal(&q.signal)
	e.queues.Remove(q.handle)
	q.ni.queues--
	q.view, q.ring = new(QueueView), nil
}

// freeRing keeps the addresses, since the front may be reading them, but not the pages.
func (e *Engine) freeRing(memory []byte) {
	sys.Discard(memory)
	e.rings[len(memory)] = append(e.rings[len(memory)], memory)
}

func (e *Engine) newRing(size int) ([]byte, error) {
	if freed := e.rings[size]; len(freed) > 0 {
		e.rings[size] = freed[:len(freed)-1]
		return freed[len(freed)-1], nil
	}
	memory, err := sys.Map(-1, size, sys.ReadWrite)
	if err != nil || !sys.CanMap(smallHeadroom) {
		sys.Unmap(memory)
		return nil, errMemory
	}
	return memory, nil
}

func (q *queue) freed() bool { return q.ring == nil }

// held returns the number of events in q, overwritten ones included.
func (q *queue) held() int64 { return int64(q.view.Tail - atomic.LoadUint64(&q.view.Head)) }

// full reports whether flow control should let no more messages in.
func (q *queue) full() bool { return q.held()+q.promised >= q.size }

// reserve changes the room kept for flow control, without giving up an event.
func (q *queue) reserve(events int64) {
	q.reserved += events
	mem.Publish32(&q.view.Limit, uint32(max(q.size+q.reserved, min(q.held(), int64(q.view.Limit)))))
}

// begin returns the place for an event, which the caller fills whole and then
// commits. It returns nil if q is nil or has been freed.
func (q *queue) begin() *Event {
	if q == nil || q.freed() {
		return nil
	}
	v := q.view
	mask := uint64(v.Mask)
	if held := q.held(); held == 0 && v.Tail&mask >= rewindAt {
		start := (v.Tail | mask) + 1
		mem.Publish64(&v.Head, start)
		mem.Publish64(&v.Tail, start)
	} else if held >= int64(v.Limit) && !q.stretch() {
		q.ni.dev.host.Stats[nal.EventsOverwritten]++
		atomic.StoreUint64(&v.Tail, v.Tail) // whoever sees the old event change must also see how far Tail is
	}
	return &q.ring[v.Tail&uint64(v.Mask)]
}

// stretch makes room in a full queue that serves flow control, and reports whether it has.
// Flow control can refuse messages, but not the events of this process's own calls.
func (q *queue) stretch() bool {
	v := q.view
	if q.reserved == 0 || q.held() > int64(v.Limit) || v.Limit == v.Mask && !q.grow() {
		return false
	}
	mem.Publish32(&v.Limit, v.Mask)
	return true
}

// grow moves the events to a ring twice as long. The front cannot read a ring's address
// and length as one, so from now on it leaves this queue to the engine. A take that it has
// begun ends on the old ring.
func (q *queue) grow() bool {
	if len(q.ring) > MaxEQSize {
		return false
	}
	memory, err := q.ni.dev.e.newRing(2 * len(q.ring) * eventSize)
	if err != nil {
		return false
	}
	v, ring := q.view, eventsIn(memory)
	v.Handle.Store(uint32(q.handle) ^ 1) // still taken, but by no handle that indexes this view
	mask := uint64(len(ring) - 1)
	for i := atomic.LoadUint64(&v.Head); i != v.Tail; i++ {
		ring[i&mask] = q.ring[i&uint64(v.Mask)]
	}
	mem.Publish32(&v.Mask, uint32(mask))
	q.memory, q.ring = append(q.memory, memory), ring
	return true
}

func (q *queue) commit() {
	mem.Publish64(&q.view.Tail, q.view.Tail+1)
	if q.signal.armed {
		q.ni.dev.e.raise(&q.signal)
	}
}

// take moves up to len(events) out of q, with EQDropped if earlier ones were
// overwritten. With shared, other threads may be taking events in the front.
func (q *queue) take(events []Event, shared bool) (n int, err error) {
	for v := q.view; ; {
		head := atomic.LoadUint64(&v.Head)
		held := min(v.Tail-head, uint64(v.Limit))
		if n = int(min(held, uint64(len(events)))); n == 0 {
			return 0, nil
		}
		first := v.Tail - held
		for i := range events[:n] {
			events[i] = q.ring[(first+uint64(i))&uint64(v.Mask)]
		}
		if !shared {
			mem.Publish64(&v.Head, first+uint64(n))
		} else if !atomic.CompareAndSwapUint64(&v.Head, head, first+uint64(n)) {
			continue
		}
		if first != head {
			err = EQDropped
		}
		return n, err
	}
}

// EQTake waits up to timeout for one of the queues to hold least events, or all it
// can. It then takes as many as fit in events from the first queue that has any.
// It returns EQEmpty if there are none, and EQDropped
// with the events if earlier ones were overwritten.
func (e *Engine) EQTake(handles []Handle, events []Event, least uint64, timeout uint32) (which, n int, err error) {
	e.enterAhead()
	if len(handles) == 1 && len(events) > 0 && least == 1 && timeout != 0 {
		if q := e.queues.Get(handles[0]); q != nil && !e.aborted() {
			if q.held() == 0 {
				e.glance()
			}
			if n, err = q.take(events, e.front.Shared.Load() != 0); n > 0 {
				e.leave()
				return 0, n, err
			}
		}
	}
	w := e.waiterPool.Get()
	which, n, err = e.takeEvents(w, handles, events, least, timeout)
	e.freeWaiter(w)
	e.leave()
	return which, n, err
}

func (e *Engine) takeEvents(w *waiter, handles []Handle, events []Event, least uint64, timeout uint32) (int, int, error) {
	if e.aborted() { // whatever the handles: the thread that aborted may have freed them since
		return 0, 0, errAborted
	}
	if len(handles) == 0 || len(events) == 0 || least > uint64(len(events)) {
		return 0, 0, invalid("there must be a queue, and room for at least one event and for all that are awaited")
	}
	for _, h := range handles {
		q, err := e.queue(h)
		if err != nil {
			return 0, 0, err
		}
		if w.queues = append(w.queues, q); q.ni != w.queues[0].ni {
			return 0, 0, invalid("the event queues belong to different NIs")
		}
	}
	if w.least = max(int64(least), 1); least == 0 {
		timeout = 0
	}
	for deadline := deadlineAfter(timeout); ; {
		ready := e.await(w, deadline)
		if e.aborted() {
			return 0, 0, errAborted
		}
		for which, q := range w.queues {
			if q.freed() {
				return 0, 0, errInterrupted
			}
			if n, err := q.take(events, e.front.Shared.Load() != 0); n > 0 {
				return which, n, err
			}
		}
		if !ready { // otherwise the front gave the event to another thread
			return 0, 0, EQEmpty
		}
	}
}

// EQArm returns a descriptor that is readable once the queue holds an event.
func (e *Engine) EQArm(h Handle) (int32, error) {
	e.enter()
	defer e.leave()
	q, err := e.queue(h)
	if err != nil {
		return 0, err
	}
	return e.arm(&q.signal, func() bool { return q.held() > 0 })
}
