package core

import (
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"portals/nal"
	"portals/nal/sys"
)

const (
	// standbyTick is how often the progress thread checks that the application is
	// still polling. In a VM each check costs a busy core about 30 µs, a tenth of a tcp
	// ping-pong's time, so one that polls steadily puts it off every postponeEvery.
	standbyTick   = time.Millisecond
	postponeEvery = standbyTick * 3 / 4
)

// service is the progress thread, which drives the transports when the
// application does not.
//
// While the application polls, the thread stands by: no doorbell is armed, and it
// only looks in every standbyTick. When a tick passes with no poll, or a waiting
// peer nudges it, it takes over and sleeps in the poller, until it finds that the
// application is back (but see vigil). While a waiter sleeps in the poller, it is parked.
type service struct {
	e       *Engine
	nudgers []nal.Nudger
	bell    sys.Flag
	fds     []unix.PollFd // the bell, the tick, then the nudgers' alarms

	stop, stopped atomic.Bool
	summoned      atomic.Bool // the application has gone to sleep outside the library

	// The thread's own.
	ticked bool // a tick ended its standing by
	vigil  vigil

	// Guarded by the engine's lock.
	parked, driving bool
	postponed       sys.Time
	seen            uint64 // the visits that do not show that the application is back
}

// stopProgress precedes opening or closing an interface. It lets go of the lock.
func (e *Engine) stopProgress() {
	s := e.service
	if s == nil {
		return
	}
	s.stop.Store(true)
	e.bell.Raise()
	for !s.stopped.Load() {
		e.kick()
		e.pause(20 * time.Microsecond)
	}
	e.service = nil
}

// startProgress follows opening or closing an interface. With none left, it frees
// the poller instead.
func (e *Engine) startProgress() {
	e.transports, e.nudgers, e.presences = nil, nil, nil
	for _, d := range e.devices {
		if d != nil {
			e.transports = append(e.transports, d.net.Transports()...)
		}
	}
	e.engaged = slices.DeleteFunc(e.engaged, func(t nal.Transport) bool { return !slices.Contains(e.transports, t) })
	if len(e.transports) == 0 {
		for len(e.waiters) > 0 { // what they wait for is gone, so they are on their way out
			e.pause(20 * time.Microsecond)
		}
		e.closePoller()
		return
	}
	s := &service{e: e, bell: e.bell, fds: []unix.PollFd{
		{Fd: int32(e.bell), Events: unix.POLLIN}, {Fd: int32(e.tick), Events: unix.POLLIN},
	}}
	for _, t := range e.transports {
		if n, ok := t.(nal.Nudger); ok {
			e.nudgers, e.presences = append(e.nudgers, n), append(e.presences, n.Presence())
			s.fds = append(s.fds, unix.PollFd{Fd: int32(n.Alarm()), Events: unix.POLLIN})
		}
	}
	s.nudgers, e.service = e.nudgers, s
	e.poller.Stir()
	e.handOver()
	started := make(chan struct{})
	go s.run(started)
	<-started // waiting hands it this processor; otherwise it starts when the runtime next looks
}

// handOver has the progress thread take over now, and stay despite earlier polls.
func (e *Engine) handOver() {
	s := e.service
	if s == nil {
		return
	}
	if s.seen = e.visits; !s.driving && !s.summoned.Swap(true) {
		s.bell.Raise()
	}
}

func (s *service) unpark() {
	s.parked = false
	s.bell.Raise()
}

func (s *service) run(started chan<- struct{}) {
	runtime.LockOSThread() // for good: the thread ends with the goroutine
	sys.BecomeService("portals")
	close(started)
	defer s.stopped.Store(true)
	for e := s.e; !s.stop.Load(); {
		if !s.standBy() || !e.lock.try() {
			continue
		}
		e.catchUp()
		if e.leader == nil {
			s.drive()
		}
		s.parked = e.leader != nil && e.sleeping
		parked := s.parked
		if e.leave(); parked && !s.stop.Load() {
			sys.Doze(s.fds[:1], sys.Never)
		}
	}
}

// standBy waits for a tick, and reports whether the thread is needed.
func (s *service) standBy() (needed bool) {
	before := atomic.LoadUint64(&s.e.visits)
	s.e.tick.Set(standbyTick)
	if !sys.Doze(s.fds, sys.Never) {
		return false
	}
	if s.fds[0].Revents != 0 {
		s.bell.Lower()
	}
	for i, n := range s.nudgers {
		if s.fds[2+i].Revents != 0 {
			n.ClearAlarm()
			needed = true
		}
	}
	if s.ticked = s.fds[1].Revents != 0; s.ticked {
		s.e.overdue.Store(true)
		needed = needed || atomic.LoadUint64(&s.e.visits) == before
	}
	return s.summoned.Swap(false) || needed
}

// postpone puts off the next tick, since the application is seen to be polling.
func (s *service) postpone(now sys.Time) {
	if s != nil && now-s.postponed >= postponeEvery && !s.driving && !s.parked {
		s.postponed = now
		s.e.tick.Set(standbyTick)
	}
}

// drive runs the transports until the application is back, and any vigil is over.
func (s *service) drive() {
	e := s.e
	s.seen, s.driving = e.visits, true
	for worked, late := e.chores(true), s.ticked; !s.stop.Load() && !e.sleeping; late = false {
		e.poller.Unattended = true
		worked = e.round() || worked
		if e.poller.Unattended = false; late && worked {
			s.vigil.stranded(e.now)
		}
		if !s.vigil.stays(e.visits != s.seen || e.leader != nil, e.now) {
			break
		}
		if s.seen = e.visits; !worked {
			e.sleep(s.vigil.deadline())
		}
		worked = false
		e.wakeOthers()
		e.share()
	}
	s.driving = false
}
