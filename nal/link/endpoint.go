// Package link is the protocol that every network NAL speaks. It does no I/O and
// has no clock: a carrier hands it bytes and the time, and takes bytes from it.
//
// A Link is the state that two processes share, and the nal.Channel of their
// session. In each direction it is one stream of frames, numbered by byte and kept
// until acknowledged. A Conn is one attempt to carry the two streams: it proves
// the key, agrees where each stream resumes, and may break at any time, after
// which the link dials another. A carrier supplies a Pipe for each Conn: anything
// that moves bytes in order, cut anywhere, be it a socket, a queue pair or a
// tunnel through a gateway. A Flow makes a Pipe out of datagrams.
//
// docs/wire-format.md describes the bytes.
package link

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"portals/nal"
	"portals/nal/sys"
)

const (
	// Eager is the longest payload that travels with its request.
	Eager = 32 << 10
	// Lone takes its place for a put on an idle link. That halves the time of
	// `portals-perf pingpong:64K`, but would add a quarter to that of a stream.
	Lone = maxCopied
	// DefaultCredit is how many bytes a peer may send beyond those acknowledged.
	DefaultCredit = 4 << 20
	// DefaultReceiveCap bounds what an endpoint holds of frames and datagrams that
	// it cannot deliver yet. Whatever would exceed it is dropped, and sent again.
	DefaultReceiveCap = 64 << 20

	// maxUnproven bounds the accepted connections that have yet to prove the key.
	// Each link allows one more, so that a large job gets in within a few round trips.
	maxUnproven = 128
)

// Config is what a carrier tells its Endpoint.
type Config struct {
	// Name is the NAL's.
	Name string
	// Dial starts a connection to c.Peer, and returns its pipe. It calls nothing
	// else on c. Its error is treated as Conn.Break treats one.
	Dial func(c *Conn) (Pipe, error)
	// Key returns the shared key. It is not called until a key is needed.
	Key func() ([]byte, error)
	// Random fills b with bytes that nobody can predict.
	Random func(b []byte)
	// Now reads the clock, which a link does only to end a quiet spell.
	Now func() sys.Time
	// Channel, if set, wraps each link for its session, to add nal.Direct.
	Channel func(l *Link) nal.Channel
	// Lossy says that the pipes are Flows, which can lose a put when asked to.
	Lossy bool
	// These, if not zero, replace DefaultCredit, DefaultReceiveCap and maxUnproven.
	Credit     uint32
	ReceiveCap int
	Unproven   int
}

// Endpoint is one NAL's end of all its links.
type Endpoint struct {
	host   *nal.Host
	config Config

	now    sys.Time // the latest time seen, which may be long past
	parted partings

	links    map[nal.Addr]*Link
	unproven []*Conn // accepted, oldest first
	serial   uint64  // counts accepts and first attachments, to order them

	agenda  agenda
	ticking []*Link  // taken off it by Tick
	rest    timer    // until the idle flows are probed
	ownDue  sys.Time // of rest, and the unproven connections' timers
	due     sys.Time // of all

	blocks   blockPool
	holding  int // bytes counted against ReceiveCap
	warnings sys.Throttle
	loose    nal.Header
	batch
}

// NewEndpoint returns an endpoint for h.Addr, which the carrier already holds.
func NewEndpoint(h *nal.Host, config Config, now sys.Time) *Endpoint {
	config.Credit = cmp.Or(config.Credit, DefaultCredit)
	config.ReceiveCap = cmp.Or(config.ReceiveCap, DefaultReceiveCap)
	config.Unproven = cmp.Or(config.Unproven, maxUnproven)
	e := &Endpoint{host: h, config: config, links: make(map[nal.Addr]*Link), ownDue: sys.Never, due: sys.Never, now: now}
	for i := range e.parted {
		e.parted[i] = now
	}
	e.round = 1
	return e
}

// SetTime tells the time. A carrier calls it between reading bytes and handing them over.
func (e *Endpoint) SetTime(now sys.Time) { e.now = max(e.now, now) }

// newStamp returns a random number that is not zero.
func (e *Endpoint) newStamp() uint64 {
	var b [8]byte
	e.config.Random(b[:])
	return le.Uint64(b[:]) | 1
}

// Connect is nal.Transport's.
func (e *Endpoint) Connect(to nal.Addr) (*nal.Session, error) {
	if l := e.links[to]; l != nil {
		return l.session, nil
	}
	if _, ok := to.Port(); !ok {
		return nil, fmt.Errorf("%w: no process can have pid %d", nal.ErrUnreachable, to.PID())
	}
	// The first dial waits for Tick, so that its failure finds the messages queued.
	l := e.newLink(to)
	l.redialIn(0)
	return l.session, nil
}

// Accept starts the set-up of a connection that a peer has made.
func (e *Endpoint) Accept(p Pipe) *Conn {
	if len(e.unproven) >= e.config.Unproven+len(e.links) {
		e.makeWay()
	}
	e.serial++
	c := &Conn{e: e, pipe: p, serial: e.serial}
	e.unproven = append(e.unproven, c)
	e.start(&c.patience)
	return c
}

// makeWay closes an unproven connection. The older half are spared for a strike, or a
// crowd of real peers would push each other out for ever. The rest take turns, so
// that strangers cannot keep a peer out by sitting still.
func (e *Endpoint) makeWay() {
	victim, timeout := e.unproven[0], e.host.Settings.Timeout
	if victim.patience == starting || sys.Time(victim.patience)-e.now > timeout-timeout/strikes {
		victim = e.unproven[len(e.unproven)/2]
	}
	victim.close(false)
}

// Shed closes the oldest connection that has not proven the key, and reports
// whether there was one. A real peer dials again.
func (e *Endpoint) Shed() bool {
	if len(e.unproven) == 0 {
		return false
	}
	e.unproven[0].close(false)
	return true
}

// Abandon fails the link to a peer, if there is one, without waiting for PTL_TIMEOUT.
func (e *Endpoint) Abandon(peer nal.Addr, cause error) {
	if l := e.links[peer]; l != nil {
		l.fail(cause)
	}
}

// Unsent is nal.Transport's. A frame is safe only once it is acknowledged.
func (e *Endpoint) Unsent() bool {
	return slices.ContainsFunc(e.agenda, func(l *Link) bool { return l.failure == nil && l.promised > l.log.start })
}

var errClosed = errors.New("the interface was closed")

// Close says goodbye to every peer, and closes every pipe.
func (e *Endpoint) Close() {
	for e.Shed() {
	}
	for _, l := range e.links {
		l.failure = errClosed
		if l.attached() {
			l.writeBare(flagBye)
			l.conn.pipe.Push()
		}
		if l.conn != nil {
			l.conn.close(true)
		}
		delete(e.host.Sessions, l.session)
	}
	clear(e.links)
	e.agenda.takeDue(nil, sys.Never-1)
	e.batch = batch{}
}

// hold counts n more bytes against the cap on receive-side memory, if they
// fit and leave spare bytes.
func (e *Endpoint) hold(n, spare int) bool {
	if e.holding+n+spare > e.config.ReceiveCap {
		e.host.Stats[nal.DropReceiveCap]++
		return false
	}
	e.holding += n
	return true
}
