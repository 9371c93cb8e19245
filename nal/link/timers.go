package link

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"portals/nal"
	"portals/nal/sys"
)

const (
	// ackDelay is how long an acknowledgement waits for a frame to ride on.
	ackDelay = 2 * time.Millisecond

	// Silence is counted in strikes, this many to PTL_TIMEOUT. However long this
	// process is itself stopped, that is one strike.
	strikes = 8
	// From this strike on, a new connection is tried in place of a silent one, whose
	// own resending may have backed off beyond the timeout. One that has been
	// greeted gets two strikes to come up.
	redialStrike = 3

	// Nothing tells a flow that its peer has died, so idle ones are probed once in this
	// many PTL_TIMEOUTs.
	restTimeouts = 4

	// The pause before dialling doubles while connections come to nothing.
	minBackoff = time.Millisecond
	maxBackoff = 250 * time.Millisecond
)

var errGone = errors.New("the peer fell silent with no operation pending")

// timer is a deadline, or off, or starting: the fast paths do not know the time,
// so they leave it to the next Tick to set the deadline.
type timer sys.Time

const (
	off      timer = 0
	starting timer = -1
)

func (e *Endpoint) start(t *timer) {
	*t = starting
	e.hasten()
}

// hasten makes the next Tick look at every timer.
func (e *Endpoint) hasten() { e.wake(0) }

// wake asks for a Tick by the given time.
func (e *Endpoint) wake(at sys.Time) {
	if at < e.due {
		e.due = at
		e.host.Poller.Stir()
	}
}

// expired reports whether t has run for d, and then turns it off.
func (e *Endpoint) expired(t *timer, d sys.Time) bool {
	if *t == off {
		return false
	}
	if *t == starting {
		*t = timer(e.now + d)
	}
	if sys.Time(*t) <= e.now {
		*t = off
		return true
	}
	e.due = min(e.due, sys.Time(*t))
	return false
}

type linkTimers struct {
	watched bool
	ack     timer
	redial  timer
	strike  timer

	heard    bool   // since the last strike
	wasIdle  bool   // no operation was pending at the last strike
	silent   int    // strikes in a row
	reached  uint64 // how far the peer's stream had come at the last one
	barren   bool   // no frame has arrived since the last attachment or break
	noise    int
	backoff  sys.Time
	progress uint64 // of the session's frames, both ways, at the last break
	trouble  error  // why the last connection was lost, until there is another
}

func (l *Link) watch() {
	if !l.watched {
		l.watched = true
		l.e.watched = append(l.e.watched, l)
	}
}

// listen makes sure that the peer's silence is noticed.
func (l *Link) listen() {
	if l.strike == off {
		l.e.start(&l.strike)
		l.watch()
	}
}

// Arm is nal.Transport's.
func (e *Endpoint) Arm() sys.Time {
	if len(e.written) > 0 {
		return 0
	}
	if e.armed = max(e.due, 1); len(e.held) > 0 {
		e.armed = min(e.armed, e.firstHeld+maxHold)
	}
	return e.armed
}

// Tick is nal.Transport's.
func (e *Endpoint) Tick(now sys.Time) {
	e.SetTime(now)
	if e.releaseOverdue(); now < e.due {
		return
	}
	e.due = sys.Never
	for i := len(e.unproven) - 1; i >= 0; i-- {
		if c := e.unproven[i]; e.expired(&c.patience, e.host.Settings.Timeout) {
			c.close(false)
		}
	}
	if e.expired(&e.rest, restTimeouts*e.host.Settings.Timeout) {
		e.probeIdleFlows()
	}
	for i := 0; i < len(e.watched); i++ { // the list may grow meanwhile
		l := e.watched[i]
		l.watched = l.tick()
		if !l.watched {
			e.watched[i] = nil
		}
	}
	e.watched = slices.DeleteFunc(e.watched, func(l *Link) bool { return l == nil })
	e.Flush(now)
}

func (e *Endpoint) probeIdleFlows() {
	for _, l := range e.links {
		if l.strike == off && l.attached() && l.conn.flow != nil {
			l.acknowledge(flagAsk)
			l.listen()
		}
	}
}

// tick runs the link's timers, and reports whether it needs to be called again.
func (l *Link) tick() bool {
	e := l.e
	if l.failure != nil {
		*e.parted.of(l.peer) = e.now
		if l.session.Fail(l.failure) {
			return false
		}
		e.due = min(e.due, e.now+ackDelay)
		return true
	}
	if e.expired(&l.ack, ackDelay) && l.ackOwed {
		l.ackAsked = true
		l.acknowledge(0)
	}
	if e.expired(&l.redial, l.backoff) && l.conn == nil {
		l.dial()
	}
	if l.conn != nil && l.conn.flow != nil {
		l.conn.flow.tick()
	}
	if l.failure == nil && e.expired(&l.strike, e.host.Settings.Timeout/strikes) {
		l.checkSilence()
	}
	return l.failure != nil || l.strike != off || l.ack != off
}

// checkSilence runs once a strike, for as long as the link is in use.
func (l *Link) checkSilence() {
	pending := l.unacknowledged() || l.partial.open || l.session.Expecting() || l.session.Blocked()
	waiting := pending || !l.attached() || l.conn.flow != nil && l.conn.flow.busy()
	// A frame that has lost part of its payload would be filled up by probes alone.
	reached := l.received + uint64(l.partial.got)
	if l.partial.open && reached-l.reached <= 4*headSize {
		l.heard = false
	}
	l.reached = reached
	if l.heard || !waiting || l.wasIdle && pending {
		l.silent = 0
	} else {
		l.silent++
	}
	if !waiting && l.quietSince == 0 {
		l.quietSince = l.e.now
	}
	if !l.heard && !waiting {
		l.rest()
		return
	}
	l.heard, l.wasIdle = false, !pending
	l.e.start(&l.strike)
	switch {
	case l.silent == 0:
	case l.silent >= strikes && !pending:
		l.fail(errGone)
	case l.silent >= strikes:
		cause := fmt.Errorf("%w (PTL_TIMEOUT is %v)", nal.ErrSilent, l.e.host.Settings.Timeout)
		if l.trouble != nil {
			cause = fmt.Errorf("%w; before that: %s", cause, l.trouble.Error())
		}
		l.fail(cause)
	case l.conn != nil && l.silent >= redialStrike && (l.silent%2 == 1 || l.conn.state == awaitingGreeting):
		l.conn.close(false)
		l.redialIn(0)
	default:
		l.acknowledge(flagAsk)
	}
}

// rest follows the last strike of a link that has become idle.
func (l *Link) rest() {
	l.wasIdle, l.backoff = false, 0
	l.log.isolate(true) // it keeps no block for its last acknowledgement
	if l.conn.flow != nil && l.e.rest == off {
		l.e.start(&l.e.rest)
	}
}
