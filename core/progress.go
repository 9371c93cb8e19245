package core

import (
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"portals/nal"
	"portals/nal/mem"
	"portals/nal/sys"
)

const (
	// Every choreRounds rounds of polling, the engine reads the clock and runs timers.
	choreRounds = 32

	// It then also asks the kernel about its descriptors, which costs about 300 ns:
	// seldom while other work keeps coming, and often once it has stopped.
	busyCheckInterval = 30 * time.Microsecond
	idleCheckInterval = 2 * time.Microsecond

	// After this long without work, a peer that has left our requests unread is roused.
	nudgeAfter = 15 * time.Microsecond
)

// progress is the state of the loop that drives the transports. Any thread that
// holds the lock may run a round of it.
type progress struct {
	poller     *sys.Poller // nil while no interface is open
	bell       sys.Flag    // rouses the progress thread; open with poller
	tick       sys.Timer   // has it look in; likewise
	transports []nal.Transport
	engaged    []nal.Transport // those that have had a peer; only they are in every round
	local      bool            // every one of those is a nal.Local
	nudgers    []nal.Nudger
	presences  []*uint32 // theirs

	wrote        bool // frames may await a flush
	rounds       uint32
	workedRounds uint64
	overdue      atomic.Bool // the progress thread asks for chores in the next round

	// As of the latest chores.
	now, idleSince, checked sys.Time
	workedBefore            uint64

	sleeping bool // a thread is in poller.Wait
	kicked   bool
	ready    sys.Ready

	// visits counts the rounds that the application has run. The progress thread
	// reads it without the lock.
	visits uint64

	reviewing
	waiting
	service *service // nil while no interface is open
}

func (e *Engine) openPoller() (err error) {
	if e.poller != nil {
		return nil
	}
	if e.bell, err = sys.NewFlag(); err != nil {
		return fmt.Errorf("creating an eventfd: %w", err)
	}
	if e.tick, err = sys.NewTimer(); err != nil {
		e.bell.Close()
		return fmt.Errorf("creating a timerfd: %w", err)
	}
	if e.poller, err = sys.NewPoller(); err != nil {
		e.tick.Close()
		e.bell.Close()
	}
	return err
}

func (e *Engine) closePoller() {
	if e.poller != nil {
		e.poller.Close()
		e.tick.Close()
		e.bell.Close()
		e.poller = nil
	}
}

// engage puts transports in every round from now on.
func (e *Engine) engage(transports []nal.Transport) {
	for _, t := range transports {
		if !slices.Contains(e.engaged, t) {
			_, local := t.(nal.Local)
			e.local = local && (e.local || len(e.engaged) == 0)
			e.engaged = append(e.engaged, t)
		}
	}
}

// flush fires what is due, and sends what has been written.
func (e *Engine) flush() {
	for e.wrote = true; e.wrote || len(e.due) > 0; {
		e.catchUpAhead()
		e.wrote = false                       // unless a transport delivers something that makes the engine send
		for i := 0; i < len(e.engaged); i++ { // one may engage another
			e.engaged[i].Flush()
		}
	}
}

// round drives the transports once, and reports whether they had anything to do.
func (e *Engine) round() (worked bool) {
	worked = e.poll()
	if e.rounds++; e.rounds%choreRounds == 0 || e.overdue.Load() {
		worked = e.chores(false) || worked
		e.wrote = true
	}
	e.endRound(worked)
	return worked
}

func (e *Engine) poll() (worked bool) {
	for _, t := range e.engaged {
		worked = t.Poll() || worked
	}
	if worked {
		e.workedRounds++
	}
	return worked
}

func (e *Engine) endRound(worked bool) {
	switch {
	case e.wrote || len(e.due) > 0 || worked && !e.local:
		e.flush()
	case e.front.Tail.Load() != e.front.Head:
		if e.catchUpAhead(); !worked {
			e.useIdleRound()
		}
	}
}

// look is a round on the application's behalf.
func (e *Engine) look() bool {
	mem.Publish64(&e.visits, e.visits+1)
	return e.round()
}

// pollFully is a look that misses no peer, for a call that would otherwise fail.
func (e *Engine) pollFully() {
	e.chores(true)
	e.look()
}

// chores runs timers, and the handlers of descriptors if it is time to or check is set.
func (e *Engine) chores(check bool) (worked bool) {
	if e.poller == nil {
		return false
	}
	if e.overdue.Load() {
		e.overdue.Store(false)
	}
	if e.now = sys.Now(); e.workedRounds != e.workedBefore {
		e.workedBefore, e.idleSince = e.workedRounds, e.now
	}
	e.service.postpone(e.now)
	if e.now >= e.nextReview {
		e.review()
	}
	for _, t := range e.transports {
		t.Tick(e.now)
	}
	idle, interval := e.now-e.idleSince, busyCheckInterval
	if idle >= idleCheckInterval {
		interval = idleCheckInterval
	}
	if check || e.now-e.checked >= interval {
		e.checked = e.now
		worked = e.poller.Check()
	}
	for _, t := range e.transports {
		if !slices.Contains(e.engaged, t) {
			worked = t.Poll() || worked
			t.Flush()
		}
	}
	if worked {
		e.workedRounds++
	}
	if idle >= nudgeAfter && !e.crowded {
		e.nudge()
	}
	return worked
}

func (e *Engine) nudge() {
	for _, n := range e.nudgers {
		n.Nudge()
	}
}

// sleep lets go of the lock until a transport has work, another thread has news,
// or the deadline. It reports whether a transport had. No other thread is sleeping.
func (e *Engine) sleep(deadline sys.Time) (worked bool) {
	if deadline = min(deadline, e.beforeSleep()); e.wrote {
		e.flush()
	}
	for _, t := range e.transports {
		due := t.Arm()
		if due == 0 {
			e.overdue.Store(true) // it may not be engaged
			return true
		}
		deadline = min(deadline, due)
	}
	e.poller.TakeStirred()
	e.sleeping, e.kicked = true, false
	e.leave()
	e.poller.Wait(&e.ready, deadline)
	e.reenter()
	e.sleeping = false
	if worked = e.poller.Finish(&e.ready); worked {
		e.workedRounds++
	}
	e.checked = sys.Now()
	e.chores(false)
	e.flush()
	return worked
}

// kick wakes the thread that is in sleep, if there is one.
func (e *Engine) kick() {
	if e.sleeping && !e.kicked {
		e.kicked = true
		e.poller.Kick()
	}
}

// share lets other threads have the lock, if they want it.
func (e *Engine) share() {
	if e.lock.wanted.Load() > 0 {
		e.giveWay()
	}
}

func (e *Engine) giveWay() {
	e.leave()
	e.lock.giveWay()
	e.reenter()
}

// pause lets go of the lock for about d.
func (e *Engine) pause(d time.Duration) {
	e.leave()
	sys.Pause(d)
	e.reenter()
}
