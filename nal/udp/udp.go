// Package udp carries links over UDP: one socket for all peers.
package udp

import (
	"errors"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"portals/nal"
	"portals/nal/inet"
	"portals/nal/link"
	"portals/nal/sys"
)

const (
	// socketBuffer is cut by the kernel to net.core.rmem_max and wmem_max.
	socketBuffer = 8 << 20
	// maxUnproven can be generous, since a flow takes no descriptor. A large job's hellos
	// queue behind all its greetings, so with little room few of them would find their flow.
	maxUnproven = 4096
	// ipOverhead is the IPv4 and UDP headers.
	ipOverhead = 28
	// fallbackMTU serves when the kernel cannot be asked.
	fallbackMTU = 1280
	// errorBatch bounds the ICMP errors taken in one go.
	errorBatch = 64
)

// transport is also its flows' link.Wire.
type transport struct {
	inet.Base
	host  *nal.Host
	mux   *link.Mux
	fd    int
	watch inet.Watch
	busy  bool // the last read found something
	in    *inbox
	out   outbox

	// waiting is what the socket had no room for, while it is Full.
	waiting     []byte
	waitingTo   netip.AddrPort
	waitingSize int
}

// Open binds to h.Addr.
func Open(h *nal.Host) (nal.Transport, error) {
	t := &transport{host: h}
	var err error
	if t.fd, err = inet.Socket(unix.SOCK_DGRAM); err != nil {
		return nil, err
	}
	if err := t.bind(); err != nil {
		sys.Close(t.fd)
		return nil, inet.Explain(err)
	}
	t.in = newInbox()
	dial := func(c *link.Conn) (link.Pipe, error) { return t.mux.Dial(c) }
	t.Base = inet.NewBase(h, link.Config{Name: "udp", Dial: dial, Lossy: true, Unproven: maxUnproven})
	t.mux = link.NewMux(t.Endpoint, t)
	return t, nil
}

func (t *transport) bind() error {
	err := errors.Join(
		unix.SetsockoptInt(t.fd, unix.IPPROTO_IP, unix.IP_RECVERR, 1),
		unix.SetsockoptInt(t.fd, unix.IPPROTO_IP, unix.IP_MTU_DISCOVER, unix.IP_PMTUDISC_DO),
		unix.SetsockoptInt(t.fd, unix.SOL_SOCKET, unix.SO_RCVBUF, socketBuffer),
		unix.SetsockoptInt(t.fd, unix.SOL_SOCKET, unix.SO_SNDBUF, socketBuffer),
	)
	if err != nil {
		return err
	}
	// Older kernels have neither. Datagrams then go and come one by one, in batched calls.
	_ = unix.SetsockoptInt(t.fd, unix.IPPROTO_UDP, unix.UDP_GRO, 1)
	t.out.segments = unix.SetsockoptInt(t.fd, unix.IPPROTO_UDP, unix.UDP_SEGMENT, 0) == nil
	if err := unix.Bind(t.fd, inet.Sockaddr(t.host.Addr)); err != nil {
		return err
	}
	return t.watch.Start(t.host.Poller, t.fd, t.ready)
}

func (t *transport) Poll() bool {
	t.BeginPoll()
	return t.watch.Due() && t.read()
}

func (t *transport) Arm() sys.Time { return min(t.Base.Arm(), t.watch.Arm()) }

func (t *transport) ready(events uint32) {
	if events&unix.EPOLLIN != 0 {
		t.busy = t.busy || !t.watch.Hot() // nobody has been reading, so there may be many
		t.read()
	}
	if events&unix.EPOLLERR != 0 {
		t.readErrors()
	}
	if events&unix.EPOLLOUT != 0 && t.Full() {
		b := t.waiting
		t.waiting = nil
		t.watch.AwaitRoom(false)
		t.Send(t.waitingTo, b, t.waitingSize)
		t.mux.Writable(sys.Now())
	}
}

// read takes one batch. Asking for several costs a second look, so a lone datagram
// is read alone.
func (t *transport) read() bool {
	most := 1
	if t.busy {
		most = inboxSlots
	}
	n, errno := t.in.receive(t.fd, most, 0)
	if errno != 0 && errno != unix.EAGAIN {
		t.readErrors()
	}
	if t.busy = n > 0; !t.busy {
		return false
	}
	t.watch.Found()
	now := sys.Now()
	for i := range n {
		t.deliver(t.in.message(i), now)
	}
	return true
}

func (t *transport) deliver(m message, now sys.Time) {
	for b := m.bytes; len(b) > 0; b = b[min(m.size, len(b)):] {
		t.mux.Receive(m.from, b[:min(m.size, len(b))], now)
	}
}

// readErrors takes what ICMP and the kernel have said of earlier datagrams.
func (t *transport) readErrors() {
	for range errorBatch {
		quote, errno, ok := t.in.receiveError(t.fd)
		switch {
		case !ok:
			_, _ = unix.GetsockoptInt(t.fd, unix.SOL_SOCKET, unix.SO_ERROR) // an error that found the queue full
			return
		case errno == unix.EMSGSIZE:
			t.mux.PathChanged()
		default:
			t.mux.Bounced(quote, inet.Classify(errno))
		}
	}
}

func (t *transport) Send(to netip.AddrPort, b []byte, size int) {
	// An error may be the echo of an earlier datagram's, so only a second one counts.
	for failures := 0; len(b) > 0 && !t.Full(); {
		n, errno := t.out.send(t.fd, to, b, size)
		switch {
		case errno == 0:
			b = b[n:]
		case errno == unix.EINTR:
		case errno == unix.EAGAIN:
			t.wait(to, b, size)
		case errno == unix.EIO && t.out.segments: // the device cannot checksum them
			t.out.segments = false
		case failures == 0:
			failures++
			t.watch.Attach() // only epoll says that the error queue has something
		default:
			t.refused(b, size, errno)
			return
		}
	}
}

func (t *transport) wait(to netip.AddrPort, b []byte, size int) {
	t.waiting, t.waitingTo, t.waitingSize = slices.Clone(b), to, size
	t.watch.AwaitRoom(true)
}

// refused deals with datagrams that the kernel would not take. They count as lost.
func (t *transport) refused(b []byte, size int, errno unix.Errno) {
	if errno == unix.EMSGSIZE || errno == unix.EINVAL && len(b) > size {
		t.mux.PathChanged()
	} else if errno != unix.ECONNREFUSED { // that one is always an echo
		t.mux.Unsendable(b, inet.Classify(errno))
	}
}

func (t *transport) Full() bool { return t.waiting != nil }

// MTU asks the kernel, which answers only for a connected socket.
func (t *transport) MTU(to netip.AddrPort) int {
	mtu := fallbackMTU
	if fd, err := inet.Socket(unix.SOCK_DGRAM); err == nil {
		defer sys.Close(fd)
		if unix.Bind(fd, &unix.SockaddrInet4{Addr: t.host.Addr.IP().As4()}) == nil &&
			unix.Connect(fd, &unix.SockaddrInet4{Port: int(to.Port()), Addr: to.Addr().As4()}) == nil {
			if known, err := unix.GetsockoptInt(fd, unix.IPPROTO_IP, unix.IP_MTU); err == nil {
				mtu = known
			}
		}
	}
	return mtu - ipOverhead
}

func (t *transport) Close() {
	t.Base.Close()
	t.watch.Stop()
	sys.Close(t.fd)
}
