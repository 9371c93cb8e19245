// Package tcp carries links over TCP: one listener, and one connection a peer.
package tcp

import (
	"errors"
	"fmt"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"

	"portals/nal"
	"portals/nal/inet"
	"portals/nal/link"
	"portals/nal/mem"
	"portals/nal/sys"
)

const (
	// backlog is cut by the kernel to net.core.somaxconn.
	backlog = 1 << 16
	// acceptBatch bounds the connections taken in one go.
	acceptBatch = 16
	// acceptPause is how long the listener is ignored when accepting cannot work.
	acceptPause = 100 * time.Millisecond
	// maxSegments is IOV_MAX.
	maxSegments = 1024
)

type transport struct {
	inet.Base
	host     *nal.Host
	listener int
	spare    sys.Flag // a descriptor to give up when there are no others
	pausedTo sys.Time // when to listen again, or zero
	warnings sys.Throttle

	// hot are the sockets that Poll reads: the two that last had something to read.
	hot [2]*socket

	// Every socket uses these in turn.
	buffer   []byte
	segments []mem.Segment
	joined   []byte // see joinFine
}

// Open listens at h.Addr.
func Open(h *nal.Host) (nal.Transport, error) {
	t := &transport{host: h, spare: -1}
	var err error
	if t.listener, err = inet.Socket(unix.SOCK_STREAM); err != nil {
		return nil, err
	}
	if err := t.listen(); err != nil {
		t.closeListener()
		return nil, inet.Explain(err)
	}
	t.Base = inet.NewBase(h, link.Config{Name: "tcp", Dial: t.dial})
	return t, nil
}

func (t *transport) listen() (err error) {
	// A restarted process must get its port back; two still cannot listen on one.
	if err := unix.SetsockoptInt(t.listener, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1); err != nil {
		return err
	}
	if err := unix.Bind(t.listener, inet.Sockaddr(t.host.Addr)); err != nil {
		return err
	}
	if err := unix.Listen(t.listener, backlog); err != nil {
		return err
	}
	if t.spare, err = sys.NewFlag(); err != nil {
		return err
	}
	return t.host.Poller.Add(t.listener, unix.EPOLLIN, t.accept)
}

func (t *transport) closeListener() {
	t.host.Poller.Remove(t.listener)
	sys.Close(t.listener)
	t.spare.Close()
}

func (t *transport) acceptOne() (fd int, peer netip.Addr, err error) {
	fd, from, err := unix.Accept4(t.listener, unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC)
	if from, ok := from.(*unix.SockaddrInet4); ok {
		peer = netip.AddrFrom4(from.Addr)
	}
	fd, err = sys.Own(fd, err)
	return fd, peer, err
}

func (t *transport) accept(uint32) {
	for range acceptBatch {
		fd, peer, err := t.acceptOne()
		switch {
		case err == nil:
			if s, err := t.newSocket(fd, peer); err == nil { // otherwise the peer dials again
				s.conn = t.Accept(s)
			}
		case errors.Is(err, unix.EAGAIN):
			return
		case inet.OutOfDescriptors(err):
			// accept fails so before it looks for a connection: there may be none.
			if !t.knocking() || !t.Shed() && !t.turnAway(err) {
				return
			}
		case errors.Is(err, unix.ENOBUFS), errors.Is(err, unix.ENOMEM):
			t.pause()
			return
		}
	}
}

// knocking reports whether a connection is waiting to be accepted.
func (t *transport) knocking() bool {
	n, _ := unix.Poll([]unix.PollFd{{Fd: int32(t.listener), Events: unix.POLLIN}}, 0)
	return n > 0
}

// turnAway spends the spare descriptor on telling one dialer why it is not served.
func (t *transport) turnAway(cause error) bool {
	if t.warnings.Allows(sys.Now()) {
		t.host.Log.Warn("refusing a connection", "nal", "tcp", "reason", inet.Explain(cause))
	}
	t.host.Stats[nal.PeersRefused]++
	t.spare.Close()
	fd, _, err := t.acceptOne()
	if err == nil {
		_, _ = unix.Read(fd, t.readBuffer()) // closing with a greeting unread would reset the connection
		_, _ = unix.SendmsgN(fd, link.Exhausted(), nil, nil, unix.MSG_NOSIGNAL)
		sys.Close(fd)
	} else {
		t.pause()
	}
	t.spare, _ = sys.NewFlag() // if another thread has taken it, the next call tries again
	return err == nil
}

func (t *transport) pause() {
	t.pausedTo = sys.Now() + acceptPause
	t.host.Poller.Change(t.listener, 0)
	t.host.Poller.Stir()
}

func (t *transport) dial(c *link.Conn) (link.Pipe, error) {
	fd, err := inet.Socket(unix.SOCK_STREAM)
	if inet.OutOfDescriptors(err) && t.Shed() {
		fd, err = inet.Socket(unix.SOCK_STREAM)
	}
	if err != nil {
		return nil, &link.Refusal{Cause: err}
	}
	if err := t.connect(fd, c.Peer()); err != nil {
		sys.Close(fd)
		return nil, err
	}
	s, err := t.newSocket(fd, c.Peer().IP())
	if err != nil {
		return nil, err
	}
	s.conn = c
	return s, nil
}

// connect starts a connection from this interface's address. Until it is made,
// sending says EAGAIN.
func (t *transport) connect(fd int, to nal.Addr) error {
	// Choosing the port at connect lets connections to different peers share one.
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_IP, unix.IP_BIND_ADDRESS_NO_PORT, 1)
	// That port may be the pid of a process that is about to restart.
	_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1)
	if err := unix.Bind(fd, &unix.SockaddrInet4{Addr: t.host.Addr.IP().As4()}); err != nil {
		return &link.Refusal{Cause: fmt.Errorf("binding to %v: %w", t.host.Addr.IP(), err)}
	}
	var errno unix.Errno
	switch err := unix.Connect(fd, inet.Sockaddr(to)); {
	case !errors.As(err, &errno), errno == unix.EINPROGRESS, errno == unix.EINTR:
		return nil
	case errno == unix.EADDRNOTAVAIL:
		return &link.Refusal{Cause: fmt.Errorf("out of local ports (%w); widen net.ipv4.ip_local_port_range", err)}
	}
	return inet.Classify(errno)
}

func (t *transport) Poll() (found bool) {
	t.BeginPoll()
	for _, s := range t.hot {
		found = s != nil && s.watch.Due() && s.worthReading() && s.read() || found
	}
	return found
}

func (t *transport) Tick(now sys.Time) {
	if t.pausedTo != 0 && now >= t.pausedTo {
		t.pausedTo = 0
		t.host.Poller.Change(t.listener, unix.EPOLLIN)
	}
	t.Base.Tick(now)
}

func (t *transport) Arm() sys.Time {
	due := t.Base.Arm()
	for _, s := range t.hot {
		if s != nil {
			due = min(due, s.watch.Arm())
		}
	}
	if t.pausedTo != 0 {
		return min(due, t.pausedTo)
	}
	return due
}

func (t *transport) Close() {
	t.closeListener()
	t.Base.Close()
}
