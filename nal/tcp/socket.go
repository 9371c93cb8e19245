package tcp

import (
	"errors"
	"net/netip"

	"golang.org/x/sys/unix"

	"portals/nal/inet"
	"portals/nal/link"
	"portals/nal/mem"
	"portals/nal/sys"
)

const (
	// readAhead is how much one read takes when short messages are expected.
	readAhead = 256 << 10
	// peekAhead takes its place while a long message is under way, and headAhead
	// after a piece of one: what is read ahead of a data frame costs a second copy.
	peekAhead = 8 << 10
	headAhead = 256
	// The most in one write. The socket takes in no acks during one, which halves BBR's
	// rate at 1 MiB a time. Without pacing, longer writes stream a fifth faster.
	maxWrite      = 260 << 10
	maxLocalWrite = 2 << 20
	// minPiece is the mean length of iovecs below which a further copy costs less than
	// the kernel's work on each, in lists of at least manyPieces: `portals-perf pingpong-strided`.
	minPiece   = 256
	manyPieces = 32
	// readRounds bounds the reads from one socket before others get their turn.
	readRounds = 4
)

var errHungUp = errors.New("the peer closed the connection")

// socket is one connection's link.Pipe.
type socket struct {
	t        *transport
	fd       int // negative once closed
	conn     *link.Conn
	blocked  bool // the kernel had no room, and epoll will say when it has
	maxWrite uint64
	flowing  bool // the last read found something
	watch    inet.Watch
}

// newSocket takes fd over, even if it fails.
func (t *transport) newSocket(fd int, peer netip.Addr) (*socket, error) {
	s := &socket{t: t, fd: fd, maxWrite: maxWrite}
	// Within the host there is no network to congest, and pacing only costs time.
	// Elsewhere the system's choice of congestion control stands.
	if (peer == t.host.Addr.IP() || peer.IsLoopback()) &&
		unix.SetsockoptString(fd, unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno") == nil {
		s.maxWrite = maxLocalWrite
	}
	_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_KEEPALIVE, 1) // or an idle link would outlast its peer's host
	err := unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1)
	if err == nil {
		err = s.watch.Start(t.host.Poller, fd, s.ready)
	}
	if err != nil {
		sys.Close(fd)
		return nil, err
	}
	return s, nil
}

// readBuffer is made at first use, so that a job on one host goes without.
func (t *transport) readBuffer() []byte {
	if t.buffer == nil {
		t.buffer = make([]byte, readAhead)
	}
	return t.buffer
}

func (t *transport) segmentList() []mem.Segment {
	if t.segments == nil {
		t.segments = make([]mem.Segment, 0, maxSegments)
	}
	return t.segments
}

// joinFine returns a copy of list in one segment, if its pieces are many and short. Otherwise,
// or if that faults, it returns list.
func (t *transport) joinFine(list []mem.Segment) []mem.Segment {
	if len(list) < manyPieces {
		return list
	}
	var total uint64
	for _, s := range list {
		total += s.Len
	}
	if total >= minPiece*uint64(len(list)) || !mem.Guard(func() {
		joined := t.joined[:0]
		for _, s := range list {
			joined = append(joined, s.Bytes()...)
		}
		t.joined = joined
	}) {
		return list
	}
	return mem.Of(t.joined).AppendSegments(list[:0])
}

func (s *socket) ready(events uint32) {
	if events&^unix.EPOLLOUT != 0 {
		s.read()
	}
	if events&unix.EPOLLOUT != 0 && s.fd >= 0 {
		s.block(false)
		s.conn.Writable()
	}
}

func (s *socket) block(blocked bool) {
	s.blocked = blocked
	s.watch.AwaitRoom(blocked)
}

func (s *socket) fail(errno unix.Errno) {
	if s.conn.Proven() {
		s.conn.Break(errno)
	} else {
		s.conn.Break(inet.Classify(errno))
	}
}

// worthReading is asked at each poll of a hot socket. Reading blindly is quickest for
// short messages, but takes the socket's lock, which slows a long one by a tenth.
func (s *socket) worthReading() bool { return s.flowing || !s.conn.ExpectsBulk() || readable(s.fd) }

// read hands the link what has arrived, and reports whether there was anything.
func (s *socket) read() (found bool) {
	for range readRounds {
		n, more := s.readOnce()
		if found = found || n > 0; !more || s.fd < 0 {
			break
		}
	}
	if s.flowing = found; found && s.conn.Proven() {
		s.heatUp()
	}
	return found
}

func (s *socket) heatUp() {
	if hot := &s.t.hot; hot[0] != s && hot[1] != s {
		if hot[1] != nil && !hot[1].watch.Attach() {
			return
		}
		hot[0], hot[1] = s, hot[0]
	}
	s.watch.Found()
}

func (s *socket) readOnce() (n int, more bool) {
	landing := s.conn.Landing()
	if s.fd < 0 {
		return 0, false
	}
	ahead := s.t.readBuffer()
	var errno unix.Errno
	direct := 0
	if fine := landing.FinerThan(minPiece); landing.Len() > 0 && !fine {
		list := s.t.segmentList()
		for segment := range landing.Segments() {
			if list, direct = append(list, segment), direct+int(segment.Len); len(list) == maxSegments-1 {
				break
			}
		}
		ahead = ahead[:headAhead]
		n, errno = receiveInto(s.fd, mem.Of(ahead).AppendSegments(list))
	} else {
		if s.conn.ExpectsBulk() && !fine {
			ahead = ahead[:peekAhead]
		}
		n, errno = receive(s.fd, ahead)
	}
	if errno == 0 && n > 0 {
		s.t.SetTime(sys.Now())
	}
	switch {
	case errno == unix.EAGAIN || errno == unix.EINTR:
		return 0, false
	case errno == unix.EFAULT && direct > 0: // the kernel keeps what it could not copy
		s.conn.LandingFault()
		return 0, true
	case errno != 0:
		s.fail(errno)
		return 0, false
	case n == 0:
		s.conn.Break(errHungUp)
	case direct > 0:
		s.conn.Landed(min(n, direct), ahead[:max(n-direct, 0)])
	default:
		s.conn.Receive(ahead[:n])
	}
	return n, n == direct+len(ahead)
}

func (s *socket) Push() {
	for !s.blocked && s.fd >= 0 {
		list := s.conn.Gather(s.t.segmentList(), s.maxWrite)
		if len(list) == 0 {
			return
		}
		switch n, errno := send(s.fd, s.t.joinFine(list)); errno {
		case 0:
			s.conn.Advance(n)
		case unix.EINTR:
		case unix.EAGAIN:
			s.block(true)
		case unix.EFAULT:
			s.conn.Fault()
			return
		default:
			s.fail(errno)
		}
	}
}

func (s *socket) Close(orderly bool) {
	if !orderly {
		_ = unix.SetsockoptLinger(s.fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
	}
	s.watch.Stop()
	sys.Close(s.fd)
	s.fd = -1
}
