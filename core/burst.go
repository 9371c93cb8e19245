package core

import (
	"time"

	"portals/nal/mem"
	"portals/nal/sys"
)

// A burst is short operations with no other call between them. Its first two go at once,
// and the front may queue the rest as if they were in a bundle, until the next call of
// another kind. If none comes, the progress thread finds them at its next tick.

const (
	// longestInBurst is the length beyond which a crossing no longer matters.
	longestInBurst = 4 << 10

	// At first few operations wait, so that the target can begin, and then each time
	// twice as many. By `portals-perf stream stream-bundle`.
	firstQueue, deepestQueue = 8, 16

	// Queueing an operation is worth a delay of queueingWorth. Debt stops it until operations
	// that cross have earned it off, so a program that keeps leaving its bursts stranded loses a
	// few percent at most. The first debts are capped, since an interruption looks the same.
	queueingWorth = 250 * time.Nanosecond
	crossingEarns = 4 * time.Nanosecond
	firstDebt     = 4 * time.Microsecond
	mostCredit    = 2 * standbyTick

	// burstLook is how often a long burst polls, which keeps the progress thread standing by.
	burstLook = standbyTick / 4
)

// burst judges whether queueing pays.
type burst struct {
	permitted bool          // Front.Ops is a burst's permit, not a bundle's
	since     sys.Time      // no queued operation is older
	credit    time.Duration // what queueing has been worth, less the delays
	mostDebt  time.Duration
	recheck   sys.Time // see beforeSleep
}

// account follows the queueing of count operations, which are carried out now.
func (b *burst) account(count uint32, now sys.Time) {
	switch b.credit += time.Duration(count)*queueingWorth - (now - b.since); {
	case b.credit < 0:
		b.mostDebt = min(max(4*b.mostDebt, firstDebt), mostCredit)
		b.credit = max(b.credit, -b.mostDebt)
	case b.credit > mostCredit:
		b.credit, b.mostDebt = mostCredit, 0
	}
	b.since = now
}

// mayBurst reports whether operations outside a bundle may be queued. That needs the
// progress thread's tick, and nobody who could see them wait.
func (e *Engine) mayBurst() bool {
	s := e.service
	return e.deferred.burst.credit >= 0 && e.front.Watched == 0 && s != nil && !s.driving && !s.parked
}

// extendBurst follows operations that have crossed.
func (e *Engine) extendBurst() {
	switch b := &e.deferred.burst; {
	case b.credit < 0:
		b.credit += crossingEarns
		e.endBurst()
	case b.permitted:
		if b.since = sys.Now(); b.since-e.now >= burstLook {
			e.overdue.Store(true)
			e.look()
		}
	default:
		mem.Publish32(&e.front.Eager, 1)
	}
}

// endBurst begins a call of another kind.
func (e *Engine) endBurst() {
	if e.front.Eager != 0 {
		e.closeBurst()
	}
}

func (e *Engine) closeBurst() {
	if d := &e.deferred; d.bundles == 0 || d.burst.permitted {
		e.stopQueueingOps()
	}
}

// beforeSleep revokes any burst's permit, and returns when the sleeper must look at the queue again:
// a lone thread queues without a fence, so its last operation may not show yet.
func (e *Engine) beforeSleep() sys.Time {
	b := &e.deferred.burst
	if b.permitted {
		e.front.Ops.Valid.Store(0)
		e.catchUp()
		b.permitted, b.recheck = false, sys.Now()+standbyTick
	} else if b.recheck != 0 && sys.Now() >= b.recheck {
		b.recheck = 0
		e.catchUpAhead()
	}
	if b.recheck == 0 {
		return sys.Never
	}
	return b.recheck
}
