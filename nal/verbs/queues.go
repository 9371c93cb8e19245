package verbs

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"portals/nal/inet"
	"portals/nal/mem"
	"portals/nal/sys"
	"portals/nal/verbs/ibv"
)

const (
	// Buffers are registered in slabs of this many, or of as few as two if
	// locked memory is short. Each direction has at most maxSlabs.
	largestSlab = 64
	maxSlabs    = 16
	// There are this many send descriptors for each buffer in a slab.
	descriptorsPerBuffer = 64

	// receiveBit marks the ID of a work request as a receive buffer's index.
	receiveBit = 1 << 63
)

// queues is what all of a transport's queue pairs share.
type queues struct {
	t       *transport
	context ibv.Context
	path    *ibv.Path
	pd      ibv.PD

	channel ibv.CompChannel
	cq      ibv.CQ
	cqSize  int              // room for every request that can be outstanding
	armed   bool             // the next completion makes the channel readable
	unread  []ibv.Completion // found by arm

	ring      ring
	sendPool  pool
	spare     int // send descriptors that are free
	total     int
	starved   []*pipe // waiting for others to free descriptors or buffers
	inline    uint32  // what the device was last seen to allow
	scratch   []byte  // for a request that goes inline
	segments  []mem.Segment
	datagrams *datagrams // nil until the first connection has shown the port
	forkSafe  bool
}

// open makes the shared queues, the first time.
func (t *transport) open() (err error) {
	for slab := largestSlab; t.q == nil; slab /= 4 {
		q := &queues{t: t, inline: maxInline, scratch: make([]byte, maxInline), segments: make([]mem.Segment, 0, 64)}
		if err = q.open(max(slab, 2)); err == nil {
			t.q = q
			t.host.Log.Debug("opened an RDMA device", "device", q.context.Name(), "buffers", max(slab, 2))
			t.host.Poller.Stir() // a sleeper has yet to arm the queue
		} else if q.close(); slab == 1 || !lacksMemory(err) {
			return err
		}
	}
	return nil
}

func (q *queues) open(slab int) (err error) {
	if q.context, err = q.t.listener.Context().Reopen(); err != nil {
		return err
	}
	q.path, q.forkSafe = q.context.NewPath(), ibv.ForkSafe()
	_, _ = sys.Own(q.context.CommandFD(), nil)
	if err := q.t.watch(q.context.AsyncFD(), q.readAsyncEvents); err != nil {
		return err
	}
	if q.pd, err = q.context.NewPD(); err != nil {
		return err
	}
	if q.channel, err = q.context.NewCompChannel(); err != nil {
		return err
	}
	if err := q.t.watch(q.channel.FD(), q.notified); err != nil {
		return err
	}
	q.total, q.spare = slab*descriptorsPerBuffer, slab*descriptorsPerBuffer
	q.cqSize = q.total + slab*maxSlabs
	if q.cq, err = q.context.NewCQ(q.cqSize, q.channel); err != nil {
		return err
	}
	if err := q.sendPool.open(q.pd, slab, 0); err != nil {
		return err
	}
	return q.ring.open(q.pd, q.path, slab)
}

// close follows the destruction of every reliable queue pair.
func (q *queues) close() {
	if q.context == 0 {
		return
	}
	if q.datagrams != nil {
		q.datagrams.qp.Close()
	}
	q.ring.close()
	q.sendPool.close()
	q.cq.Close()
	if q.channel != 0 {
		q.t.unwatch(q.channel.FD())
		q.channel.Close()
	}
	q.pd.Close()
	q.t.unwatch(q.context.AsyncFD())
	sys.Disown(q.context.CommandFD())
	q.context.Close()
}

// lacksMemory reports whether err is how the kernel enforces RLIMIT_MEMLOCK.
func lacksMemory(err error) bool { return errors.Is(err, unix.ENOMEM) || errors.Is(err, unix.EPERM) }

func lockLimit() uint64 {
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit) // it fails only for an unknown resource
	return limit.Cur
}

// explain adds the remedy to an error from making something on the device.
func explain(err error) error {
	if limit := lockLimit(); lacksMemory(err) && limit != unix.RLIM_INFINITY {
		return fmt.Errorf("%w: locked memory is limited to %d KiB; raise the limit with ulimit -l", err, limit>>10)
	}
	if inet.OutOfDescriptors(err) {
		return inet.Explain(err)
	}
	return err
}

// arm reports whether it is safe to sleep until the channel is readable.
func (q *queues) arm() bool {
	if len(q.unread) == 0 && !q.armed {
		if err := q.path.Notify(q.cq); err != nil {
			q.t.lose()
			return false
		}
		q.armed, q.unread = true, q.path.Poll(q.cq) // what came before makes no notification
	}
	return len(q.unread) == 0
}

func (q *queues) notified() {
	if q.channel.Clear() {
		q.armed = false
		q.t.host.Poller.Stir() // another thread may be asleep, relying on it
	}
	q.reap()
}

// reap acts on a batch of completions, and returns how many.
func (q *queues) reap() int {
	batch := q.unread
	if q.unread = nil; len(batch) == 0 {
		if batch = q.path.Poll(q.cq); len(batch) == 0 {
			return 0
		}
	}
	if len(batch) == ibv.Batch {
		q.armed = false // so that arm looks for the rest
	}
	q.t.SetTime(sys.Now())
	for i := range batch {
		q.complete(&batch[i])
	}
	q.feedStarved()
	return len(batch)
}

// reapAll acts on at least the completions that are in the queue now.
func (q *queues) reapAll() {
	if len(q.unread) > 0 {
		q.reap()
	}
	for seen := 0; seen <= q.cqSize && q.reap() == ibv.Batch; seen += ibv.Batch {
	}
}

func (q *queues) complete(c *ibv.Completion) {
	p, d := q.t.byQP[c.QP], q.datagrams
	isDatagram := d != nil && c.QP == d.number
	switch {
	case c.Status != ibv.Success && p != nil:
		p.cutOff = p.cutOff || p.state == up || p.state == failed
		p.fail(c.Status)
	case c.Status != ibv.Success && isDatagram:
		d.failed(c)
	case c.Status != ibv.Success:
	case c.ID&receiveBit != 0 && p != nil:
		p.received(q.ring.bytes(c))
	case c.ID&receiveBit != 0 && isDatagram:
		d.received(q.ring.bytes(c))
	case p != nil:
		p.sent(c.ID)
	case isDatagram:
		d.retire(c.ID)
	}
	if c.ID&receiveBit != 0 && q.ring.recycle(c) != nil {
		q.t.lose()
	}
}

// feedStarved lets those that found a shared pool empty try again, oldest first.
func (q *queues) feedStarved() {
	if d := q.datagrams; d != nil && d.stalled && !d.Full() {
		d.stalled = false
		d.mux.Writable(sys.Now())
	}
	for len(q.starved) > 0 {
		p := q.starved[0]
		q.starved[0], q.starved, p.starved = nil, q.starved[1:], false
		if p.resume(); p.starved {
			return
		}
	}
}

func (q *queues) readAsyncEvents() {
	for {
		e, err := q.context.NextEvent()
		if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EINTR) {
			return
		}
		if err != nil {
			e.Kind = ibv.DeviceFatal
		}
		switch e.Kind {
		case ibv.SRQLow:
			if q.ring.refill() != nil {
				q.t.lose()
			}
		case ibv.QPFatal, ibv.QPRequestError, ibv.QPAccessError, ibv.LastWQE:
			if p := q.t.byQP[e.QP.Number()]; p != nil {
				p.halted(e.Kind == ibv.LastWQE)
			}
		case ibv.DeviceFatal, ibv.CQError, ibv.SRQError:
			q.t.lose()
			return
		}
	}
}
