package core

import (
	"sync/atomic"
	"time"

	"portals/nal/mem"
	"portals/nal/sys"
)

// lock is a futex mutex whose holder can see that others want it, so that a
// polling thread need not let go on every round. sync.Mutex cannot do that, and
// parks a caller from C through the Go scheduler, at the cost of two more threads' wake-ups.
//
// Release is a plain store, which saves a locked instruction on every call. It could
// miss a sleeper only if the store stayed unseen for all of that thread's last spin.
// Even then, the sleeper looks again after lockBackstop.
type lock struct {
	held     uint32
	sleepers atomic.Uint32 // some thread may be asleep, and has not been woken
	wanted   atomic.Int32  // threads in acquireSlowly
}

const (
	// lockSpins is about a microsecond: longer than a call, shorter than a sleep.
	lockSpins     = 2000
	unmarkedTries = 16
	lockBackstop  = 10 * time.Millisecond
)

func (l *lock) try() bool  { return atomic.CompareAndSwapUint32(&l.held, 0, 1) }
func (l *lock) free() bool { return atomic.LoadUint32(&l.held) == 0 }

func (l *lock) acquire() {
	if !l.try() {
		l.acquireSlowly()
	}
}

func (l *lock) acquireSlowly() {
	l.wanted.Add(1)
	defer l.wanted.Add(-1)
	// Most waits are short, and the mark would cost the holder a system call.
	for range unmarkedTries {
		if !l.spin() {
			break
		}
		if l.try() {
			return
		}
	}
	// The mark stays set on the way out, for any other sleeper.
	for l.sleepers.Store(1); !l.try(); l.sleepers.Store(1) {
		if !l.spin() {
			sys.SleepOn(&l.sleepers, 1, sys.Now()+lockBackstop)
		}
	}
}

// spin reports whether the lock is let go within lockSpins.
func (l *lock) spin() bool {
	for range lockSpins {
		if l.free() {
			return true
		}
	}
	return false
}

func (l *lock) release() {
	if mem.Publish32(&l.held, 0); l.sleepers.Load() != 0 {
		l.wake()
	}
}

func (l *lock) wake() {
	if l.sleepers.Swap(0) != 0 {
		sys.WakeOne(&l.sleepers)
	}
}

// giveWay follows release, and waits briefly for one of the others to take the lock.
func (l *lock) giveWay() {
	for range lockSpins {
		if l.wanted.Load() == 0 || !l.free() {
			return
		}
	}
	sys.Yield()
}
