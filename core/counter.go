package core

import (
	"sync/atomic"

	"portals/nal"
	"portals/nal/mem"
)

// CounterView is the part of a counter that the C front reads.
type CounterView struct {
	Count
	Handle atomic.Uint32 // of the counter, or zero
	_      [12]byte
}

// counter is a counting event.
type counter struct {
	view     *CounterView
	triggers triggerQueue
	ni       *ni
	handle   Handle
	freed    bool
	signal   signal
	test     uint64 // for signal
}

func (e *Engine) counter(h Handle) (*counter, error) {
	if c := e.counters.Get(h); c != nil {
		return c, nil
	}
	return nil, e.stale("counter", h)
}

// counterOn returns one of n's counters.
func (e *Engine) counterOn(n *ni, h Handle) (*counter, error) {
	c, err := e.counter(h)
	if err == nil && c.ni != n {
		return nil, invalid("the counter belongs to another NI")
	}
	return c, err
}

// optionalCounter is counterOn, or nil for CTNone.
func (e *Engine) optionalCounter(n *ni, h Handle) (*counter, error) {
	if h == CTNone {
		return nil, nil
	}
	return e.counterOn(n, h)
}

// withCounter runs f, under the lock, on the counter that h names.
func (e *Engine) withCounter(h Handle, f func(*counter) error) error {
	e.enter()
	defer e.leave()
	c, err := e.counter(h)
	if err != nil {
		return err
	}
	return f(c)
}

// CTAlloc creates a counter at zero.
func (e *Engine) CTAlloc(h Handle) (result Handle, err error) {
	err = e.withNI(h, func(n *ni) error {
		if n.counters == n.limits.CTs {
			return full("max_cts", n.counters)
		}
		if err := e.afford(objectSize); err != nil {
			return err
		}
		n.counters++
		c := &counter{ni: n}
		c.handle = e.counters.Add(c)
		if c.view = &e.front.Counters[c.handle%frontViews]; c.view.Handle.Load() != 0 {
			c.view = new(CounterView) // the front will have to ask the engine
		}
		c.view.Count = Count{}
		c.view.Handle.Store(uint32(c.handle))
		result = c.handle
		return nil
	})
	return result, err
}

// CTFree frees a counter, and cancels the operations that wait for it.
func (e *Engine) CTFree(h Handle) error {
	return e.withCounter(h, func(c *counter) error {
		e.revoke()
		e.freeCounter(c)
		return nil
	})
}

// freeCounter leaves c counting in private for the descriptors and entries that still have it.
func (e *Engine) freeCounter(c *counter) {
	e.cancelTriggers(c)
	e.closeSignal(&c.signal)
	e.counters.Remove(c.handle)
	c.view.Handle.Store(0)
	c.view, c.freed = new(CounterView), true
	c.ni.counters--
}

// CTGet reads a counter.
func (e *Engine) CTGet(h Handle) (value Count, err error) {
	err = e.withCounter(h, func(c *counter) error {
		e.look()
		value = c.view.Count
		return nil
	})
	return value, err
}

// CTChange sets a counter, or with add, increases it.
func (e *Engine) CTChange(h Handle, value Count, add bool) error {
	return e.withCounter(h, func(c *counter) error {
		c.change(value, add)
		return nil
	})
}

func (c *counter) change(value Count, add bool) {
	v := c.view
	if add {
		value.Success += v.Success
		value.Failure += v.Failure
	}
	mem.Publish64(&v.Failure, value.Failure)
	mem.Publish64(&v.Success, value.Success)
	if !c.triggers.empty() {
		c.release()
	}
	if c.signal.armed && c.reached(c.test) {
		c.ni.dev.e.raise(&c.signal)
	}
}

// record counts an event of length bytes, for a descriptor or entry with these options.
func (c *counter) record(options uint32, length uint64, fail nal.Fail) {
	if fail == nal.OK {
		c.recordSuccesses(options, 1, length)
	} else {
		c.change(Count{Failure: 1}, true)
	}
}

// recordSuccesses is record for several events, of so many bytes in all.
func (c *counter) recordSuccesses(options uint32, events, bytes uint64) {
	if options&CTBytes != 0 {
		events = bytes
	}
	c.change(Count{Success: events}, true)
}

// reached reports whether a wait for test is over.
func (c *counter) reached(test uint64) bool { return c.view.Success >= test || c.view.Failure != 0 }

// CTPoll waits up to timeout for one of the counters to reach its test or to fail.
// It returns CTNoneReached if none does.
func (e *Engine) CTPoll(handles []Handle, tests []uint64, timeout uint32) (which int, value Count, err error) {
	e.enterAhead()
	w := e.waiterPool.Get()
	which, value, err = e.awaitCounters(w, handles, tests, timeout)
	e.freeWaiter(w)
	e.leave()
	return which, value, err
}

func (e *Engine) awaitCounters(w *waiter, handles []Handle, tests []uint64, timeout uint32) (int, Count, error) {
	if e.aborted() { // whatever the handles: the thread that aborted may have freed them since
		return 0, Count{}, errAborted
	}
	if len(handles) == 0 {
		return 0, Count{}, invalid("there is no counter to wait for")
	}
	for i, h := range handles {
		c, err := e.counter(h)
		if err != nil {
			return 0, Count{}, err
		}
		if w.counters = append(w.counters, counterTest{c, tests[i]}); c.ni != w.counters[0].ni {
			return 0, Count{}, invalid("the counters belong to different NIs")
		}
	}
	if e.await(w, deadlineAfter(timeout)); e.aborted() {
		return 0, Count{}, errAborted
	}
	for which, c := range w.counters {
		if c.freed {
			return 0, Count{}, errInterrupted
		}
		if c.reached(c.wanted) {
			return which, c.view.Count, nil
		}
	}
	return 0, Count{}, CTNoneReached
}

// CTArm returns a descriptor that is readable once the counter reaches test or fails.
func (e *Engine) CTArm(h Handle, test uint64) (fd int32, err error) {
	err = e.withCounter(h, func(c *counter) (err error) {
		c.test = test
		fd, err = e.arm(&c.signal, func() bool { return c.reached(test) })
		return err
	})
	return fd, err
}
