package verbs

import (
	"errors"
	"net/netip"
	"time"

	"portals/nal/link"
	"portals/nal/mem"
	"portals/nal/sys"
	"portals/nal/verbs/ibv"
)

const (
	// drainTime bounds the wait for a closing connection's last bytes to arrive.
	drainTime = time.Second
	// flushTime stands in for the last-WQE event, which Soft-RoCE may lack.
	flushTime = 100 * time.Millisecond
	// maxUnretired keeps one peer that does not receive from taking all the buffers.
	maxUnretired = depth / 2
)

var errHalted = errors.New("the queue pair went into the error state")

type pipeState uint8

const (
	connecting pipeState = iota
	up
	failed   // the connection has yet to be told
	draining // closed, with sends under way
	flushing // the queue pair is returning its requests
	gone
)

// pipe is one connection's link.Pipe: a reliable queue pair, whose sends carry the
// stream cut anywhere.
type pipe struct {
	sendQueue
	t     *transport
	conn  *link.Conn
	id    ibv.ID
	state pipeState

	deadline sys.Time // for the present state
	timed    bool
	cutOff   bool // a request has failed, so the path may be down
	flushed  bool // the device takes no more receive buffers for it

	blocked   bool // Push stopped for lack of room
	starved   bool // and is on the list of those that await another's completion
	answering bool // the peer has sent something since the last Push

	moves []*move // those that this end drives, oldest first
	rdmas int     // their requests that are outstanding

	peer netip.AddrPort // once attached
	route
}

// Attached is link.Paired's. Until now the peer could use no memory key.
func (p *pipe) Attached() *link.Mux {
	if err := p.qp.Modify(&ibv.QPAttr{State: ibv.StateRTS, Access: ibv.RemoteRead | ibv.RemoteWrite}, ibv.SetState|ibv.SetAccess); err != nil {
		p.fail(err)
	}
	p.peer = addrPort(p.conn.Peer())
	p.t.attached[p.peer], p.t.silent[p.conn.Peer().NID()] = p, 0
	return p.q.datagrams.mux
}

func (p *pipe) Push() {
	for more := true; more && p.state == up; {
		more = p.gather()
		p.post()
	}
	p.answering = false
}

func (p *pipe) post() {
	if err := p.sendQueue.post(); err != nil {
		p.fail(err)
	}
}

// gather adds sends to the batch, and reports whether more may follow once it is posted.
func (p *pipe) gather() (more bool) {
	q := p.q
	for len(q.path.Sends()) < ibv.Batch {
		list := p.conn.Gather(q.segments, bufferSize)
		var size uint64
		for _, s := range list {
			size += s.Len
		}
		if size == 0 {
			return false
		}
		fits, idle := size <= uint64(p.inline), !p.awaiting() && !p.holding
		switch {
		case !p.hasRoom(p.answering):
		case !fits && p.posted-p.retired < maxUnretired && q.sendPool.available():
			b := q.sendPool.get()
			if n := p.take(list, b.bytes); n > 0 {
				p.add(ibv.OpSend, b.sge(n), work{buffer: b})
				continue
			}
			q.sendPool.put(b)
			return false
		case fits || idle && p.inline > 0: // with no buffer to be had, the stream still trickles
			n := p.take(list, q.scratch[:p.inline])
			p.add(ibv.OpSend, ibv.SGE{Addr: uint64(mem.Of(q.scratch).Start()), Length: uint32(n)}, work{}).Flags = ibv.Inline
			p.holding = p.holding || !fits
			return n > 0
		}
		p.block()
		return false
	}
	return true
}

// take copies the start of the stream, which is in list, to b. It returns how much,
// or zero after a fault.
func (p *pipe) take(list []mem.Segment, b []byte) (n int) {
	for _, s := range list {
		r := mem.At(s.Base, min(s.Len, uint64(len(b)-n)))
		if !r.Load(b[n:]) {
			p.state = failed
			p.t.later(p.conn.Fault)
			return 0
		}
		n += int(r.Len())
	}
	p.conn.Advance(n)
	return n
}

// block sees to it that resume is called when there may be room.
func (p *pipe) block() {
	if p.blocked = true; len(p.q.path.Sends()) > 0 {
		p.holding = true
	} else if !p.awaiting() && !p.starved {
		p.starved, p.q.starved = true, append(p.q.starved, p)
	}
}

func (p *pipe) resume() {
	if p.state != up {
		return
	}
	blocked := p.blocked
	p.blocked = false
	if p.pump(); blocked {
		p.conn.Writable()
	}
}

func (p *pipe) received(b []byte) {
	if p.state == up {
		p.answering = true
		p.conn.Receive(b)
	}
}

// sent acts on the completion of the requests up to a number.
func (p *pipe) sent(number uint64) {
	if p.state != up && p.state != draining {
		return
	}
	for n := p.retired + 1; n <= number; n++ {
		if p.works[n%depth].move != nil {
			p.rdmas--
		}
	}
	if p.retire(number); p.state == draining && p.retired == p.posted {
		p.stop()
	}
	p.finishMoves()
	p.resume()
}

// fail ends the connection, though not from within a call that the link has made.
func (p *pipe) fail(cause error) {
	switch p.state {
	case connecting, up:
		p.state = failed
		p.t.later(func() { p.conn.Break(cause) })
	case draining:
		p.stop()
	}
}

// halted acts on the device's news that the queue pair is in the error state.
func (p *pipe) halted(flushed bool) {
	p.fail(errHalted)
	if p.flushed = p.flushed || flushed; p.flushed && p.state == flushing {
		p.t.later(p.destroy)
	}
}

func (p *pipe) Close(orderly bool) {
	if p.t.attached[p.peer] == p {
		delete(p.t.attached, p.peer)
	}
	orderly = orderly && p.state == up && p.retired < p.posted && len(p.moves) == 0
	if orderly && p.signalled < p.posted {
		if orderly = p.hasRoom(true); orderly {
			p.add(ibv.OpSend, ibv.SGE{}, work{}) // only for its completion
			p.holding = true
			orderly = p.sendQueue.post() == nil
		}
	}
	if !orderly {
		p.stop()
		return
	}
	p.state = draining
	p.t.setDeadline(p, sys.Now()+drainTime)
}

// stop disconnects. Destroying the queue pair has to wait until it has handed back
// the receive buffers that it took from the shared queue.
func (p *pipe) stop() {
	t := p.t
	if p.state >= flushing {
		return
	}
	if p.qp != 0 {
		_ = p.qp.Modify(&ibv.QPAttr{State: ibv.StateError}, ibv.SetState) // it fails only on a device that is gone
	}
	delete(t.byID, p.id)
	if p.cutOff {
		t.parked = append(t.parked, p.id)
	} else {
		p.id.Close()
	}
	p.abandonMoves()
	p.state, p.deadline = flushing, sys.Never
	if p.flushed || p.qp == 0 {
		t.later(p.destroy)
	} else {
		t.setDeadline(p, sys.Now()+flushTime)
	}
}

func (p *pipe) destroy() {
	if p.state == gone {
		return
	}
	if p.state, p.deadline = gone, sys.Never; p.qp != 0 {
		delete(p.t.byQP, p.number)
		p.qp.Close()
		p.ah.Close()
		p.retire(p.posted)
		p.t.later(func() {
			if p.t.q != nil {
				p.q.feedStarved()
			}
		})
	}
}

// expire acts on a deadline that has passed, unless it has been changed since.
func (p *pipe) expire(deadline sys.Time) {
	if p.t.readEvents(); p.deadline != deadline {
		return
	}
	switch p.state {
	case connecting:
		p.unanswered()
	case draining:
		p.stop()
	case flushing:
		p.destroy()
	}
}
