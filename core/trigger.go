package core

import "math"

// trigger is something to do when a counter reaches a threshold.
type trigger struct {
	threshold uint64
	serial    uint64 // breaks ties
	ni        *ni
	action    action

	op      *operation
	counter *counter
	value   Count
	entry   Handle // the entry may be gone by then
}

type action uint8

const (
	startOperation action = iota
	setCounter
	addToCounter
	appendEntry
	unlinkEntry
)

// When is the counter and threshold that a triggered operation waits for.
type When struct {
	CT        Handle
	Threshold uint64
}

// gate returns the counter of w, if it is n's and n has room for another trigger.
func (e *Engine) gate(n *ni, w When) (*counter, error) {
	c, err := e.counterOn(n, w.CT)
	switch {
	case err != nil:
		return nil, err
	case n.triggers == n.limits.TriggeredOps:
		return nil, full("max_triggered_ops", n.triggers)
	}
	return c, e.afford(objectSize)
}

// schedule makes t wait for c to reach threshold.
func (e *Engine) schedule(c *counter, threshold uint64, t trigger) {
	e.triggers++
	c.ni.triggers++
	t.threshold, t.serial, t.ni = threshold, e.triggers, c.ni
	pooled := e.triggerPool.Get()
	*pooled = t
	c.triggers.push(pooled)
	c.release()
}

// release queues the triggers that are due. They fire once the engine is between steps.
func (c *counter) release() {
	e, total := c.ni.dev.e, c.view.Success+min(c.view.Failure, math.MaxUint64-c.view.Success)
	for t := c.triggers.pop(total); t != nil; t = c.triggers.pop(total) {
		e.due = append(e.due, t)
	}
}

// fire carries out the due triggers, and those that they make due.
func (e *Engine) fire() {
	for i := 0; i < len(e.due); i++ {
		t := e.due[i]
		switch en := e.entry(t.entry); {
		case t.action == startOperation:
			if s := e.route(t.op); t.op.inject(s) {
				e.freeOperation(t.op)
			} else {
				e.send(t.op, s)
			}
		case t.action == setCounter || t.action == addToCounter:
			t.counter.change(t.value, t.action == addToCounter)
		case en == nil:
		case t.action == appendEntry:
			e.place(en)
		default:
			e.withdrawEntry(en)
		}
		e.freeTrigger(t)
	}
	e.due = e.due[:0]
}

func (e *Engine) freeTrigger(t *trigger) {
	t.ni.triggers--
	e.triggerPool.Put(t)
}

func (e *Engine) cancelTriggers(c *counter) {
	for !c.triggers.empty() {
		t := c.triggers.pop(math.MaxUint64)
		if t.action == startOperation {
			e.freeOperation(t.op)
		} else if en := e.entry(t.entry); t.action == appendEntry && en != nil {
			e.withdrawEntry(en)
		}
		e.freeTrigger(t)
	}
	c.triggers = triggerQueue{}
}

// CTCancelTriggered cancels the operations that wait for a counter.
func (e *Engine) CTCancelTriggered(h Handle) error {
	return e.withCounter(h, func(c *counter) error {
		e.cancelTriggers(c)
		return nil
	})
}

// TriggerOp is Submit, put off until w.
func (e *Engine) TriggerOp(o *Op, w When) error {
	e.enter()
	defer e.leave()
	if err := e.prepare(o); err != nil {
		return err
	}
	c, err := e.gate(e.next.ni, w)
	if err == nil {
		e.schedule(c, w.Threshold, trigger{action: startOperation, op: e.detach()})
	}
	return err
}

// TriggerCTChange is CTChange, put off until w.
func (e *Engine) TriggerCTChange(h Handle, value Count, add bool, w When) error {
	return e.withCounter(h, func(target *counter) error {
		c, err := e.gate(target.ni, w)
		if err != nil {
			return err
		}
		t := trigger{action: setCounter, counter: target, value: value}
		if add {
			t.action = addToCounter
		}
		e.schedule(c, w.Threshold, t)
		return nil
	})
}

// TriggerAppend is Append of a match entry, put off until w. It sets a.Handle now.
func (e *Engine) TriggerAppend(a *Append, w When) error {
	return e.withNI(a.NI, func(n *ni) error {
		c, err := e.gate(n, w)
		if err != nil {
			return err
		}
		en := e.newEntry()
		if err := e.admit(en, a, MatchStyle); err != nil {
			e.freeEntry(en)
			return err
		}
		e.schedule(c, w.Threshold, trigger{action: appendEntry, entry: en.handle})
		return nil
	})
}

// TriggerUnlink stops an entry matching at w, and frees it once nothing refers to it.
func (e *Engine) TriggerUnlink(h Handle, w When) error {
	e.enter()
	defer e.leave()
	en := e.entry(h)
	if en == nil {
		return e.stale("entry", h)
	}
	c, err := e.gate(en.portal.ni, w)
	if err == nil {
		e.schedule(c, w.Threshold, trigger{action: unlinkEntry, entry: h})
	}
	return err
}
