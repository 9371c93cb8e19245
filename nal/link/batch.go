package link

import (
	"time"

	"portals/nal/sys"
)

// A system call costs as much as dozens of short frames, so two kinds of frame wait
// for company: those that closely follow another with no poll in between, and
// answers, which the application's own reply is likely to follow.
const (
	holdBytes = 128 << 10              // this much leaves at once
	burstGap  = 50 * time.Microsecond  // a frame this soon after a send is part of a burst
	maxHold   = 100 * time.Microsecond // while the application keeps calling

	// A link whose last send took this many frames, less than maxHold ago, is taken to
	// be streaming: its bursts are held from their first frame.
	streamFrames = 4
	// While a burst goes on, the clock is read for one frame in this many.
	clockEvery = 8

	// If it stops calling, what is held waits a millisecond or two for the progress
	// thread. That delay is worth about lateCost system calls.
	lateAfter  = 500 * time.Microsecond
	lateCost   = 500
	maxSaved   = 4 * lateCost
	maxPenalty = 16 * lateCost
)

// trust learns whether holding one kind of frame back pays.
type trust struct {
	saved   int // system calls, less the cost of delays
	penalty int // chances to pass up when that runs out, more each time
	skip    int // of those, still to come
}

// willing is asked at each chance to start holding.
func (t *trust) willing() bool {
	if t.skip > 0 {
		t.skip--
		return false
	}
	return true
}

func (t *trust) gain() {
	if t.saved < maxSaved {
		t.saved++
	} else {
		t.penalty = 0
	}
}

func (t *trust) late() {
	if t.saved -= lateCost; t.saved < 0 {
		t.saved, t.penalty = 0, min(4*t.penalty+4, maxPenalty)
		t.skip = t.penalty
	}
}

// batch is an endpoint's state for sharing system calls.
type batch struct {
	written               []*Link // since the last Flush
	held                  []*Link
	firstHeld, latestHeld sys.Time
	armed                 sys.Time // what Arm last said
	round                 uint64   // counts the application's polls
	unattended            bool     // the last poll was the progress thread's

	bursts, answers trust
}

type linkBatch struct {
	written   bool
	urgent    bool   // what was written must not be held
	answering bool   // it was written while receiving
	heldOn    *trust // why it is held, or nil
	frames    int    // that were held, up to now or to the last send
	pushedAt  sys.Time
	pushedIn  uint64 // the round of the last send that the application asked for
}

func (l *Link) markWritten() {
	if !l.written {
		l.written = true
		l.e.written = append(l.e.written, l)
	}
}

// markUrgent has the pipe pushed at the next Flush.
func (l *Link) markUrgent() {
	l.urgent = true
	l.markWritten()
}

// Waiting reports whether Flush or Release has anything to do, so that the carrier
// need not read the clock otherwise.
func (e *Endpoint) Waiting() bool { return len(e.written)+len(e.held) > 0 }

// Polled is called at each poll. If it reports true, the carrier calls Release.
// The progress thread's polls end no burst, since the application may be in the
// middle of one.
func (e *Endpoint) Polled() (release bool) {
	if e.unattended = e.host.Poller.Unattended; e.unattended {
		return false
	}
	e.round++
	return e.Waiting()
}

// Flush is nal.Transport's.
func (e *Endpoint) Flush(now sys.Time) {
	e.SetTime(now)
	e.releaseOverdue()
	e.drain(true)
}

// Release sends everything that is waiting.
func (e *Endpoint) Release(now sys.Time) {
	e.SetTime(now)
	e.releaseHeld()
	e.drain(false)
}

func (e *Endpoint) releaseOverdue() {
	if len(e.held) > 0 && e.now-e.firstHeld >= maxHold {
		e.releaseHeld()
	}
}

func (e *Endpoint) releaseHeld() {
	for i, l := range e.held {
		if e.held[i] = nil; l.heldOn != nil {
			l.push()
		}
	}
	e.held = e.held[:0]
}

func (e *Endpoint) drain(mayHold bool) {
	for i := 0; i < len(e.written); i++ { // a push makes room, which may lengthen the list
		l := e.written[i]
		e.written[i], l.written = nil, false
		answering := l.answering
		if l.answering = false; mayHold && l.hold(answering) {
			continue
		}
		if mayHold && !answering && !l.urgent {
			l.pushedIn = e.round
		}
		l.push()
	}
	e.written = e.written[:0]
}

// hold reports whether what has just been written is to wait, and sees to it.
func (l *Link) hold(answering bool) bool {
	e := l.e
	if !l.mayWait() {
		return false
	}
	reason := &e.bursts
	if answering {
		reason = &e.answers
	}
	switch {
	case answering && e.unattended, !answering && !l.inBurst():
		return false
	case l.heldOn != nil:
	case !reason.willing():
		return false
	default:
		if len(e.held) == 0 {
			e.firstHeld = e.now
			if e.armed > e.now+maxHold {
				e.host.Poller.Stir()
			}
		}
		l.heldOn, l.frames, e.held = reason, 0, append(e.held, l)
	}
	e.latestHeld = e.now
	l.frames++
	reason.gain()
	return true
}

func (l *Link) inBurst() bool {
	if l.heldOn == &l.e.bursts {
		return true
	}
	since := l.e.now - l.pushedAt
	return l.pushedIn == l.e.round && (since <= burstGap || l.heldOn != nil) ||
		l.heldOn == nil && l.frames >= streamFrames && since <= maxHold
}

// Extend is a Flush that needs no clock, for the middle of a burst. If it reports
// false, it has done nothing.
func (e *Endpoint) Extend() bool {
	if len(e.written) != 1 {
		return false
	}
	l := e.written[0]
	if l.heldOn != &e.bursts || l.frames%clockEvery == 0 || l.answering || !l.mayWait() {
		return false
	}
	l.frames++
	e.bursts.gain()
	l.written, e.written = false, e.written[:0]
	return true
}

func (l *Link) mayWait() bool { return !l.urgent && l.attached() && l.unsent() < holdBytes }

func (l *Link) push() {
	if l.heldOn == nil {
		l.frames = 0
	} else if l.e.now-l.e.latestHeld > lateAfter {
		l.heldOn.late()
	}
	l.heldOn, l.urgent, l.pushedAt = nil, false, l.e.now
	if l.attached() {
		l.conn.Writable()
	}
}
