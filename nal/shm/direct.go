package shm

import (
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"portals/nal"
	"portals/nal/mem"
	"portals/nal/sys"
)

const (
	// maxChunk is the most that one system call copies, and so how long other peers wait.
	maxChunk = 1 << 20
	// minSegment is the mean segment length below which pinning pages costs more
	// than copying twice.
	minSegment = 2 << 10
	// aliveFor is how long a look at the peer vouches for its pid: far less than it
	// takes to reap a process and go round all the other pids.
	aliveFor = time.Millisecond
)

// copier is the part of a connection that implements nal.Direct.
type copier struct {
	copies     []*copying // those that this process may work on, oldest first
	spare      mem.Pool[copying]
	freeClaims []uint64 // indices in mine.claims
	usedClaims uint64
	chooser    chooser

	pid        int
	pidfd      int // opened at the first long message
	denied     bool
	aliveUntil sys.Time
}

// copying is this end's view of a direct transfer.
type copying struct {
	x      *nal.Transfer
	claim  *claim
	index  uint64 // of claim
	remote mem.Region
	units  uint64
	stuck  bool // a copy failed; the initiator leaves the rest to the target, which falls back
}

func (c *conn) newCopying(x *nal.Transfer, owner *side, index uint64) *copying {
	k := c.spare.Get()
	*k = copying{x: x, claim: &owner.claims[index].claim, index: index}
	x.State = k
	return k
}

// describe encodes a claim's index and r's segments, or returns nil if those are
// too small. The last length is left out, so that one segment fits in a slot.
func (t *Transport) describe(index uint64, r mem.Region) []byte {
	le := binary.LittleEndian
	b := le.AppendUint64(t.description[:0], index)
	var count uint64
	for s := range r.Segments() {
		b = le.AppendUint64(le.AppendUint64(b, uint64(s.Base)), s.Len)
		count++
	}
	if t.description = b; count*minSegment > r.Len() {
		return nil
	}
	return b[:len(b)-8]
}

// parseDescription undoes describe, for the first length bytes of the region.
func parseDescription(b []byte, length uint64) (index uint64, r mem.Region, ok bool) {
	le := binary.LittleEndian
	count := len(b) / 16
	if len(b)%16 != 0 || count == 0 || count > nal.MaxSegments {
		return 0, r, false
	}
	index = le.Uint64(b)
	if count == 1 {
		return index, mem.At(uintptr(le.Uint64(b[8:])), length), index < nal.MaxLong
	}
	segments := make([]mem.Segment, count)
	for i := range segments {
		n := length
		if i < count-1 {
			n = min(n, le.Uint64(b[16*i+16:]))
		}
		segments[i] = mem.Segment{Base: uintptr(le.Uint64(b[16*i+8:])), Len: n}
		length -= n
	}
	r, ok = mem.Gather(segments)
	return index, r, ok && index < nal.MaxLong
}

// Offer implements nal.Direct. Whether the target may copy is for it to find out.
func (c *conn) Offer(x *nal.Transfer) []byte {
	if len(c.freeClaims) == 0 {
		c.freeClaims = append(c.freeClaims, c.usedClaims)
		c.usedClaims++
	}
	last := len(c.freeClaims) - 1
	description := c.t.describe(c.freeClaims[last], x.Region)
	if description != nil {
		c.newCopying(x, c.mine, c.freeClaims[last]).claim.word.Store(0)
		c.freeClaims = c.freeClaims[:last]
	}
	return description
}

// Accept implements nal.Direct.
func (c *conn) Accept(x *nal.Transfer, offer []byte) ([]byte, bool) {
	index, remote, ok := parseDescription(offer, x.Region.Len())
	if !ok || c.denied || x.Region.Len() <= limits.Eager {
		return nil, false
	}
	if c.t.host.Poller.Unattended { // piping would take the core from the application
		c.chooser.mixed = true
	} else if c.chooser.choose(x.Region.Len(), sys.Now) == piped {
		return nil, false
	}
	description := c.t.describe(index, x.Region)
	if description == nil {
		return nil, false
	}
	c.start(c.newCopying(x, c.peer, index), remote)
	return description, true
}

// Join implements nal.Direct.
func (c *conn) Join(x *nal.Transfer, description []byte) bool {
	k := x.State.(*copying)
	_, remote, ok := parseDescription(description, x.Region.Len())
	if !ok || k.units > 0 {
		return false
	}
	if !c.denied {
		c.start(k, remote)
	}
	return true
}

func (c *conn) start(k *copying, remote mem.Region) {
	k.remote, k.units = remote, (remote.Len()+claimUnit-1)/claimUnit
	c.copies = append(c.copies, k)
	c.t.activate(c)
}

// Revoke implements nal.Direct.
func (c *conn) Revoke(x *nal.Transfer) bool {
	if c.gone || !x.State.(*copying).claim.close().busy(c.end().other()) {
		return true
	}
	c.watch()
	c.ring(wakeForFrames) // a peer that sleeps is not copying, and its audit will say so
	return false
}

// Release implements nal.Direct.
func (c *conn) Release(x *nal.Transfer) {
	k := x.State.(*copying)
	if i := slices.Index(c.copies, k); i >= 0 {
		c.copies = slices.Delete(c.copies, i, i+1)
	}
	if x.Initiator {
		c.freeClaims = append(c.freeClaims, k.index)
	}
	*k = copying{}
	c.spare.Put(k)
}

// end returns the end from which this process takes. It is the same whoever sends,
// so a buffer that goes back and forth keeps each half in one core's cache.
func (c *conn) end() end {
	if c.t.host.Addr < c.session.Peer {
		return 0
	}
	return 1
}

// over reports whether the target can end k: nothing is left, and nothing is being copied.
func (k *copying) over(s claimState, mine end) bool {
	return !k.x.Initiator && s.left(k.units) == 0 && !s.busy(mine.other())
}

// workable reports whether this process should take units of k.
func (k *copying) workable(s claimState) bool {
	return s.left(k.units) > 0 && (!k.stuck || !k.x.Initiator)
}

func (c *conn) canCopy() bool {
	return slices.ContainsFunc(c.copies, func(k *copying) bool {
		s := k.claim.state()
		return k.workable(s) || k.over(s, c.end())
	})
}

// copy ends the transfers that are over, and copies one chunk of the oldest that is not.
func (c *conn) copy() (worked bool) {
	mine, copied := c.end(), false
	for i := 0; i < len(c.copies); {
		k := c.copies[i]
		switch s := k.claim.state(); {
		case k.over(s, mine):
			k.end(s) // which removes it
			worked = true
		case !k.workable(s):
			i++
		case copied:
			return true
		default:
			c.copyChunk(k, mine, i == len(c.copies)-1)
			copied, worked = true, true
		}
	}
	return worked
}

func (k *copying) end(s claimState) {
	switch {
	case s.closed():
		k.x.Moved(nal.Undeliverable)
	case k.stuck:
		k.x.Fallback() // which also tells a real hole from memory that only the kernel cannot pin
	default:
		k.x.Moved(nal.OK)
	}
}

// copyChunk takes part of k and copies it. The last transfer in the queue is split
// with the peer; with more behind it, each process does better with whole messages.
func (c *conn) copyChunk(k *copying, mine end, last bool) {
	most := uint64(maxChunk / claimUnit)
	if k.stuck {
		most = k.units // only so that the initiator stops
	} else if last {
		most = min(most, (k.units+1)/2)
	}
	first, n := k.claim.take(mine, k.units, most)
	if n == 0 {
		return
	}
	offset := first * claimUnit
	length := min(n*claimUnit, k.remote.Len()-offset)
	var uncopied uint64
	if k.stuck || !c.transfer(k.x.Region.Slice(offset, length), k.remote.Slice(offset, length), k.x.Sending) {
		if k.stuck = true; k.x.Initiator {
			uncopied = n
		}
	}
	k.claim.done(mine, uncopied)
	if k.x.Initiator && k.claim.state().left(k.units) == uncopied {
		c.ring(wakeForRoom)
	}
}

// transfer copies between this process and the peer, and reports whether all of it went.
func (c *conn) transfer(local, remote mem.Region, write bool) bool {
	if c.denied || !c.alive() {
		return false
	}
	t := c.t
	t.local, t.remote = local.AppendSegments(t.local[:0]), remote.AppendSegments(t.remote[:0])
	n, err := copyAcross(c.pid, t.local, t.remote, write)
	if errors.Is(err, unix.EPERM) || errors.Is(err, unix.EACCES) || errors.Is(err, unix.ENOSYS) {
		c.denied = true
		t.host.Log.Info("cross-process copies are denied; copying through shared memory",
			"peer", c.session.Peer, "reason", err)
	}
	return err == nil && n == local.Len()
}

// watch makes the peer's exit known even if some child of its holds the socket open.
func (c *conn) watch() {
	if c.pidfd >= 0 || c.pid == 0 {
		return
	}
	fd, err := sys.Own(unix.PidfdOpen(c.pid, 0))
	if err != nil {
		return // it is dead already, or the kernel is older than 5.3; the socket remains
	}
	if c.t.host.Poller.Add(fd, unix.EPOLLIN, c.exited) != nil {
		sys.Close(fd)
		return
	}
	c.pidfd = fd
}

func (c *conn) exited(uint32) {
	if c.aliveUntil = 0; !c.alive() {
		c.bury()
	}
}

// alive reports whether c.pid is still the process that connected, with the same memory.
func (c *conn) alive() bool {
	now := sys.Now()
	if c.gone || now < c.aliveUntil {
		return !c.gone
	}
	c.watch()
	// A closed socket always reports POLLHUP, and a negative descriptor is passed over.
	fds := [2]unix.PollFd{{Fd: int32(c.fd)}, {Fd: int32(c.pidfd), Events: unix.POLLIN}}
	if sys.Doze(fds[:], 0) {
		return false
	}
	c.aliveUntil = now + aliveFor
	return true
}
