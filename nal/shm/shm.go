// Package shm carries messages between one user's processes on one host.
//
// Processes meet through an abstract Unix socket and pass sealed memfds, so
// nothing can be left behind. Each connection has a ring of cache-line slots in
// each direction. Payloads that do not fit in a slot lie in the sender's pool,
// and long messages are copied directly between the two buffers by both
// processes at once.
package shm

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"portals/nal"
	"portals/nal/mem"
	"portals/nal/sys"
)

// Matching first would make `portals-perf pingpong:64K stream:64K` a fifth slower. Longer
// fragments gain little, and keep the reader waiting for the first.
var limits = nal.Limits{Name: "shm", Eager: blockSize, Fragment: 32 << 10}

const (
	// alwaysPolled connections are polled however idle they are. Beyond that
	// number, one that is idle for a whole reviewInterval relies on its doorbell.
	alwaysPolled   = 8
	reviewInterval = 500 * time.Microsecond

	// retryInterval paces what the kernel cannot announce: room in a peer's
	// backlog, for descriptors in flight, or in the pool.
	retryInterval = time.Millisecond

	alarmSuffix = "/alarm"
)

// Transport implements nal.Transport, nal.Local and nal.Nudger.
type Transport struct {
	host     *nal.Host
	listener int
	alarm    int
	reserve  int // a descriptor to give up, so that a peer can be refused when none are left
	pool     pool

	conns     map[*conn]struct{}
	byPeer    map[nal.Addr]*conn
	active    []*conn // polled; the others have asked for their doorbell
	dirty     []*conn
	strangers []*conn // not yet greeted

	nextReview sys.Time
	nextRetry  sys.Time
	nextAudit  sys.Time
	warnings   sys.Throttle

	discard       [1]byte
	description   []byte
	local, remote []mem.Segment
}

// Open starts listening at h.Addr.
func Open(h *nal.Host) (nal.Transport, error) {
	t := &Transport{
		host: h, listener: -1, alarm: -1, reserve: -1, pool: pool{fd: -1, sweepAt: firstSweep},
		conns: make(map[*conn]struct{}), byPeer: make(map[nal.Addr]*conn),
	}
	if err := t.open(); err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

func (t *Transport) open() (err error) {
	bind := func(kind int, suffix string) (fd int, err error) {
		if fd, err = newSocket(kind); err == nil {
			err = unix.Bind(fd, socketName(t.host.Addr, suffix))
		}
		return fd, err
	}
	if t.listener, err = bind(unix.SOCK_SEQPACKET, ""); err != nil {
		return err
	}
	if t.alarm, err = bind(unix.SOCK_DGRAM, alarmSuffix); err != nil {
		return err
	}
	if t.reserve, err = newSocket(unix.SOCK_DGRAM); err != nil {
		return err
	}
	if t.pool.fd, t.pool.memory, err = createMemory("portals-pool", poolSize, true); err != nil {
		return err
	}
	if err = unix.Listen(t.listener, backlog()); err != nil {
		return err
	}
	return t.host.Poller.Add(t.listener, unix.EPOLLIN, t.accept)
}

// Close implements nal.Transport. Peers can still read what has been written.
func (t *Transport) Close() {
	for c := range t.conns {
		if c.session != nil {
			c.gone = true // every transfer has been revoked
			c.session.Fail(errGone)
		}
		if c.close(); c.session != nil {
			c.rouse() // so that it has seen the end before this address can be opened again
		}
	}
	t.host.Poller.Remove(t.listener)
	for _, fd := range []int{t.listener, t.alarm, t.reserve, t.pool.fd} {
		sys.Close(fd)
	}
	sys.Unmap(t.pool.memory)
}

func (t *Transport) newConn(fd int) *conn {
	c := &conn{t: t, fd: fd, segmentFD: -1, pidfd: -1}
	t.conns[c] = struct{}{}
	return c
}

// Connect implements nal.Transport. Frames can be written at once: the peer finds
// them when it accepts, even if this process has exited by then.
func (t *Transport) Connect(to nal.Addr) (*nal.Session, error) {
	if c := t.byPeer[to]; c != nil {
		return c.session, nil
	}
	fd, err := newSocket(unix.SOCK_SEQPACKET)
	if err != nil {
		return nil, err
	}
	c := t.newConn(fd)
	var mapping []byte
	if err = c.dial(to); err == nil {
		c.segmentFD, mapping, err = createMemory("portals-rings", segmentSize, false)
	}
	if err != nil {
		c.close()
		return nil, err
	}
	c.attach(mapping, 0, to)
	t.introduce(c)
	if c.broken {
		return nil, c.session.Cause()
	}
	return c.session, nil
}

// introduce greets c's peer, or drops c, to which nothing has been written.
func (t *Transport) introduce(c *conn) {
	if err := c.introduce(); err != nil {
		c.gone = true
		c.fail(err)
		c.close()
	}
}

func (t *Transport) accept(uint32) {
	for range receiveBatch {
		fd, _, err := unix.Accept4(t.listener, unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK)
		if errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE) {
			t.shed(err)
		}
		if fd, err = sys.Own(fd, err); err != nil {
			return
		}
		c := t.newConn(fd)
		if err := c.admit(); err != nil {
			c.fail(err)
			continue
		}
		c.ready(0)
	}
}

// shed refuses a peer for which there is no descriptor, so that it does not wait for ever.
func (t *Transport) shed(cause error) {
	sys.Close(t.reserve)
	if fd, _, err := unix.Accept4(t.listener, unix.SOCK_CLOEXEC); err == nil {
		sys.Close(fd)
		t.refuse(fmt.Errorf("%w; raise ulimit -n", cause))
	}
	t.reserve, _ = newSocket(unix.SOCK_DGRAM) // failing that, the next call tries again
}

func (t *Transport) refuse(cause error) {
	t.host.Stats[nal.PeersRefused]++
	if t.warnings.Allows(sys.Now()) {
		t.host.Log.Warn("refusing a local process", "reason", cause)
	}
}

// activate has c polled.
func (t *Transport) activate(c *conn) {
	c.worked = true
	if !c.active {
		c.active = true
		t.active = append(t.active, c)
	}
	t.host.Poller.Stir()
}

// forget takes c out of use.
func (t *Transport) forget(c *conn) {
	isC := func(other *conn) bool { return other == c }
	t.active = slices.DeleteFunc(t.active, isC)
	t.dirty = slices.DeleteFunc(t.dirty, isC)
	t.strangers = slices.DeleteFunc(t.strangers, isC)
	if c.session != nil && t.byPeer[c.session.Peer] == c {
		delete(t.byPeer, c.session.Peer)
	}
}

// Poll implements nal.Transport.
func (t *Transport) Poll() (worked bool) {
	for i := 0; i < len(t.active); i++ { // polling may add and remove connections
		worked = t.active[i].poll() || worked
	}
	if len(t.dirty) > 0 {
		t.Flush()
	}
	return worked
}

// Local implements nal.Local.
func (t *Transport) Local() {}

// Flush implements nal.Transport.
func (t *Transport) Flush() {
	if len(t.dirty) == 0 {
		return
	}
	mem.Fence()
	for _, c := range t.dirty {
		c.dirty = false
		c.ring(wakeForFrames)
	}
	t.dirty = t.dirty[:0]
}

// Tick implements nal.Transport.
func (t *Transport) Tick(now sys.Time) {
	if now >= t.nextAudit {
		t.audit(now)
	}
	if len(t.strangers) > 0 && now >= t.nextRetry {
		t.nextRetry = now + retryInterval
		strangers := t.strangers
		t.strangers = nil
		for _, c := range strangers {
			if t.introduce(c); !c.broken {
				t.activate(c)
			}
		}
	}
	if len(t.active) > alwaysPolled && now >= t.nextReview {
		t.nextReview = now + reviewInterval
		t.retire(func(c *conn) bool {
			idle := !c.worked && c.arm()
			c.worked = false
			return idle
		})
	}
}

// retire stops polling the connections beyond alwaysPolled that are armed and idle.
func (t *Transport) retire(idle func(*conn) bool) {
	extra := len(t.active) - alwaysPolled
	t.active = slices.DeleteFunc(t.active, func(c *conn) bool {
		if extra > 0 && !c.blocked && idle(c) {
			c.active = false
			extra--
		}
		return !c.active
	})
}

// Arm implements nal.Transport.
func (t *Transport) Arm() sys.Time {
	retry := len(t.strangers) > 0
	for _, c := range t.active {
		if !c.arm() {
			return 0
		}
		retry = retry || c.blocked && c.starved()
	}
	t.retire(func(*conn) bool { return true })
	if retry {
		return sys.Now() + retryInterval
	}
	return sys.Never
}

// Unsent implements nal.Transport. What has been written outlives this process.
func (t *Transport) Unsent() bool { return false }

// Alarm implements nal.Nudger.
func (t *Transport) Alarm() int { return t.alarm }

// ClearAlarm implements nal.Nudger.
func (t *Transport) ClearAlarm() {
	var b [1]byte
	for range receiveBatch {
		if _, err := unix.Read(t.alarm, b[:]); err != nil {
			return
		}
	}
}

// Presence implements nal.Nudger.
func (t *Transport) Presence() *uint32 { return presenceIn(t.pool.memory) }

// Nudge implements nal.Nudger.
func (t *Transport) Nudge() {
	for _, c := range t.active {
		if c.nudged != c.written && (c.blocked || c.session.Expecting()) && c.peer.read.Load() != c.written && !c.peerPresent() {
			c.nudged = c.written
			c.rouse()
		}
	}
}

// rouse sounds the peer's alarm. If that fails, its progress thread comes round a
// little later by itself.
func (c *conn) rouse() {
	if c.alarmName == nil {
		c.alarmName = socketName(c.session.Peer, alarmSuffix)
	}
	_ = unix.Sendto(c.t.alarm, doorbell, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL, c.alarmName)
}
