package core

import (
	"sync/atomic"

	"portals/nal/sys"
)

// lock is a futex mutex whose holder can see that others want it, so that a
// polling thread need not let go on every round. sync.Mutex cannot do that, and
// parks a caller from C through the Go scheduler, at the cost of two more threads' wake-ups.
type lock struct {
	state  atomic.Uint32
	wanted atomic.Int32 // threads in acquireSlowly
}

const (
	unlocked = iota
	locked
	lockedWithSleepers

	// lockSpins is about a microsecond: longer than a call, shorter than a sleep.
	lockSpins = 2000
)

func (l *lock) try() bool { return l.state.CompareAndSwap(unlocked, locked) }

func (l *lock) acquire() {
	if !l.try() {
		l.acquireSlowly()
	}
}

func (l *lock) acquireSlowly() {
	l.wanted.Add(1)
	defer l.wanted.Add(-1)
	for range lockSpins {
		if l.state.Load() == unlocked && l.try() {
			return
		}
	}
	for l.state.Swap(lockedWithSleepers) != unlocked {
		sys.SleepOn(&l.state, lockedWithSleepers, sys.Never)
	}
}

func (l *lock) release() {
	if l.state.Swap(unlocked) == lockedWithSleepers {
		sys.WakeOne(&l.state)
	}
}

// giveWay follows release, and waits briefly for one of the others to take the lock.
func (l *lock) giveWay() {
	for range lockSpins {
		if l.wanted.Load() == 0 || l.state.Load() != unlocked {
			return
		}
	}
	sys.Yield()
}
