package link

import (
	"time"

	"portals/nal/sys"
)

// A system call costs as much as dozens of short frames, so two kinds of frame wait
// for company: those that closely follow another with no poll in between, and
// answers, which the application's own reply is likely to follow.
const (
	holdBytes = 64 << 10               // this much leaves at once
	burstGap  = 50 * time.Microsecond  // a frame this soon after a send is part of a burst
	maxHold   = 100 * time.Microsecond // while the application keeps calling

	// If it stops calling, what is held waits a millisecond or two for the progress
	// thread. After this many frames sent at once, that has cost little each.
	maxPenalty = 8192
)

// trust learns whether holding one kind of frame back pays.
type trust struct{ penalty, skip int }

// willing is asked at each chance to hold.
func (t *trust) willing() bool {
	if t.skip > 0 {
		t.skip--
		return false
	}
	return true
}

// learn is told whether the application was still calling when held frames left.
func (t *trust) learn(timely bool) {
	if timely {
		t.penalty -= (t.penalty + 15) / 16
	} else {
		t.penalty = min(4*t.penalty+4, maxPenalty)
		t.skip = t.penalty
	}
}

// batch is an endpoint's state for sharing system calls.
type batch struct {
	written   []*Link // since the last Flush
	held      []*Link
	heldAt    sys.Time // when the first of those was held
	flushedAt sys.Time
	round     uint64 // counts polls

	bursts, answers trust
}

type linkBatch struct {
	written   bool
	urgent    bool   // what was written must not be held
	answering bool   // it was written while receiving
	heldOn    *trust // why it is held, or nil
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

// Polled ends the current burst. The carrier calls it at each poll, followed by
// Release if anything is Waiting.
func (e *Endpoint) Polled() { e.round++ }

// Flush is nal.Transport's.
func (e *Endpoint) Flush(now sys.Time) {
	e.SetTime(now)
	if len(e.held) > 0 && now-e.heldAt > maxHold {
		e.releaseHeld()
	}
	e.drain(true)
	e.flushedAt = now
}

// Release sends everything that is waiting.
func (e *Endpoint) Release(now sys.Time) {
	e.SetTime(now)
	e.releaseHeld()
	e.drain(false)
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
	if l.urgent || !l.attached() || l.unsent() >= holdBytes {
		return false
	}
	reason := &e.answers
	if !answering {
		reason = &e.bursts
		if l.pushedIn != e.round || l.heldOn == nil && e.now-l.pushedAt > burstGap {
			return false
		}
	}
	if l.heldOn != nil {
		return true
	}
	if !reason.willing() {
		return false
	}
	if len(e.held) == 0 {
		e.heldAt = e.now
		e.host.Poller.Stir()
	}
	l.heldOn, e.held = reason, append(e.held, l)
	return true
}

func (l *Link) push() {
	if l.heldOn != nil {
		l.heldOn.learn(l.e.now-l.e.flushedAt <= maxHold)
	}
	l.heldOn, l.urgent, l.pushedAt = nil, false, l.e.now
	if l.attached() {
		l.conn.Writable()
	}
}
