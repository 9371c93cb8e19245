package link

import (
	"slices"

	"portals/nal"
	"portals/nal/mem"
	"portals/nal/sys"
)

// Pipe moves one connection's bytes, in order, until it breaks.
type Pipe interface {
	// Push sends what Conn.Gather offers, as far as there is room, and tells
	// Conn.Advance. When there is room again, the pipe calls Conn.Writable.
	Push()
	// Close ends the pipe. If orderly, what it has taken should still arrive;
	// otherwise, as little of it as possible. The Conn is dead from then on, and
	// ignores every call.
	Close(orderly bool)
}

// Paired is a reliable Pipe with a Wire beside it, for unreliable puts.
type Paired interface {
	// Attached says that the peer has proven the key, before any frame is pushed. The
	// Wire of the Mux that it returns now reaches the peer's address and port.
	Attached() *Mux
}

// Refusal is a reason for not connecting that trying again at once will not cure.
// It ends a link that has never been up; any other keeps trying until PTL_TIMEOUT,
// unless the refusal is Final.
type Refusal struct {
	Cause error
	Final bool
}

func (r *Refusal) Error() string { return r.Cause.Error() }

type connState uint8

const (
	awaitingGreeting connState = iota
	awaitingHello
	attached
	closed
)

// Conn is one connection, from its first byte on.
type Conn struct {
	e      *Endpoint
	link   *Link // nil at the accepting end until it is attached
	pipe   Pipe
	flow   *Flow // the pipe, if it is one
	loose  *Flow // for unreliable puts: flow, or one beside a Paired pipe, or nil
	dialer bool
	state  connState
	sent   uint64 // how much of the link's stream the pipe has taken

	renewedAt sys.Time // when its lease began

	// For set-up.
	serial   uint64 // the endpoint's when it was accepted
	patience timer
	key      []byte
	nonces   [2][nonceSize]byte // the dialer's and the acceptor's
	in, out  []byte             // of set-up messages: partly arrived, and unsent
}

// Peer returns the address that is being dialled, or has been proven; else zero.
func (c *Conn) Peer() nal.Addr {
	if c.link == nil {
		return 0
	}
	return c.link.peer
}

// Proven reports whether the connection is up, and the peer has shown the key.
func (c *Conn) Proven() bool { return c.state == attached }

// Gather appends the bytes that are waiting to list, within its capacity, which is
// not zero: any set-up message, and up to most bytes of frames. They stay put until
// the next call to anything but Advance. Some may be the user's: if they cannot be
// read, the carrier calls Fault.
func (c *Conn) Gather(list []mem.Segment, most uint64) []mem.Segment {
	if len(c.out) > 0 {
		list = mem.Of(c.out).AppendSegments(list)
	}
	if c.state == attached {
		list = c.link.log.gather(list, c.sent, most)
	}
	return list
}

// Advance says that the pipe has taken the first n bytes that Gather offered.
func (c *Conn) Advance(n int) {
	setup := min(n, len(c.out))
	c.out = c.out[setup:]
	c.sent += uint64(n - setup)
}

// Writable says that the pipe has room again.
func (c *Conn) Writable() {
	if c.state == attached {
		c.link.owedSince = min(c.link.owedSince, c.e.now)
	}
	if c.state != closed {
		c.pipe.Push()
	}
	if c.state == attached {
		c.link.proceed()
	}
}

// Receive takes the next bytes from the pipe, and does not keep b.
func (c *Conn) Receive(b []byte) {
	for len(b) > 0 && c.state < attached {
		b = c.receiveSetup(b)
	}
	if len(b) > 0 && c.state == attached {
		c.link.heard = true
		c.receive(b)
		c.settle()
	}
}

// Break says that the pipe is of no more use. Unless cause is a *Refusal, the link
// dials again.
func (c *Conn) Break(cause error) {
	if c.state == closed {
		return
	}
	c.close(false)
	if c.link != nil && c.link.failure == nil {
		c.link.broken(cause)
	}
}

// Fault says that some of what Gather offered cannot be read. It ends the connection.
func (c *Conn) Fault() {
	if c.state == attached {
		c.link.Recall()
		c.Break(errFault)
	}
}

func (c *Conn) close(orderly bool) {
	if c.state == closed {
		return
	}
	c.state, c.out = closed, nil
	if c.link == nil {
		c.delist()
	} else {
		c.link.conn = nil
		c.link.dropPartial()
	}
	if c.flow == nil && c.loose != nil {
		c.loose.Close(true)
	}
	c.pipe.Close(orderly)
}

// delist takes c off the list of unproven connections.
func (c *Conn) delist() {
	c.e.unproven = slices.DeleteFunc(c.e.unproven, func(d *Conn) bool { return d == c })
}
