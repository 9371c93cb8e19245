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

	// glanceRounds outlast a round trip over shm. One with system calls counts as remoteRound,
	// so that a glance ends within yieldInterval.
	glanceRounds = 128
	remoteRound  = 8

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

	// A signal handler's PtlAbort can only set a flag, perhaps just as its thread falls asleep.
	abortBackstop = time.Second

	// The scheduler turns some offers down even while others want the core, so it counts
	// as crowded for this many more. Only the second half ask whether they were taken.
	crowdedYields = 32
)

// waiting is the state of the threads that wait in the library. One, the leader,
// polls and then sleeps in the poller; the others follow until they are roused.
// While the leader has given up its core, any waiter that has one may take its place.
type waiting struct {
	waiters     []*waiter
	leader      *waiter
	away        bool // the leader is yielding
	crowded     bool
	yieldsLeft  int // until it is no longer crowded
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

	since sys.Time      // when it began to spin or follow; zero until it has read the clock
	state atomic.Uint32 // active, unless it follows and has not been roused
}

// The states of a waiter.
const (
	active   = iota
	watching // it looks at its state between yields, so rousing it takes no system call
	asleep
)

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

// glance polls briefly until there is work, if this thread has the engine and its core to
// itself. It spares a prompt answer the upkeep of a waiter. Between local transports it counts
// as one round, so that chores come at its start, when the answer is still on its way.
func (e *Engine) glance() {
	if len(e.waiters) > 0 || e.crowded {
		return
	}
	e.showPresence(1)
	for left, worked := glanceRounds, e.look(); !worked && left > 0 && e.lock.wanted.Load() == 0; left-- {
		if e.local {
			worked = e.poll()
			e.endRound(worked)
		} else {
			worked = e.look()
			left -= remoteRound - 1
		}
	}
	e.showPresence(0)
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
	if e.glance(); e.satisfied(w) {
		return true
	}
	e.waiters = append(e.waiters, w)
	e.showPresence(len(e.waiters))
	e.watch(1)
	e.catchUpAhead()
	w.since = 0
	for spin := true; ; {
		switch {
		case spin && e.lead(w):
			if satisfied = e.spin(w, deadline); e.leader == w {
				e.leader, spin = nil, false
			}
		case e.leader == nil && !e.sleeping:
			e.leader = w
			spin = e.sleep(min(deadline, sys.Now()+abortBackstop))
			spin = e.look() || spin
			e.leader, w.since = nil, 0
		default:
			e.follow(w, min(deadline, sys.Now()+abortBackstop))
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
	e.showPresence(len(e.waiters))
	if e.leader == nil && e.service != nil && e.service.parked {
		e.service.unpark()
	}
	return satisfied
}

// showPresence tells local peers whether a thread waits here, and so needs no nudge.
func (e *Engine) showPresence(waiters int) {
	for _, word := range e.presences {
		mem.Publish32(word, uint32(waiters))
	}
}

// lead makes w the leader, unless another is at work or asleep.
func (e *Engine) lead(w *waiter) bool {
	if e.leader != nil && !e.away {
		return false
	}
	e.leader, e.away = w, false
	return true
}

// spin polls until w is satisfied, which it reports, the deadline, nothing has happened
// for a while, or another waiter has taken the lead.
func (e *Engine) spin(w *waiter, deadline sys.Time) (satisfied bool) {
	var yielded sys.Time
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
		if w.since == 0 {
			w.since = e.now
		}
		idleSince := max(w.since, e.idleSince)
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
			e.away = true
			if yielded = e.yield(); !e.lead(w) || e.satisfied(w) {
				return e.satisfied(w)
			}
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
	asks, switches := e.yieldsLeft <= crowdedYields/2, int64(0)
	if e.leave(); asks {
		switches = sys.Preemptions()
	}
	before := sys.Now()
	sys.Yield()
	now := sys.Now()
	taken := asks && sys.Preemptions() != switches // the clock alone would blame others for a hypervisor's pause
	e.reenter()
	switch {
	case now-before >= hoggedYield && (taken || !asks):
		e.yieldsLeft, e.hoggedUntil = 0, now+hoggedTime
	case taken:
		e.yieldsLeft = crowdedYields
	case e.yieldsLeft > 0:
		e.yieldsLeft--
	}
	e.crowded = e.yieldsLeft > 0
	return now
}

// follow waits while another thread drives the transports: for spinTime by yielding,
// since a wake-up costs many times more, and then asleep.
func (e *Engine) follow(w *waiter, deadline sys.Time) {
	now, hogged := sys.Now(), false
	if w.since == 0 {
		w.since = now
	}
	until := min(w.since+spinTime, deadline)
	if now < e.hoggedUntil || e.sleeping {
		until = 0
	}
	w.state.Store(watching)
	for e.leave(); now < until && w.state.Load() == watching; {
		before := now
		sys.Yield()
		now = sys.Now()
		hogged = now-before >= hoggedYield
	}
	if w.state.CompareAndSwap(watching, asleep) {
		sys.SleepOn(&w.state, asleep, deadline)
	}
	w.state.Store(active)
	if e.reenter(); hogged {
		e.hoggedUntil = now + hoggedTime
	}
}

func (w *waiter) rouse() {
	if w.state.Swap(active) == asleep {
		sys.WakeOne(&w.state)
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
		case w.state.Load() == active:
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
