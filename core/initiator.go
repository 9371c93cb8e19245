package core

import (
	"slices"
	"time"

	"portals/core/atomics"
	"portals/nal"
	"portals/nal/mem"
	"portals/nal/sys"
)

const (
	// A call waits once this many bytes are queued for its target, until half have
	// left. The lower limit applies while the process has crowdedOps unfinished.
	backlogLimit        = 8 << 20
	crowdedBacklogLimit = 64 << 10
	crowdedOps          = 1 << 17
	retryWait           = 50 * time.Millisecond // see MDRetry

	maxElement = 32 // bytes of the largest datatype
	keptCopy   = 256
)

// operation is a put, get or atomic at its initiator, from when it is accepted
// until its last event.
type operation struct {
	nal.Msg
	ni           *ni
	target       nal.Addr
	putMD, getMD *md // either may be nil
	userPtr      uintptr
	ack          AckReq // NoAck unless the descriptor could show it
	ackAsked     bool   // the caller asked for one all the same
	sent         bool   // SEND has been reported
	unheld       bool   // it no longer keeps putMD from being released
	operandSize  uint8
	copied       []byte // the operand, and then a copy of the source if one is needed
}

// slice returns part of the descriptor that h names.
func (e *Engine) slice(h Handle, offset, length uint64) (*md, mem.Region, error) {
	m := e.mds.Get(h)
	if m == nil {
		return nil, mem.Region{}, e.stale("descriptor", h)
	}
	if !m.region.Holds(offset, length) {
		return nil, mem.Region{}, invalid("%d bytes at offset %d do not fit in the descriptor's %d", length, offset, m.region.Len())
	}
	return m, m.region.Slice(offset, length), nil
}

// prepare checks o, and turns it into e.next.
func (e *Engine) prepare(o *Op) (err error) {
	op := e.next
	op.putMD, op.getMD, op.Source, op.ack, op.operandSize = nil, nil, mem.Region{}, NoAck, 0
	op.Op, op.Datatype, op.HdrData, op.ackAsked = 0, 0, 0, o.Ack != NoAck
	var flags nal.Flags
	if o.Kind > nal.KindSwap {
		return invalid("there is no kind of operation %d", o.Kind)
	}
	if o.Kind != nal.KindGet {
		if op.putMD, op.Source, err = e.slice(o.PutMD, o.PutOffset, o.Length); err != nil {
			return err
		}
		op.ni, op.HdrData = op.putMD.ni, o.HdrData
	}
	if o.Kind.Fetches() {
		flags, err = nal.FlagRespond, e.prepareFetch(o)
	} else if o.Ack != NoAck || op.putMD.options&MDUnreliable != 0 {
		flags, err = op.prepareAck(o)
	}
	if err != nil {
		return err
	}
	n := op.ni
	if o.Kind >= nal.KindAtomic {
		if err = op.prepareAtomic(o); err != nil {
			return err
		}
	}
	if o.Length > n.limits.MsgSize {
		return invalid("%d bytes are more than the NI's max_msg_size of %d", o.Length, n.limits.MsgSize)
	}
	if o.Portal >= portalCount {
		return invalid("portal %d is past the highest that any NI has, %d", o.Portal, portalCount-1)
	}
	if op.target, err = n.resolve(o.Target); err != nil {
		return err
	}
	op.aim(o)
	op.Rank, op.Portal, op.Kind, op.Flags = n.rank, uint16(o.Portal), o.Kind, flags|n.kind
	return nil
}

// aim takes the arguments that need no checking or translating.
func (op *operation) aim(o *Op) {
	op.MatchBits, op.Offset, op.Length, op.userPtr = o.MatchBits, o.RemoteOffset, o.Length, o.UserPtr
}

var errUnreliable = invalid("a descriptor with PTL_MD_UNRELIABLE allows only puts with PTL_NO_ACK_REQ")

func (e *Engine) prepareFetch(o *Op) (err error) {
	op := e.next
	if op.getMD, op.Sink, err = e.slice(o.GetMD, o.GetOffset, o.Length); err != nil {
		return err
	}
	options := op.getMD.options
	if op.putMD != nil {
		if options |= op.putMD.options; op.putMD.ni != op.getMD.ni {
			return invalid("the two descriptors belong to different NIs")
		}
	}
	if op.ni = op.getMD.ni; options&MDUnreliable != 0 {
		return errUnreliable
	}
	return nil
}

func (op *operation) prepareAck(o *Op) (nal.Flags, error) {
	switch m := op.putMD; {
	case o.Ack > OCAck:
		return 0, invalid("there is no kind of acknowledgement %d", o.Ack)
	case m.options&MDUnreliable != 0:
		if o.Ack != NoAck || o.Kind != nal.KindPut {
			return 0, errUnreliable
		}
		return nal.FlagUnreliable, nil
	case m.counts(MDCTAck) || o.Ack == FullAck && m.eq != nil:
		op.ack = o.Ack
		return nal.FlagRespond, nil
	}
	return 0, nil
}

func (op *operation) prepareAtomic(o *Op) error {
	size, limit, name := o.Datatype.Size(), op.ni.limits.FetchAtomicSize, "max_fetch_atomic_size"
	if o.Kind == nal.KindAtomic {
		limit, name = op.ni.limits.AtomicSize, "max_atomic_size"
	}
	switch {
	case !atomics.Valid(o.Operation, o.Datatype):
		return invalid("operation %d is not defined on datatype %d", o.Operation, o.Datatype)
	case o.Operation.IsSwap() != (o.Kind == nal.KindSwap):
		return invalid("operation %d does not go with this call: PtlSwap takes the swaps, and only those", o.Operation)
	case o.Length > limit:
		return invalid("%d bytes are more than the NI's %s of %d", o.Length, name, limit)
	case o.Length&(size-1) != 0:
		return invalid("%d bytes are not a whole number of %d-byte elements", o.Length, size)
	case !o.Operation.HasOperand():
	case o.Length != size:
		return invalid("a conditional or masked swap takes one element of %d bytes, not %d bytes", size, o.Length)
	default:
		op.copied = slices.Grow(op.copied[:0], 2*maxElement)
		if op.operandSize = uint8(size); !mem.At(o.Operand, size).Load(op.copied[:size]) {
			return invalid("the swap's operand cannot be read")
		}
	}
	op.Op, op.Datatype = uint8(o.Operation), uint8(o.Datatype)
	return nil
}

// detach returns e.next, which now holds its descriptors, and makes a new one.
func (e *Engine) detach() *operation {
	op := e.next
	e.next = e.opPool.Get()
	e.liveOps++
	op.Owner, op.sent, op.unheld = op, false, false
	op.hold(1)
	return op
}

func (op *operation) hold(n int) {
	if op.putMD != nil && !op.unheld {
		op.putMD.pending += n
	}
	if op.getMD != nil {
		op.getMD.pending += n
	}
}

func (e *Engine) freeOperation(op *operation) {
	op.hold(-1)
	if cap(op.copied) > keptCopy {
		op.copied = nil
	}
	e.liveOps--
	e.opPool.Put(op)
}

// copySource makes op independent of the user's source, unless that is inaccessible.
func (op *operation) copySource() bool {
	size := int(op.operandSize) + int(op.Length)
	op.copied = slices.Grow(op.copied[:op.operandSize], int(op.Length))[:size]
	if !op.Source.Load(op.copied[op.operandSize:]) {
		return false
	}
	op.Source = mem.Of(op.copied)
	return true
}

// route returns the session for op, or nil.
func (e *Engine) route(op *operation) *nal.Session {
	e.wrote = true
	return op.ni.dev.net.To(op.target)
}

func (n *ni) countSent(messages, bytes uint64) {
	stats := &n.dev.host.Stats
	stats[nal.MessagesSent] += messages
	stats[nal.BytesSent] += bytes
}

// inject completes op on the spot if it wants no response and s can take it at once.
func (op *operation) inject(s *nal.Session) bool {
	if s == nil || op.WantsResponse() || s.Inject(&op.Header, op.Source) != nal.Written {
		return false
	}
	op.ni.countSent(1, op.Length)
	op.putMD.sent(op.userPtr, op.Length, nal.OK)
	return true
}

// start sends e.next, which was made from o, and returns its session if it had to be queued there.
func (e *Engine) start(o *Op) *nal.Session {
	s := e.route(e.next)
	if e.next.inject(s) {
		e.precedent.set(o, e.next, s)
		return nil
	}
	return e.send(e.detach(), s)
}

// send hands op to s, and returns s if op had to be queued.
func (e *Engine) send(op *operation, s *nal.Session) *nal.Session {
	op.ni.countSent(1, op.Length)
	switch d := op.ni.dev; {
	case s == nil:
		d.Complete(&op.Msg, nal.Result{Fail: nal.Undeliverable})
	case op.operandSize > 0 && !op.copySource():
		d.Complete(&op.Msg, nal.Result{Fail: nal.Segv})
	case s.Send(&op.Msg):
		if m := op.putMD; m != nil && m.options&MDVolatile != 0 && op.operandSize == 0 && op.Length <= op.ni.limits.VolatileSize {
			op.copySource() // a source that faults now will do so again when it is sent
		}
		return s
	}
	return nil
}

// congested reports whether callers should wait for s, down to a share of its limit.
func (e *Engine) congested(s *nal.Session, share uint64) bool {
	if e.liveOps > crowdedOps {
		return s.Backlog() > crowdedBacklogLimit/share
	}
	return s.Backlog() > backlogLimit/share
}

// Submit starts a put, get or atomic. If permit is set, the caller is the front's
// one producer, and may be given a permit for more like it.
func (e *Engine) Submit(o *Op, permit bool) error {
	e.reenter() // a burst goes on
	var err error
	if permit || e.repeat(o.alone()) == 0 {
		err = e.submit(o, permit)
	}
	e.extendBurst()
	e.leave()
	return err
}

// SubmitAll starts operations until one is refused, and returns how many it started.
func (e *Engine) SubmitAll(ops []Op) (int, error) {
	e.enter()
	defer e.leave()
	for done := 0; done < len(ops); e.catchUp() {
		if n := e.repeat(ops[done:]); n > 0 {
			done += n
		} else if err := e.submit(&ops[done], false); err != nil {
			return done, err
		} else {
			done++
		}
	}
	return len(ops), nil
}

func (e *Engine) submit(o *Op, permit bool) error {
	if err := e.prepare(o); err != nil {
		return err
	}
	retries := e.next.descriptor().options&MDRetry != 0
	if retries {
		if s := e.route(e.next); s != nil && e.congested(s, 1) && !e.aborted() {
			e.awaitRoom(s, sys.Now()+retryWait)
			return errBacklog
		}
	}
	if permit {
		e.permitOps(o)
	}
	if s := e.start(o); s != nil {
		if e.look(); e.congested(s, 1) && !retries {
			e.awaitRoom(s, sys.Never)
		}
	}
	return nil
}

var errBacklog = Errorf(NoSpace, "too much was queued for the target: call again")

func (e *Engine) awaitRoom(s *nal.Session, deadline sys.Time) {
	e.awaitFunc(func() bool { return !e.congested(s, 2) || e.aborted() }, deadline)
}

// descriptor returns op's source, or a get's sink.
func (op *operation) descriptor() *md {
	if op.putMD != nil {
		return op.putMD
	}
	return op.getMD
}

// Sent implements nal.Sink.
func (d *device) Sent(m *nal.Msg) {
	op := m.Owner.(*operation)
	source := op.putMD
	op.sent = true
	source.sent(op.userPtr, op.Length, nal.OK)
	// If nothing more will show on success, the user cannot know when to release the descriptor.
	if op.Kind.Fetches() || !source.counts(MDCTAck) && !source.shows(nal.OK) {
		source.pending--
		op.unheld = true
	}
}

// Complete implements nal.Sink. A failure shows once, in the last event.
func (d *device) Complete(m *nal.Msg, r nal.Result) {
	op := m.Owner.(*operation)
	if r.Fail == nal.Undeliverable {
		d.host.Stats[nal.DropUndeliverable]++
	}
	if op.putMD != nil && !op.sent {
		fail := nal.OK
		// News of the peer belongs to the ack that was asked for, even if the descriptor shows no acks.
		if !op.WantsResponse() && (r.Fail == nal.Undeliverable && !op.ackAsked || r.Fail == nal.Segv) {
			fail = r.Fail
		}
		op.putMD.sent(op.userPtr, op.Length, fail)
	}
	if op.getMD != nil {
		op.getMD.replied(op.userPtr, r)
	} else if op.ack != NoAck {
		op.putMD.acked(op.userPtr, op.ack, r)
	}
	d.e.freeOperation(op)
}
