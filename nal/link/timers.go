package link

import (
	"errors"
	"fmt"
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
	// greeted gets two strikes to come up. A flow never backs off so far, and is kept.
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

// expired reports whether t has run for d, and then turns it off.
func (t *timer) expired(now, d sys.Time) bool {
	if *t == starting {
		*t = timer(now + d)
	}
	if *t == off || sys.Time(*t) > now {
		return false
	}
	*t = off
	return true
}

// deadline returns when t next needs a Tick.
func (t *timer) deadline() sys.Time {
	if *t == off {
		return sys.Never
	}
	return max(sys.Time(*t), 0)
}

// start starts one of the endpoint's own timers.
func (e *Endpoint) start(t *timer) {
	*t, e.ownDue = starting, 0
	e.wake(0)
}

func (l *Link) start(t *timer) {
	*t = starting
	l.wake(0)
}

type linkTimers struct {
	appointment
	ack    timer
	redial timer
	strike timer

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

// listen makes sure that the peer's silence is noticed.
func (l *Link) listen() {
	if l.strike == off {
		l.start(&l.strike)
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
	if e.ownDue <= now {
		e.tickOwn()
	}
	e.ticking = e.agenda.takeDue(e.ticking[:0], now)
	for _, l := range e.ticking {
		l.tick()
	}
	clear(e.ticking)
	if e.due = min(e.ownDue, e.agenda.next()); e.due <= now {
		e.host.Poller.Stir()
	}
	e.Flush(now)
}

func (e *Endpoint) tickOwn() {
	timeout := e.host.Settings.Timeout
	if e.rest.expired(e.now, restTimeouts*timeout) {
		e.probeIdleFlows()
	}
	// The unproven are in order of age, so only the two ends of the list need a look.
	for i := len(e.unproven) - 1; i >= 0 && e.unproven[i].patience == starting; i-- {
		e.unproven[i].patience.expired(e.now, timeout)
	}
	for len(e.unproven) > 0 && e.unproven[0].patience.expired(e.now, timeout) {
		e.Shed()
	}
	if e.ownDue = e.rest.deadline(); len(e.unproven) > 0 {
		e.ownDue = min(e.ownDue, e.unproven[0].patience.deadline())
	}
}

func (e *Endpoint) probeIdleFlows() {
	for _, l := range e.links {
		if l.strike == off && l.attached() && l.conn.flow != nil {
			l.acknowledge(flagAsk)
			l.listen()
		}
	}
}

// tick runs the link's timers.
func (l *Link) tick() {
	e := l.e
	if l.failure != nil {
		if *e.parted.of(l.peer) = e.now; !l.session.Fail(l.failure) {
			l.wake(e.now + ackDelay)
		}
		return
	}
	if l.ack.expired(e.now, ackDelay) && l.ackOwed {
		l.ackAsked = true
		l.acknowledge(0)
	}
	if l.redial.expired(e.now, l.backoff) && l.conn == nil {
		l.dial()
	}
	if l.conn != nil && l.conn.flow != nil {
		l.conn.flow.tick()
	}
	if l.failure == nil && l.strike.expired(e.now, e.host.Settings.Timeout/strikes) {
		l.checkSilence()
	}
	if due := min(l.ack.deadline(), l.redial.deadline(), l.strike.deadline()); due != sys.Never {
		l.wake(due)
	}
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
	l.start(&l.strike)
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
	case l.conn != nil && l.conn.flow == nil && l.silent >= redialStrike && (l.silent%2 == 1 || l.conn.state == awaitingGreeting):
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
