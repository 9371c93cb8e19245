package core

import (
	"slices"
	"sync/atomic"
	"time"

	"portals/nal/mem"
	"portals/nal/sys"
)

const (
	// spinTime is how long a waiter polls in vain before it sleeps: several times
	// what it costs to wake an idle core.
	spinTime = 200 * time.Microsecond

	// Each round that finds work earns a little longer, up to maxPatience. In a VM a
	// core that has gone idle can take milliseconds to come back, and two busy
	// processes that slept through one hiccup would then keep each other late for good.
	patienceEarned = 20 * time.Microsecond
	maxPatience    = 10 * time.Millisecond

	// Every yieldInterval in vain it offers its core. If others take it, it offers it
	// after every empty round. If they keep it for hoggedYield, it sleeps instead for the
	// next hoggedTime, since a thread that is woken goes ahead of them.
	yieldInterval = 12 * time.Microsecond
	hoggedYield   = 700 * time.Microsecond
	hoggedTime    = 20 * time.Millisecond
)

// waiting is the state of the threads that wait in the library. One, the leader,
// polls and then sleeps in the poller; the others sleep until they are roused.
type waiting struct {
	waiters     []*waiter
	leader      *waiter
	crowded     bool
	hoggedUntil sys.Time
	lastSlept   uint64 // workedRounds when a waiter last ran out of patience
	waiterPool  mem.Pool[waiter]
}

// waiter is a thread's condition: any of the queues, any of the counters, or done.
type waiter struct {
	queues   []*queue
	least    int64
	counters []counterTest
	done     func() bool

	asleep atomic.Uint32 // it follows, and has not been roused
}

type counterTest struct {
	*counter
	wanted uint64
}

func (e *Engine) freeWaiter(w *waiter) {
	w.queues, w.counters, w.done = w.queues[:0], w.counters[:0], nil
	e.waiterPool.Put(w)
}

func (e *Engine) satisfied(w *waiter) bool {
	if w.done != nil {
		return w.done()
	}
	for _, q := range w.queues {
		if q.held() >= min(w.least, q.size) || q.freed() {
			return true
		}
	}
	for _, c := range w.counters {
		if c.reached(c.wanted) || c.freed {
			return true
		}
	}
	return e.aborted()
}

// deadlineAfter turns a timeout into a deadline, which is zero for a poll.
func deadlineAfter(milliseconds uint32) sys.Time {
	switch milliseconds {
	case 0:
		return 0
	case Forever:
		return sys.Never
	}
	return sys.Now() + time.Duration(milliseconds)*time.Millisecond
}

// awaitFunc is await for any condition. done runs under the lock, on any thread.
func (e *Engine) awaitFunc(done func() bool, deadline sys.Time) {
	w := e.waiterPool.Get()
	w.done = done
	e.await(w, deadline)
	e.freeWaiter(w)
}

// await makes progress until w is satisfied, which it reports, or the deadline. It
// may let go of the lock meanwhile.
func (e *Engine) await(w *waiter, deadline sys.Time) (satisfied bool) {
	if e.satisfied(w) {
		return true
	}
	if deadline == 0 {
		e.look()
		return e.satisfied(w)
	}
	e.waiters = append(e.waiters, w)
	e.showPresence()
	e.watch(1)
	e.catchUp()
	for spin := true; ; {
		switch {
		case e.leader == nil && spin:
			e.leader = w
			satisfied = e.spin(w, deadline)
			e.leader, spin = nil, false
		case e.leader == nil && !e.sleeping:
			e.leader = w
			spin = e.sleep(deadline)
			spin = e.look() || spin
			e.leader = nil
		default:
			e.follow(w, deadline)
			spin = true
		}
		if satisfied = satisfied || e.satisfied(w); satisfied || deadline != sys.Never && sys.Now() >= deadline {
			break
		}
	}
	e.watch(-1)
	last := len(e.waiters) - 1
	if e.waiters[last] != w {
		e.waiters[slices.Index(e.waiters, w)] = e.waiters[last]
	}
	e.waiters = e.waiters[:last]
	e.showPresence()
	if e.leader == nil && e.service != nil && e.service.parked {
		e.service.unpark()
	}
	return satisfied
}

// showPresence tells local peers whether a thread waits here, and so needs no nudge.
func (e *Engine) showPresence() {
	for _, word := range e.presences {
		mem.Publish32(word, uint32(len(e.waiters)))
	}
}

// spin polls until w is satisfied, which it reports, the deadline, or nothing has happened for a while.
func (e *Engine) spin(w *waiter, deadline sys.Time) (satisfied bool) {
	var start, yielded sys.Time
	for {
		worked := e.look()
		if e.satisfied(w) {
			return true
		}
		if !worked {
			mem.Relax()
		}
		if len(e.waiters) > 1 {
			e.wakeOthers()
		}
		if e.share(); e.rounds%choreRounds != 0 && (worked || !e.crowded) {
			continue
		}
		if e.crowded {
			e.chores(false)
		}
		if start == 0 {
			start = e.now
		}
		idleSince := max(start, e.idleSince)
		if e.now >= deadline {
			break
		}
		if e.now-idleSince >= spinTime+e.patience() {
			e.lastSlept = e.workedRounds
			break
		}
		if e.crowded || e.now-max(idleSince, yielded) >= yieldInterval {
			if e.now < e.hoggedUntil {
				break
			}
			yielded = e.yield()
		}
	}
	e.nudge()
	return false
}

func (e *Engine) patience() time.Duration {
	if e.crowded {
		return 0
	}
	return time.Duration(min(e.workedRounds-e.lastSlept, uint64(maxPatience/patienceEarned))) * patienceEarned
}

// yield offers the core to other threads, learns whether they want it, and returns the time.
func (e *Engine) yield() sys.Time {
	e.leave()
	switches, before := sys.Preemptions(), sys.Now()
	sys.Yield()
	now := sys.Now()
	taken := sys.Preemptions() != switches // the clock alone would blame others for a hypervisor's pause
	e.enter()
	if e.crowded = taken; taken && now-before >= hoggedYield {
		e.crowded, e.hoggedUntil = false, now+hoggedTime
	}
	return now
}

// follow sleeps while another thread drives the transports.
func (e *Engine) follow(w *waiter, deadline sys.Time) {
	w.asleep.Store(1)
	e.leave()
	sys.SleepOn(&w.asleep, 1, deadline)
	w.asleep.Store(0)
	e.enter()
}

func (w *waiter) rouse() {
	if w.asleep.Swap(0) != 0 {
		sys.WakeOne(&w.asleep)
	}
}

// wakeOthers precedes letting go of the lock. It wakes the waiters that are
// satisfied, the sleeper if it has more to watch, and a follower if nobody leads.
func (e *Engine) wakeOthers() {
	driven := e.leader != nil || e.sleeping
	for _, w := range e.waiters {
		switch {
		case w == e.leader:
			if e.sleeping && e.satisfied(w) {
				e.kick()
			}
		case w.asleep.Load() == 0:
			driven = true // it will lead, or come through here on its way out
		case e.satisfied(w):
			w.rouse()
			driven = true
		}
	}
	if !driven && len(e.waiters) > 0 {
		e.waiters[0].rouse()
	}
	if e.sleeping && e.poller.TakeStirred() {
		e.kick()
	}
}
