package core_test

import (
	"slices"
	"testing"

	"portals/core"
	"portals/core/atomics"
	"portals/core/handle"
	"portals/nal"
	"portals/nal/mem"
	"portals/nal/naltest"
)

// object is what a caller knows of a handle.
type object struct {
	ni, eq core.Handle
	refs   int  // zero once it is freed
	plain  bool // a descriptor that hides no event, or a queue that has lost none
}

// outcome counts an operation's events.
type outcome struct {
	eq          *object // where its last event must show, or nil
	fetches     bool
	sends, ends int
}

// caller makes the calls that a script says, and keeps enough of a record to judge the answers.
type caller struct {
	*core.Engine
	*naltest.Script
	t        *testing.T
	arena    *arena
	inits    int
	aborted  bool
	issued   map[handle.Kind][]core.Handle
	objects  map[core.Handle]*object
	outcomes []*outcome // by user pointer
}

// handle returns a handle of a kind, live or stale, or rarely any number.
func (c *caller) handle(kind handle.Kind) core.Handle {
	if c.Rarely() {
		kind = handle.Kind(c.Int(8))
	}
	if list := c.issued[kind]; len(list) > 0 {
		return naltest.Pick(c.Script, list[len(list)-1], list[0], list[c.Int(256)%len(list)])
	}
	return handle.Make(kind, uint32(c.Number()))
}

func (c *caller) live(kind handle.Kind, h core.Handle) bool {
	return h.Kind() == kind && c.objects[h] != nil && c.objects[h].refs > 0
}

// judge holds that a refusal has a code and a reason, and that a call with a bad handle is refused.
func (c *caller) judge(err error, handlesLive bool) (ok bool) {
	c.t.Helper()
	code := core.CodeOf(err)
	if code == core.Fail || err != nil && (err.Error() == code.Error() || err.Error() == "") || !handlesLive && err == nil {
		c.t.Fatalf("the answer is %v; the handles were live: %v", err, handlesLive)
	}
	return err == nil
}

// on makes a call with one handle. If the call is sure, nothing else can make it fail.
func (c *caller) on(kind handle.Kind, sure bool, call func(core.Handle) error) (h core.Handle, ok bool) {
	c.t.Helper()
	h = c.handle(kind)
	err := call(h)
	if sure && c.live(kind, h) && err != nil {
		c.t.Fatalf("%#x is live: %v", h, err)
	}
	return h, c.judge(err, c.live(kind, h))
}

func (c *caller) issue(h core.Handle, o object) {
	if c.objects[h] != nil {
		c.t.Fatalf("%#x was issued twice", h)
	}
	o.refs = 1
	c.objects[h], c.issued[h.Kind()] = &o, append(c.issued[h.Kind()], h)
}

// make has an NI create an object.
func (c *caller) make(o object, call func(ni core.Handle) (core.Handle, error)) {
	c.on(handle.NI, false, func(ni core.Handle) error {
		h, err := call(ni)
		if o.ni = ni; err == nil {
			c.issue(h, o)
		}
		return err
	})
}

func (c *caller) free(kind handle.Kind, sure bool, call func(core.Handle) error) {
	if c.Int(4) < 3 { // or little would live long enough to matter
		return
	}
	if h, ok := c.on(kind, sure, call); ok {
		c.objects[h].refs--
		for _, o := range c.objects {
			if o.ni == h && c.objects[h].refs == 0 {
				o.refs = 0
			}
		}
	}
}

func (c *caller) fini() {
	c.Fini()
	if c.inits = max(c.inits-1, 0); c.inits == 0 {
		c.aborted = false
		for _, o := range c.objects {
			o.refs = 0
		}
	}
}

func (c *caller) openNI() {
	var desired core.Limits
	if c.Rarely() {
		n := int32(c.Number())
		desired = core.Limits{
			Entries: n, UnexpectedHeaders: n, MDs: n, CTs: n, EQs: n, PTIndex: n, IOVecs: n, ListSize: n, TriggeredOps: n,
			MsgSize: c.Number(), AtomicSize: c.Number(), VolatileSize: c.Number(),
		}
	}
	options := naltest.Pick[uint32](c.Script, core.NIMatching, core.NINoMatching) | naltest.Pick[uint32](c.Script, core.NIPhysical, core.NILogical)
	h, _, err := c.NIInit(core.IfaceDefault^c.oddity(), options^c.oddity(), core.PIDAny^c.oddity(), &desired)
	switch {
	case !c.judge(err, c.inits > 0):
	case c.live(handle.NI, h):
		c.objects[h].refs++
	default:
		c.issue(h, object{ni: h})
	}
}

// oddity is zero, or rarely anything.
func (c *caller) oddity() uint32 {
	if c.Rarely() {
		return uint32(c.Number())
	}
	return 0
}

// options returns a few of the lowest bits, but not core.IOVec.
func (c *caller) options(bits int) (options uint32) {
	for range c.Int(4) {
		options |= 1 << c.Int(bits)
	}
	return (options | c.oddity()) &^ core.IOVec
}

// memory returns a buffer, and core.IOVec if it is a list of them.
func (c *caller) memory() (mem.Segment, uint32) {
	segment := func() mem.Segment {
		return c.arena.expose(uint64(c.Int(256))*(arenaSize/250), (naltest.Exposure^c.Number())%(arenaSize/2))
	}
	if c.Int(4) < 3 {
		return segment(), 0
	}
	return c.arena.vector(segment(), segment(), segment()), core.IOVec
}

func (c *caller) queue() core.Handle {
	return naltest.Pick(c.Script, c.handle(handle.EQ), core.EQNone)
}

func (c *caller) counter() core.Handle {
	return naltest.Pick(c.Script, core.CTNone, c.handle(handle.CT))
}

func (c *caller) portal() uint32  { return uint32(c.Int(2)) ^ c.oddity() }
func (c *caller) when() core.When { return core.When{CT: c.handle(handle.CT), Threshold: c.Number()} }

func (c *caller) bind() {
	s, options := c.memory()
	md := core.MD{Start: s.Base, Length: s.Len, Options: options | c.options(9), EQ: c.queue(), CT: c.counter()}
	plain := md.Options&(core.MDSuccessDisable|core.MDSendDisable) == 0
	c.make(object{eq: md.EQ, plain: plain}, func(ni core.Handle) (core.Handle, error) { return c.MDBind(ni, &md) })
}

// entry makes one of the calls that describe an entry.
func (c *caller) entry(call func(*core.Append) error) {
	s, options := c.memory()
	a := core.Append{NI: c.handle(handle.NI), Portal: c.portal(), List: core.List(c.portal()), ME: core.ME{
		Start: s.Base, Length: s.Len, CT: c.counter(), UID: core.UIDAny ^ c.oddity(),
		Options: options | (core.MEOpPut | core.MEOpGet) ^ c.options(20), MatchID: [2]uint32{core.NIDAny ^ c.oddity(), core.PIDAny},
		MatchBits: c.Number(), IgnoreBits: ^c.Number(), MinFree: c.Number(),
	}}
	if c.Int(4) == 3 {
		a.ME.MatchID[0] = core.RankAny
	}
	if c.judge(call(&a), c.live(handle.NI, a.NI)) && a.Handle != 0 {
		c.issue(a.Handle, object{ni: a.NI})
	}
}

func (c *caller) self(ni core.Handle) core.Process {
	id, _ := c.ID(ni) // failing that, the operation fails
	return id
}

func (c *caller) operate() {
	op := core.Op{
		Kind: nal.Kind(c.Int(5)) ^ nal.Kind(c.oddity()), PutMD: c.handle(handle.MD), GetMD: c.handle(handle.MD), Length: c.Number(),
		PutOffset: uint64(c.oddity()), GetOffset: uint64(c.oddity()), RemoteOffset: c.Number(), MatchBits: c.Number(), Portal: c.portal(),
		Ack: core.AckReq(c.Number()), UserPtr: uintptr(len(c.outcomes)), Operand: c.arena.at(c.Number() % (2 * arenaSize)),
		Operation: atomics.Op(c.Int(22)), Datatype: atomics.Datatype(c.Int(16)),
	}
	if op.Kind >= nal.KindAtomic && !c.Rarely() {
		for i := 0; i < 256 && (!atomics.Valid(op.Operation, op.Datatype) || op.Operation.IsSwap() != (op.Kind == nal.KindSwap)); i++ {
			op.Operation++
		}
		op.Length = op.Datatype.Size() * naltest.Pick(c.Script, 1, op.Length)
	}
	last := op.PutMD
	if op.Kind.Fetches() {
		last = op.GetMD
	}
	md := c.objects[last]
	if md != nil {
		op.Target = c.self(md.ni) ^ core.Process(c.oddity())
	}
	ops := slices.Repeat([]core.Op{op}, naltest.Pick(c.Script, 1, 1, 4))
	for i := range ops {
		ops[i].UserPtr += uintptr(i)
		c.outcomes = append(c.outcomes, &outcome{fetches: op.Kind.Fetches()})
	}
	live := c.live(handle.MD, last) && (op.Kind == nal.KindGet || c.live(handle.MD, op.PutMD))
	started, err := 0, error(nil)
	if when := c.when(); c.Int(4) == 3 {
		live, err = live && c.live(handle.CT, when.CT), c.TriggerOp(&op, when)
	} else if len(ops) > 1 {
		started, err = c.SubmitAll(ops)
	} else if err = c.Submit(&op, false); err == nil {
		started = 1
	}
	c.judge(err, live)
	for i := 0; i < started && md.plain; i++ {
		c.outcomes[ops[i].UserPtr].eq = c.objects[md.eq]
	}
}

// take drains a queue, and holds that no operation has an event twice.
func (c *caller) take(eq core.Handle) error {
	for events := make([]core.Event, 8); ; {
		_, n, err := c.EQTake([]core.Handle{eq}, events, 1, 0)
		switch core.CodeOf(err) {
		case core.EQEmpty:
			return nil
		case core.EQDropped:
			c.objects[eq].plain = false
		case core.OK:
		default:
			return err
		}
		for _, ev := range events[:n] {
			switch c.arena.checkEvent(&ev); ev.Kind {
			case core.EventSend:
				c.outcomes[ev.UserPtr].sends++
			case core.EventAck, core.EventReply:
				c.outcomes[ev.UserPtr].ends++
			}
		}
	}
}

func ignoring[T any](_ T, err error) error { return err }

// calls has the commonest calls first, and in the order in which a program starts.
func (c *caller) calls() []func() {
	onNI := func(call func(core.Handle) error) func() { return func() { c.on(handle.NI, false, call) } }
	onCT := func(sure bool, call func(core.Handle) error) func() { return func() { c.on(handle.CT, sure, call) } }
	count := func() core.Count { return core.Count{Success: c.Number(), Failure: uint64(c.oddity())} }
	style := func() core.Style { return core.Style(c.oddity()) }
	return []func(){
		func() { c.Init(); c.inits++ },
		c.openNI,
		onNI(func(ni core.Handle) error {
			id, _ := c.PhysID(ni) // failing that, so does SetMap
			return c.SetMap(ni, []core.Process{id, 1, id}[:(1+c.Number())%4])
		}),
		func() {
			size := naltest.Pick[uint64](c.Script, 1024, 1024, 1, 3, 0, core.MaxEQSize+1)
			c.make(object{plain: true}, func(ni core.Handle) (core.Handle, error) { return c.EQAlloc(ni, size) })
		},
		func() { c.make(object{}, c.CTAlloc) },
		onNI(func(ni core.Handle) error {
			return ignoring(c.PTAlloc(ni, c.options(5), c.queue(), core.PTAny^c.oddity()))
		}),
		c.bind,
		func() { c.entry(func(a *core.Append) error { return c.Append(a, style(), false) }) },
		c.operate,

		func() { c.entry(func(a *core.Append) error { return c.TriggerAppend(a, c.when()) }) },
		func() { c.entry(func(a *core.Append) error { return c.Search(a, style(), core.SearchOp(c.Number())) }) },
		func() { c.on(handle.Entry, false, func(h core.Handle) error { return c.Unlink(h, style()) }) },
		func() { c.on(handle.Entry, false, func(h core.Handle) error { return c.TriggerUnlink(h, c.when()) }) },
		func() { c.on(handle.EQ, !c.aborted, c.take) },
		func() { c.on(handle.EQ, true, func(h core.Handle) error { return ignoring(c.EQArm(h)) }) },
		onCT(true, func(h core.Handle) error { return ignoring(c.CTGet(h)) }),
		onCT(true, func(h core.Handle) error { return ignoring(c.CTArm(h, c.Number())) }),
		onCT(true, func(h core.Handle) error { return c.CTChange(h, count(), c.Int(2) == 0) }),
		onCT(true, c.CTCancelTriggered),
		onCT(false, func(h core.Handle) error { return c.TriggerCTChange(h, count(), c.Int(2) == 0, c.when()) }),
		onCT(false, func(h core.Handle) error {
			_, _, err := c.CTPoll([]core.Handle{h, c.handle(handle.CT)}, []uint64{c.Number(), 0}, 0)
			return err
		}),
		onNI(func(ni core.Handle) error {
			return naltest.Pick(c.Script, c.PTEnable, c.PTDisable, c.PTFree)(ni, c.portal())
		}),
		onNI(func(ni core.Handle) error { return c.PTLowWater(ni, c.portal(), core.List(c.Number()), c.Number(), 0) }),
		func() {
			h := c.handle(naltest.Pick(c.Script, handle.NI, handle.EQ, handle.CT, handle.MD, handle.Entry))
			if ni, err := c.NIHandle(h); c.judge(err, c.live(h.Kind(), h)) && ni != c.objects[h].ni {
				c.t.Errorf("%#x is said to belong to %#x", h, ni)
			}
		},
		onNI(func(ni core.Handle) error { return c.Bundle(ni, c.Int(2) == 0) }),
		onNI(func(ni core.Handle) error { return ignoring(c.NIStatus(ni, core.Register(c.Number()))) }),
		onNI(func(ni core.Handle) error { return ignoring(c.NIStat(ni, uint32(c.Number()))) }),
		onNI(func(ni core.Handle) error { return ignoring(c.PeerNAL(ni, core.Process(c.Number()))) }),
		onNI(func(ni core.Handle) error { return ignoring(c.GetMap(ni, make([]core.Process, c.Int(4)))) }),
		func() { c.free(handle.MD, false, c.MDRelease) },
		func() { c.free(handle.CT, true, c.CTFree) },
		func() { c.free(handle.EQ, true, c.EQFree) },
		func() { c.free(handle.NI, true, c.NIFini) },
		func() {
			if c.Rarely() {
				naltest.Pick(c.Script, c.fini, func() { c.Abort(); c.aborted = c.inits > 0 })()
			}
		},
	}
}

// settle holds that every operation has ended once, and has let go of its descriptors.
func (c *caller) settle() {
	each := func(kind handle.Kind, call func(core.Handle) error) {
		for _, h := range c.issued[kind] {
			if c.live(kind, h) {
				must(0, call(h))
			}
		}
	}
	each(handle.CT, c.CTCancelTriggered)
	each(handle.MD, func(h core.Handle) (err error) {
		for range 1000 { // each call makes some progress
			if err = c.MDRelease(h); err == nil {
				break
			}
		}
		return err
	})
	if c.aborted {
		return
	}
	each(handle.EQ, c.take)
	for i, o := range c.outcomes {
		last := o.sends
		if o.fetches {
			last = o.ends
		}
		if o.sends > 1 || o.ends > 1 || last == 0 && o.eq != nil && o.eq.refs > 0 && o.eq.plain {
			c.t.Errorf("operation %d has had %d SENDs, and %d ACKs or REPLYs", i, o.sends, o.ends)
		}
	}
}

// FuzzCalls makes any calls, with live, stale and made-up handles and any arguments.
// Every message goes to the process itself, or nowhere.
func FuzzCalls(f *testing.F) {
	for seed := range uint64(100) {
		f.Add(naltest.Noise(seed, 2000))
	}
	engine := core.New(func() []string { return []string{"PTL_IFACE_NAME=lo,lo", "PTL_NALS=self", "PTL_LOG_LEVEL=silent"} }, nil)
	f.Fuzz(func(t *testing.T, b []byte) {
		script := naltest.Script(b[:min(len(b), 2000)])
		c := &caller{
			Engine: engine, Script: new(naltest.Script), t: t, arena: newArena(t),
			issued: map[handle.Kind][]core.Handle{}, objects: map[core.Handle]*object{},
		}
		defer func() {
			for c.inits > 0 {
				c.fini()
			}
		}()
		const opening = 9
		calls := c.calls()
		for _, call := range calls[:opening] {
			call()
		}
		calls = slices.Concat(calls, calls[3:opening], slices.Repeat(calls[opening-2:opening], 6))
		for *c.Script = script; c.More(); {
			naltest.Pick(c.Script, calls...)()
		}
		c.settle()
	})
}
