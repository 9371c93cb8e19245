package shm

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"portals/nal"
	"portals/nal/sys"
)

// Each end sends one greeting: the magic, the wire version and its address. With
// it go its pool and, from the end that connects, the segment. The first two
// fields stay where they are in every version.
const (
	magic        = "PTL4"
	greetingSize = 16
)

// The kernel refuses a greeting while the user, over all processes, has more descriptors
// in flight than the sender's ulimit -n. Those sent to a stopped process stay in flight.
const (
	// backlogShare lets the greetings that await one process take an eighth of that limit.
	backlogShare = 16
	// greetingPatience is far longer than the burst of greetings as a job starts.
	greetingPatience = 5 * time.Second
)

// shortages are the reasons to greet again later.
var shortages = []error{unix.ETOOMANYREFS, unix.EAGAIN, unix.ENOBUFS, unix.ENOMEM}

// backlog returns how many connections may await accepting. Later ones wait with nothing in flight.
func backlog() int {
	var files unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &files) // it fails only for an unknown resource
	return int(min(files.Cur/backlogShare, unix.SOMAXCONN))
}

// socketName returns the abstract address at which a listens.
func socketName(a nal.Addr, suffix string) *unix.SockaddrUnix {
	return &unix.SockaddrUnix{Name: "@portals/" + a.String() + suffix}
}

func newSocket(kind int) (int, error) {
	fd, err := sys.Own(unix.Socket(unix.AF_UNIX, kind|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0))
	if err != nil {
		return -1, fmt.Errorf("creating a socket: %w", err)
	}
	return fd, nil
}

// dial connects c's socket. While the peer's backlog is full, it leaves that for later.
func (c *conn) dial(to nal.Addr) error {
	switch err := unix.Connect(c.fd, socketName(to, "")); {
	case errors.Is(err, unix.EAGAIN):
		return nil
	case errors.Is(err, unix.ECONNREFUSED):
		return fmt.Errorf("%w: no process on this host has that address", nal.ErrUnreachable)
	case err != nil:
		return fmt.Errorf("%w: %w", nal.ErrUnreachable, err)
	}
	return c.admit()
}

// admit starts watching a connected socket, if the kernel vouches that the peer is the same user.
func (c *conn) admit() error {
	cred, err := unix.GetsockoptUcred(c.fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil {
		return fmt.Errorf("asking who the peer is: %w", err)
	}
	if cred.Uid != c.t.host.UID {
		return fmt.Errorf("%w: shm admits only uid %d, and the peer is uid %d", nal.ErrUnreachable, c.t.host.UID, cred.Uid)
	}
	c.connected, c.pid = true, int(cred.Pid)
	c.denied = c.pid == 0 // it is in a PID namespace that we cannot see into
	return c.t.host.Poller.Add(c.fd, unix.EPOLLIN, c.ready)
}

// introduce takes c as far towards having greeted as the kernel allows for now.
func (c *conn) introduce() error {
	if !c.connected {
		if err := c.dial(c.session.Peer); err != nil {
			return err
		}
	}
	if c.connected {
		fds := []int{c.t.pool.fd}
		if c.segmentFD >= 0 {
			fds = append(fds, c.segmentFD)
		}
		switch err := c.greet(unix.UnixRights(fds...)); {
		case err == nil, errors.Is(err, unix.EPIPE), errors.Is(err, unix.ECONNRESET): // the socket will tell of a death
			sys.Close(c.segmentFD)
			c.greeted, c.segmentFD = err == nil, -1
			return nil
		case !slices.ContainsFunc(shortages, func(shortage error) bool { return errors.Is(err, shortage) }):
			return fmt.Errorf("greeting the peer: %w", err)
		case c.givesWay(err):
			return fmt.Errorf("%w: greeting the peer: %w", nal.ErrUnreachable, err)
		}
	}
	c.t.strangers = append(c.t.strangers, c)
	c.t.host.Poller.Stir()
	return nil
}

// givesWay reports whether a greeting that has been put off again should leave the peer to the next NAL.
func (c *conn) givesWay(cause error) bool {
	now, h := sys.Now(), c.t.host
	if c.putOffAt == 0 {
		c.putOffAt = now
	}
	if now-c.putOffAt < min(greetingPatience, h.Settings.Timeout/4) {
		return false
	}
	if c.putOffAt = sys.Never; c.t.warnings.Allows(now) {
		h.Log.Warn("cannot pass shared memory; resume this user's stopped processes, or raise ulimit -n",
			"peer", c.session.Peer, "reason", cause)
	}
	dialled := c.segmentFD >= 0
	return dialled && h.Settings.HasFallback(limits.Name)
}

func (c *conn) greet(rights []byte) error {
	b := binary.LittleEndian.AppendUint32([]byte(magic), nal.WireVersion)
	b = binary.LittleEndian.AppendUint64(b, uint64(c.t.host.Addr))
	return unix.Sendmsg(c.fd, b, rights, nil, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL)
}

// listen reads one message from the socket: the greeting, a doorbell, or the end.
func (c *conn) listen() error {
	if c.peerPool != nil || c.broken {
		n, err := unix.Read(c.fd, c.t.discard[:])
		return readResult(n, err)
	}
	b, control := make([]byte, greetingSize), make([]byte, unix.CmsgSpace(2*4))
	n, controlLen, flags, _, err := unix.Recvmsg(c.fd, b, control, unix.MSG_CMSG_CLOEXEC)
	if n <= 0 || err != nil {
		return readResult(n, err)
	}
	var fds []int
	messages, _ := unix.ParseSocketControlMessage(control[:controlLen]) // the kernel wrote them
	for _, m := range messages {
		rights, _ := unix.ParseUnixRights(&m) // any other kind has none
		fds = append(fds, rights...)
	}
	for _, fd := range fds {
		defer sys.Close(fd)
	}
	if flags&unix.MSG_CTRUNC != 0 {
		return errors.New("out of file descriptors while meeting it; raise ulimit -n")
	}
	if bytes.Equal(b[:n], doorbell) && c.session != nil {
		return nil
	}
	return c.meet(b[:n], fds)
}

// seekGreeting reads up to the greeting, which was sent before any frame but may
// follow doorbells.
func (c *conn) seekGreeting() (err error) {
	const mostDoorbells = 1 << 12 // more than a socket holds
	fds := []unix.PollFd{{Fd: int32(c.fd), Events: unix.POLLIN}}
	for i := 0; i < mostDoorbells && err == nil && c.peerPool == nil && sys.Doze(fds, 0); i++ {
		err = c.listen()
	}
	return err
}

// readResult interprets a read of the socket. ECONNRESET only says that the peer
// left something of ours unread: its own messages, and the end, still follow.
func readResult(n int, err error) error {
	if err == nil && n == 0 {
		return errGone
	}
	if err == nil || errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EINTR) || errors.Is(err, unix.ECONNRESET) {
		return nil
	}
	return fmt.Errorf("%w: %w", errGone, err)
}

// parseGreeting returns the sender's address.
func parseGreeting(b []byte) (nal.Addr, error) {
	if len(b) < 8 || string(b[:4]) != magic {
		return 0, fmt.Errorf("%w: it is not a Portals process", nal.ErrProtocol)
	}
	if version := binary.LittleEndian.Uint32(b[4:]); version != nal.WireVersion {
		return 0, fmt.Errorf("%w: it speaks wire version %d, and this library version %d",
			nal.ErrProtocol, version, nal.WireVersion)
	}
	if len(b) != greetingSize {
		return 0, fmt.Errorf("%w: its greeting is cut short", nal.ErrProtocol)
	}
	return nal.Addr(binary.LittleEndian.Uint64(b[8:])), nil
}

// meet acts on the peer's greeting.
func (c *conn) meet(greeting []byte, fds []int) error {
	accepting, wanted := c.session == nil, 1
	if accepting {
		wanted = 2
	}
	peer, err := parseGreeting(greeting)
	if err == nil && len(fds) != wanted {
		err = fmt.Errorf("%w: its greeting came with %d descriptors", nal.ErrProtocol, len(fds))
	}
	if err != nil {
		if accepting {
			_ = c.greet(nil) // lets it see our version too
		}
		return err
	}
	if c.peerPool, err = adoptMemory(fds[0], poolSize, unix.PROT_READ); err != nil || !accepting {
		return err
	}
	mapping, err := adoptMemory(fds[1], segmentSize, sys.ReadWrite)
	if err != nil {
		return err
	}
	c.attach(mapping, 1, peer)
	return c.introduce()
}
