package link

import (
	"errors"

	"portals/nal"
	"portals/nal/sys"
)

// A sender that hears nothing for its PTL_TIMEOUT fails its operations, but cannot
// recall those that wait in a stopped process's socket, or in a gateway. So a
// connection's requests are trusted only on a lease, which arriving bytes renew for
// half of the sender's timeout. A sender that has had nothing to say announces for how
// long before it goes on, which extends the lease by that much.
//
// A request that comes later than that costs the connection. If its sender is still
// waiting, the next connection brings it again; if not, the hello finds the link gone.

var errLate = errors.New("a request was held up for so long that its sender may have failed it")

// renew follows the arrival of bytes.
func (c *Conn) renew() {
	if !c.lapsed() {
		c.renewedAt = c.e.now
	}
}

func (c *Conn) lapsed() bool { return c.e.now-c.renewedAt > c.link.lease }

// refusesLate breaks the connection if acting on h could make an operation take
// effect that has been reported as failed.
func (c *Conn) refusesLate(h *nal.Header) bool {
	if !c.lapsed() || !h.Kind.IsRequest() && h.Kind != nal.KindPutData {
		return false
	}
	c.Break(errLate)
	return true
}

// announcement returns the header of a bare frame, and ends any quiet spell.
func (l *Link) announcement() nal.Header {
	if l.quietSince == 0 {
		return nal.Header{}
	}
	quiet := l.e.config.Now() - l.quietSince
	l.quietSince = 0
	return nal.Header{Length: uint64(quiet), Offset: l.ballot}
}

// extend acts on an announcement, unless that was made on an earlier connection.
func (c *Conn) extend(h *nal.Header) {
	if h.Offset == c.link.ballot {
		c.renewedAt += sys.Time(min(h.Length, uint64(c.e.now-c.renewedAt)))
	}
}
