package shm

import (
	"errors"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"portals/nal"
	"portals/nal/sys"
)

var errGone = errors.New("it has exited or closed its interface")

// conn is a connection to one local process: a socket, for the greeting, the
// doorbell and news of its death, and a segment. Either end may initiate over it.
type conn struct {
	t       *Transport
	session *nal.Session // nil until the peer has said who it is

	mine, peer *side
	written    uint32 // frames
	peerRead   uint32 // the latest look at peer.read
	read       uint32 // frames
	batchEnd   uint32 // where the current poll stops reading
	reported   uint32 // the value of mine.read
	unreported uint32 // pool bytes read since then
	nudged     uint32 // written, as of the last nudge

	greeted bool // the peer has been sent our pool, so we may write
	dirty   bool // in t.dirty: written since the last flush
	active  bool // in t.active
	blocked bool // a write found no room
	busy    bool // the last poll found a frame
	worked  bool // since the last review of t.active
	broken  bool // the session has failed; only the socket is still watched
	gone    bool // the peer will never touch our memory again

	header   nal.Header // of the frame being received
	lease    lease
	distance distance
	peerPool []byte

	copier

	fd        int
	connected bool
	segmentFD int      // until it has been sent
	putOffAt  sys.Time // when the kernel first refused the greeting, or zero; Never once that is logged
	mapping   []byte
	alarmName *unix.SockaddrUnix
}

// attach makes c side number n of the segment in mapping.
func (c *conn) attach(mapping []byte, n int, peer nal.Addr) {
	segment := segmentAt(mapping)
	c.mapping, c.mine, c.peer = mapping, &segment[n], &segment[1-n]
	c.session = nal.NewSession(c.t.host, peer, c, limits)
	c.session.UID = c.t.host.UID
	c.t.byPeer[peer] = c
	c.t.activate(c)
}

// poll does a bounded amount of work, and reports whether there was any.
func (c *conn) poll() (worked bool) {
	if _, worked = c.next(); worked {
		// A frame that ends a lull is usually alone, and a look at the next slot may miss the cache.
		most := uint32(1)
		if c.busy {
			most = receiveBatch
		}
		if err := c.receive(most); err != nil {
			c.fail(err)
			return true
		}
	} else if c.read != c.reported {
		c.report()
	}
	c.busy = worked
	if c.blocked && (c.peer.read.Load() != c.peerRead || c.starved()) {
		worked = c.resume() || worked
	}
	if len(c.copies) > 0 {
		worked = c.copy() || worked
	}
	if spell := &c.chooser; worked && spell.bytes > 0 {
		if spell.waited = spell.waited || c.peerPresent(); !c.session.Serving() {
			c.gauge()
			spell.finish(sys.Now(), c.distance.suggests)
		}
	}
	c.worked = c.worked || worked
	return worked
}

// peerPresent reports whether a thread of the peer is waiting in the library.
func (c *conn) peerPresent() bool {
	return c.peerPool != nil && atomic.LoadUint32(presenceIn(c.peerPool)) != 0
}

// starved reports whether c may be waiting for blocks that other peers hold.
func (c *conn) starved() bool { return c.greeted && c.written == c.peerRead }

func (c *conn) resume() (wrote bool) {
	before := c.written
	c.blocked, c.peerRead = false, c.peer.read.Load()
	c.session.Resume()
	return c.written != before
}

// arm asks for the doorbell, and reports false if there is work already.
func (c *conn) arm() (idle bool) {
	if !c.sound() {
		c.t.nextAudit = 0
		return false
	}
	if c.read != c.reported {
		c.report()
	}
	reasons := uint32(wakeForFrames)
	if c.blocked || len(c.copies) > 0 {
		reasons |= wakeForRoom
	}
	c.mine.wake.Store(reasons)
	_, arrived := c.next()
	return !arrived && (!c.blocked || c.peer.read.Load() == c.peerRead) && !c.canCopy()
}

// ring rings the peer's doorbell if it asked for that. A full fence has followed
// whatever the peer is to see.
func (c *conn) ring(reason uint32) {
	if c.peer.wake.Load()&reason != 0 && c.peer.wake.Swap(0) != 0 {
		c.nudged = c.written // the doorbell rouses it too
		// If this fails, the peer has rings left to read, or its death is about to be seen.
		_ = unix.Sendto(c.fd, doorbell, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL, nil)
	}
}

var doorbell = []byte{0}

// ready handles the socket.
func (c *conn) ready(uint32) {
	switch err := c.listen(); {
	case errors.Is(err, errGone):
		c.bury()
	case err != nil:
		c.fail(err)
	case c.session != nil && !c.broken:
		c.t.activate(c)
	}
}

// fail ends the session while the peer may still be running. What it can reach is
// freed only when it closes the socket in turn, or dies.
func (c *conn) fail(cause error) {
	if c.session == nil {
		c.t.refuse(cause)
		c.close()
		return
	}
	if !c.broken {
		c.broken = true
		c.t.forget(c)
		_ = unix.Shutdown(c.fd, unix.SHUT_WR) // it may have gone already
	}
	c.session.Fail(cause) // if it cannot finish, bury will
}

// bury ends a connection whose peer has finished with it, after delivering what it left.
func (c *conn) bury() {
	c.gone = true
	if c.session != nil {
		// One ring is all that it can have left.
		for end := c.read + ringSlots; !c.broken && int32(end-c.read) > 0; {
			if _, arrived := c.next(); !arrived {
				break
			}
			if err := c.receive(receiveBatch); err != nil {
				c.fail(err)
			}
		}
		c.fail(errGone)
	}
	c.close()
}

func (c *conn) close() {
	t := c.t
	t.forget(c)
	delete(t.conns, c)
	for _, b := range c.lease.blocks {
		t.pool.free = append(t.pool.free, b.offset)
	}
	for _, fd := range []int{c.fd, c.pidfd, c.segmentFD} {
		t.host.Poller.Remove(fd)
		sys.Close(fd)
	}
	sys.Unmap(c.mapping)
	sys.Unmap(c.peerPool)
}
