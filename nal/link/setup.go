package link

import (
	"errors"
	"fmt"

	"portals/nal"
)

// maxNoise is how many garbled greetings in a row show that something else listens
// at the peer's port.
const maxNoise = 3

// The reasons for which a link is refused or ended at set-up.
var (
	ErrVersion = errors.New("the two processes use different versions of the wire protocol")

	errNoise     = fmt.Errorf("%w: what answers at that port is not a Portals process", nal.ErrUnreachable)
	errExhausted = errors.New("the peer has run out of file descriptors; raise its limit with ulimit -n")
	errKeyless   = errors.New("the peer cannot read its key; its log says why")
	errYield     = errors.New("both ends dialled at once")
)

func (c *Conn) say(message any) {
	if c.state != closed {
		c.out = append(c.out, pack(message)...)
		c.pipe.Push()
	}
}

func (c *Conn) greet() {
	own := roleAcceptor
	if c.dialer {
		own = roleDialer
	}
	c.e.config.Random(c.nonces[own][:])
	c.say(&greeting{magic, nal.WireVersion, own, c.nonces[own]})
}

// setupSize returns the length of the set-up message that c awaits.
func (c *Conn) setupSize() int {
	if c.state == awaitingGreeting {
		return greetingSize
	}
	return helloSize
}

// receiveSetup takes up to one set-up message from b, and returns the rest.
func (c *Conn) receiveSetup(b []byte) []byte {
	n := min(len(b), c.setupSize()-len(c.in))
	if c.in = append(c.in, b[:n]...); len(c.in) < c.setupSize() {
		return nil
	}
	message := c.in
	c.in = nil
	var g greeting
	var h hello
	switch {
	case c.state == awaitingGreeting && (!unpack(message, &g) || g.Magic != magic || (g.Role == roleDialer) == c.dialer):
		c.noise()
	case c.state == awaitingGreeting && c.dialer:
		c.greeted(&g)
	case c.state == awaitingGreeting:
		c.greetBack(&g)
	case !unpack(message, &h) || h.Echo != c.echo(!c.dialer): // a stray hello says nothing of the key
		c.Break(errDamaged)
	case c.dialer:
		c.answered(&h)
	default:
		c.answer(&h)
	}
	return b[n:]
}

func (c *Conn) noise() {
	if !c.dialer {
		c.e.host.Stats[nal.PeersRefused]++
		c.close(false)
	} else if c.link.noise++; c.link.noise < maxNoise {
		c.Break(errNoise)
	} else {
		c.Break(&Refusal{Cause: errNoise})
	}
}

func versionError(theirs uint16) error {
	return fmt.Errorf("%w: %d here, %d there", ErrVersion, nal.WireVersion, theirs)
}

// greetBack acts on the dialer's greeting.
func (c *Conn) greetBack(g *greeting) {
	if g.Version != nal.WireVersion {
		c.greet()
		c.refuse(0, versionError(g.Version))
		return
	}
	var err error
	if c.key, err = c.e.config.Key(); err != nil {
		c.say(&greeting{Magic: magic, Version: nal.WireVersion, Role: roleKeyless})
		c.refuse(0, err)
		return
	}
	c.nonces[roleDialer], c.state = g.Nonce, awaitingHello
	c.greet()
}

// refuse closes an accepted connection that has been told why.
func (c *Conn) refuse(claimed nal.Addr, cause error) {
	e := c.e
	e.host.Stats[nal.PeersRefused]++
	if e.warnings.Allows(e.now) {
		e.host.Log.Warn("refusing a connection", "nal", e.config.Name, "claims", claimed, "reason", cause)
	}
	c.close(true)
}

// greeted acts on the acceptor's greeting. The dialer proves the key first, so
// that a stranger who connects learns nothing to test guesses against.
func (c *Conn) greeted(g *greeting) {
	l := c.link
	switch {
	case g.Version != nal.WireVersion:
		c.Break(&Refusal{versionError(g.Version), true})
	case g.Role == roleKeyless:
		c.Break(&Refusal{errKeyless, true})
	case g.Role != roleAcceptor:
		c.Break(&Refusal{Cause: errExhausted})
	default:
		c.nonces[roleAcceptor], c.state, l.noise = g.Nonce, awaitingHello, 0
		// Odd ballots are the lower address's, so the two ends never tie.
		l.ballot = l.ballot&^1 + 2
		if c.e.host.Addr < l.peer {
			l.ballot++
		}
		c.sayHello(l.peer, l, welcome)
	}
}

// sayHello describes l, which may be nil.
func (c *Conn) sayHello(to nal.Addr, l *Link, v verdict) {
	e := c.e
	h := hello{
		Echo: c.echo(c.dialer), From: e.host.Addr, To: to, Absence: int64(e.absence(to)),
		Timeout: int64(e.host.Settings.Timeout), UID: e.host.UID, Credit: e.config.Credit, Summed: e.host.Settings.Checksum, Verdict: v,
	}
	if l != nil {
		h.Stamp, h.PeerStamp, h.Ballot, h.Received = l.stamp, l.peerStamp, l.ballot, l.received
	}
	h.Proof, c.renewedAt = c.proof(&h, c.dialer), e.now
	c.say(&h)
}

// answer acts on the dialer's hello.
func (c *Conn) answer(h *hello) {
	e := c.e
	if !c.proves(h) {
		c.say(&hello{Echo: c.echo(false), Verdict: wrongKey})
		c.refuse(h.From, nal.ErrWrongKey)
		return
	}
	l := e.links[h.From]
	v := c.judge(h, l)
	if v != welcome {
		c.sayHello(h.From, l, v)
		c.close(true)
		return
	}
	if l != nil && l.peerStamp != 0 && l.peerStamp != h.Stamp && !l.peerRestarted(h) {
		l = e.links[h.From]
	}
	if l == nil {
		l = e.newLink(h.From)
	}
	if !l.canResume(h.Received) {
		c.close(false)
		l.fail(errResume)
		return
	}
	if l.conn != nil {
		l.conn.close(false)
	}
	l.ballot = h.Ballot
	c.delist()
	l.attach(c, h)
	c.sayHello(h.From, l, welcome)
}

var errResume = fmt.Errorf("%w: it would resume at an impossible place", nal.ErrProtocol)

// judge decides whether c is to carry the link that h describes. l is this end's
// link to the same address, or nil.
func (c *Conn) judge(h *hello, l *Link) verdict {
	switch {
	case h.To != c.e.host.Addr || h.Stamp == 0:
		return wrongAddress
	case h.PeerStamp != 0 && (l == nil || l.stamp != h.PeerStamp || l.peerStamp != 0 && l.peerStamp != h.Stamp):
		return stale
	case l == nil:
		return welcome
	case l.peerStamp != 0 && l.peerStamp != h.Stamp:
		// The last words of a process that has died must not unseat its successor.
		if c.serial < l.serial {
			return yield
		}
		return welcome
	case h.Ballot <= l.ballot:
		return yield
	}
	return welcome
}

// answered acts on the acceptor's hello.
func (c *Conn) answered(h *hello) {
	l := c.link
	switch {
	case h.Verdict == wrongKey || !c.proves(h):
		l.fail(nal.ErrWrongKey)
	case h.Verdict == wrongAddress || h.From != l.peer:
		l.fail(fmt.Errorf("%w: the process at that port is %v", nal.ErrUnreachable, h.From))
	case h.Verdict == yield:
		l.ballot = max(l.ballot, h.Ballot)
		c.Break(errYield)
	case h.Verdict != welcome || h.Stamp == 0 || l.peerStamp != 0 && l.peerStamp != h.Stamp:
		if l.peerRestarted(h) {
			l.redialIn(0)
		}
	case !l.canResume(h.Received):
		l.fail(errResume)
	default:
		l.attach(c, h)
	}
}
