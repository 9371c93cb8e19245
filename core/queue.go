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
// Head with a compare-and-swap.
type QueueView struct {
	Head   atomic.Uint64 // twice the position of the oldest event, plus 1 if some were overwritten
	Tail   uint64        // the position after the newest
	Events uintptr       // the ring
	Mask   uint32        // its length, less one
	Handle atomic.Uint32 // of the queue, or zero
	NI     Handle
	_      [28]byte
}

// queue is an event queue.
type queue struct {
	view     *QueueView
	ring     []Event // nil once it is freed
	size     int64   // as asked for
	limit    int64   // events held before one is overwritten: size, and what flow control reserves
	promised int64   // events of long messages that flow control has let in
	ni       *ni
	handle   Handle
	memory   []byte
	signal   signal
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
	err = e.withNI(h, func(n *ni) (err error) {
		switch {
		case count == 0:
			return invalid("an event queue must hold at least one event")
		case count > MaxEQSize:
			return Errorf(NoSpace, "an event queue holds at most %d events, not %d", MaxEQSize, count)
		case n.queues == n.limits.EQs:
			return full("max_eqs", n.queues)
		}
		q := &queue{ni: n, size: int64(count), limit: int64(count)}
		length := 1 << bits.Len64(count+flowReserve*portalCount)
		if q.memory, err = e.newRing(length * eventSize); err != nil {
			return err
		}
		n.queues++
		q.ring, q.handle = eventsIn(q.memory), e.queues.Add(q)
		if q.view = &e.front.Queues[q.handle%frontViews]; q.view.Handle.Load() != 0 {
			q.view = new(QueueView) // the front will have to ask the engine
		}
		// Positions only ever grow, so a thread still reading an earlier queue here cannot take an event.
		v := q.view
		v.Tail = (v.Tail | uint64(length-1)) + 1
		v.Head.Store(2 * v.Tail)
		v.Events, v.Mask, v.NI = mem.Of(q.memory).Start(), uint32(length-1), n.handle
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
	q.view.Head.Store(2 * q.view.Tail)
	e.freeRing(q.memory)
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
	return sys.Map(-1, size, sys.ReadWrite)
}

func (q *queue) freed() bool { return q.ring == nil }

// held returns the number of events in q.
func (q *queue) held() int64 { return int64(q.view.Tail - q.view.Head.Load()/2) }

// full reports whether flow control should let no more messages in.
func (q *queue) full() bool { return q.held()+q.promised >= q.size }

// begin returns the place for an event, which the caller fills whole and then
// commits. It returns nil if q is nil or has been freed.
func (q *queue) begin() *Event {
	if q == nil || q.freed() {
		return nil
	}
	v, mask := q.view, uint64(len(q.ring)-1)
	if held := q.held(); held >= q.limit || held > int64(mask) {
		q.overwrite()
	} else if held == 0 && v.Tail&mask >= rewindAt {
		start := (v.Tail | mask) + 1
		v.Head.Store(2 * start)
		mem.Publish64(&v.Tail, start)
	}
	return &q.ring[v.Tail&mask]
}

// overwrite gives up the oldest event, unless the user takes it first.
func (q *queue) overwrite() {
	head := q.view.Head.Load()
	if int64(q.view.Tail-head/2) >= min(q.limit, int64(len(q.ring))) && q.view.Head.CompareAndSwap(head, (head+2)|1) {
		q.ni.dev.host.Stats[nal.EventsOverwritten]++
	}
}

func (q *queue) commit() {
	mem.Publish64(&q.view.Tail, q.view.Tail+1)
	if q.signal.armed {
		q.ni.dev.e.raise(&q.signal)
	}
}

// take moves up to len(events) out of q, and says whether earlier ones were overwritten.
func (q *queue) take(events []Event) (n int, dropped bool) {
	for v := q.view; ; {
		head := v.Head.Load()
		if n = int(min(v.Tail-head/2, uint64(len(events)))); n == 0 {
			return 0, false
		}
		for i := range events[:n] {
			events[i] = q.ring[(head/2+uint64(i))&uint64(len(q.ring)-1)]
		}
		if v.Head.CompareAndSwap(head, head&^1+2*uint64(n)) {
			return n, head&1 != 0
		}
	}
}

// EQTake waits up to timeout for one of the queues to hold least events, or all it
// can. It then takes as many as fit in events from the first queue that has any.
// It returns EQEmpty if there are none, and EQDropped
// with the events if earlier ones were overwritten.
func (e *Engine) EQTake(handles []Handle, events []Event, least uint64, timeout uint32) (which, n int, err error) {
	e.enter()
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
			if n, dropped := q.take(events); dropped {
				return which, n, EQDropped
			} else if n > 0 {
				return which, n, nil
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
