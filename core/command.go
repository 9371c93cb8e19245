package core

import (
	"portals/nal/mem"
	"portals/nal/sys"
)

// The engine carries out the commands that the front has queued: see Front.

// catchUp carries out whatever should already have happened.
func (e *Engine) catchUp() {
	if e.front.Tail.Load() != e.front.Head || len(e.due) > 0 {
		e.drain()
	}
}

// catchUpAhead is catchUp for a step that only sends, polls or takes events. Inert
// appends need not hold that up: they are carried out before they could match.
func (e *Engine) catchUpAhead() {
	if f := e.front; len(e.due) > 0 || f.Tail.Load() != f.Head && f.Inert == 0 {
		e.drain()
	}
}

// classify sets Front.Inert.
func (e *Engine) classify() {
	inert := uint32(0)
	if d := &e.deferred; d.silent && !d.opsQueued && d.portal.unexpected.Len() == 0 {
		inert = 1
	}
	mem.Publish32(&e.front.Inert, inert)
}

// drain carries out the queued commands and the due triggers, in order.
func (e *Engine) drain() {
	f, d := e.front, &e.deferred
	if d.draining {
		return
	}
	d.draining = true
	tail := f.Tail.Load()
	if d.burst.permitted && tail != f.Head {
		d.burst.account(tail-f.Head, sys.Now())
	}
	for f.Head != tail {
		i := f.Head % frontCommands
		if f.Commands[i].Kind == appendMark {
			e.drainAppend()
			continue
		}
		done := e.drainOps(f.Commands[i:min(i+tail-f.Head, frontCommands)])
		mem.Publish32(&f.Head, f.Head+uint32(done))
		e.fire()
	}
	e.fire()
	e.classify()
	d.draining = false
}

// drainAppend carries out the oldest command, which is an append.
func (e *Engine) drainAppend() {
	f, d := e.front, &e.deferred
	i := f.Head % frontCommands
	en, a, p := d.spares[i], f.Commands[i].asAppend(), d.portal
	en.handle = f.Spares[i]                       // the express lane may have renamed it
	if f.Appends.Valid.Load() != 0 && p.roomy() { // the permit has done the checking
		en.fill(a, f.Appends.List, p.ni, span(a.ME.Start, a.ME.Length), d.ct)
		en.enrol(p)
	} else if d.verdict = e.admitLate(en, *a); d.verdict != nil {
		mem.Publish32(&f.Head, f.Head+1)
		return
	}
	e.place(en)
	e.restock(i)
	if e.afford(objectSize) != nil {
		f.Appends.Valid.Store(0) // so that the next one is refused
	}
	mem.Publish32(&f.Head, f.Head+1)
}

// admitLate is admit for a queued append whose permit no longer vouches for it.
func (e *Engine) admitLate(en *entry, a Append) error {
	p := &e.front.Appends
	a.NI, a.Portal, a.List = p.NI, p.Portal, p.List
	return e.admit(en, &a, AnyStyle)
}

// useIdleRound carries out one inert append, if there is one.
func (e *Engine) useIdleRound() {
	if d := &e.deferred; e.inertAppends() > 0 && e.front.oldest().Kind == appendMark {
		d.draining = true
		e.drainAppend()
		d.draining = false
	}
}

// inertAppends returns how many commands there are, if they are inert. The caller still checks
// the Kind of each: another thread may have queued an operation just as its permit was
// revoked, and be on its way to Sync.
func (e *Engine) inertAppends() uint32 {
	f := e.front
	if count := f.Tail.Load() - f.Head; f.Inert != 0 && !e.deferred.draining {
		return count
	}
	return 0
}

func (f *Front) oldest() *Op { return &f.Commands[f.Head%frontCommands] }

// drainOps carries out some of commands, of which the first is an operation, and returns how many.
func (e *Engine) drainOps(commands []Op) int {
	if n := e.repeat(commands); n > 0 {
		return n
	}
	o := &commands[0]
	if err := e.prepare(o); err != nil {
		e.deferred.verdict = err
	} else if s := e.start(o); s != nil {
		if e.deferred.backlogged = true; e.congested(s, 1) {
			e.front.Ops.Valid.Store(0) // so that the next one waits
		}
	}
	return 1
}

func (e *Engine) restock(i uint32) {
	en := e.newEntry()
	e.deferred.spares[i], e.front.Spares[i] = en, en.handle
}

// Sync carries out the queued commands, and returns the verdict on the last. The producer
// calls it when a permit has been revoked under it, or its Depth is reached.
func (e *Engine) Sync() error {
	e.lock.acquire()
	e.catchUp()
	d, p := &e.deferred, &e.front.Ops
	err := d.verdict
	if d.verdict, p.Depth = nil, min(2*p.Depth, deepestQueue); d.backlogged {
		d.backlogged = false
		e.look()
	}
	if d.burst.permitted {
		e.extendBurst()
	}
	e.leave()
	return err
}
