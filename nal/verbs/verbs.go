// Package verbs carries links over InfiniBand and RoCE: a reliable queue pair for
// each peer, RDMA for long messages, and one datagram queue pair for unreliable puts.
package verbs

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"portals/nal"
	"portals/nal/inet"
	"portals/nal/link"
	"portals/nal/sys"
	"portals/nal/verbs/ibv"
)

const (
	name = "verbs"
	// backlog is cut by the kernel to net.rdma_ucm.max_backlog.
	backlog = 1 << 16
)

var errDeviceLost = fmt.Errorf("%w: the RDMA device has failed or been removed", nal.ErrUnreachable)

type transport struct {
	inet.Base
	host     *nal.Host
	events   ibv.EventChannel // zero once the transport has shut down
	listener ibv.ID
	q        *queues // nil until the first connection

	byID     map[ibv.ID]*pipe
	byQP     map[uint32]*pipe
	attached map[netip.AddrPort]*pipe
	moves    map[*move]struct{}
	silent   map[uint32]sys.Time // by nid: until when it is not dialled, or zero if it has ever answered

	parked []ibv.ID // see hangUpParked

	timed   []*pipe  // those with a deadline
	due     sys.Time // no deadline is earlier
	waiting []func() // for the completions that have been queued so far
	warned  map[string]bool
}

// Open listens at h.Addr. It pins no memory until a peer needs it.
func Open(h *nal.Host) (nal.Transport, error) {
	device, err := Check(h.Iface)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", nal.ErrUnavailable, err)
	}
	t := &transport{
		host: h, due: sys.Never, byID: map[ibv.ID]*pipe{}, byQP: map[uint32]*pipe{},
		attached: map[netip.AddrPort]*pipe{}, moves: map[*move]struct{}{},
		silent: map[uint32]sys.Time{}, warned: map[string]bool{},
	}
	if err := t.listen(); err != nil {
		t.shutDown()
		if err = inet.Explain(err); errors.Is(err, unix.EADDRINUSE) || errors.Is(err, nal.ErrUnavailable) {
			return nil, err
		}
		return nil, fmt.Errorf("%w: %s: %w", nal.ErrUnavailable, device, err)
	}
	t.Base = inet.NewBase(h, link.Config{
		Name: name, Dial: t.dial, Lossy: true,
		Channel: func(l *link.Link) nal.Channel { return &channel{Link: l, t: t} },
	})
	return t, nil
}

func (t *transport) listen() (err error) {
	if t.events, err = ibv.NewEventChannel(); err != nil {
		return err
	}
	if err := t.watch(t.events.FD(), t.readEvents); err != nil {
		return err
	}
	if t.listener, err = t.events.NewID(); err != nil {
		return err
	}
	if err := t.listener.Listen(addrPort(t.host.Addr), backlog); err != nil {
		return err
	}
	if device := t.listener.Context(); device == 0 || !device.SpeaksIB() {
		return errors.New("it is neither InfiniBand nor RoCE")
	}
	return nil
}

func addrPort(a nal.Addr) netip.AddrPort {
	port, _ := a.Port()
	return netip.AddrPortFrom(a.IP(), port)
}

// watch has one of the libraries' descriptors read without blocking whenever it is ready.
func (t *transport) watch(fd int, read func()) error {
	if _, err := sys.Own(fd, unix.SetNonblock(fd, true)); err != nil {
		return err
	}
	return t.host.Poller.Add(fd, unix.EPOLLIN, func(uint32) { read() })
}

// unwatch precedes a library's closing fd.
func (t *transport) unwatch(fd int) {
	t.host.Poller.Remove(fd)
	sys.Disown(fd)
}

// warn logs each message once.
func (t *transport) warn(message string, cause error) {
	if !t.warned[message] {
		t.warned[message] = true
		t.host.Log.Warn(message, "nal", name, "reason", cause)
	}
}

// later runs f from Poll, outside any call from a session, and after every
// completion that the device has queued so far.
func (t *transport) later(f func()) {
	t.waiting = append(t.waiting, f)
	t.host.Poller.Stir()
}

func (t *transport) Poll() (found bool) {
	t.BeginPoll()
	return t.progress()
}

func (t *transport) progress() (found bool) {
	if len(t.waiting) == 0 {
		return len(t.byQP) > 0 && t.q.reap() > 0
	}
	jobs := t.waiting
	t.waiting = nil
	if t.q != nil {
		t.q.reapAll()
	}
	for _, job := range jobs {
		job()
	}
	return true
}

// setDeadline has p.expire called at a time, unless that is Never.
func (t *transport) setDeadline(p *pipe, at sys.Time) {
	if p.deadline = at; at == sys.Never {
		return
	}
	if !p.timed {
		p.timed, t.timed = true, append(t.timed, p)
	}
	t.due = min(t.due, at)
	t.host.Poller.Stir()
}

func (t *transport) Tick(now sys.Time) {
	if now >= t.due {
		t.due = sys.Never
		t.timed = slices.DeleteFunc(t.timed, func(p *pipe) bool {
			if deadline := p.deadline; deadline <= now {
				t.later(func() { p.expire(deadline) })
			} else if deadline != sys.Never {
				t.due = min(t.due, deadline)
				return false
			}
			p.timed = false
			return true
		})
	}
	t.Base.Tick(now)
}

func (t *transport) Arm() sys.Time {
	if len(t.waiting) > 0 || len(t.byQP) > 0 && !t.q.arm() {
		return 0
	}
	return min(t.due, t.Base.Arm())
}

func (t *transport) Close() {
	t.listener.Close()
	t.listener = 0
	t.Base.Close()
	// The goodbyes need their queue pairs until they have arrived.
	for limit := sys.Now() + drainTime; len(t.byID) > 0 && sys.Now() < limit; {
		if t.readEvents(); !t.progress() {
			sys.Pause(50 * time.Microsecond)
		}
	}
	t.shutDown()
}

// lose gives up a device that is going. Its peers move on to the next NAL.
func (t *transport) lose() {
	t.later(func() {
		t.warn("leaving out a NAL", errDeviceLost)
		for _, p := range t.byID {
			p.conn.Break(&link.Refusal{Cause: errDeviceLost, Final: true})
		}
		t.shutDown()
	})
}

// shutDown frees all that the libraries hold for the transport.
func (t *transport) shutDown() {
	for _, p := range t.byID {
		p.stop()
	}
	for _, p := range t.byQP {
		p.destroy()
	}
	t.hangUpParked()
	for m := range t.moves {
		m.unpin()
	}
	if t.q != nil {
		t.q.close()
	}
	if t.events != 0 {
		t.listener.Close()
		t.unwatch(t.events.FD())
		t.events.Close()
	}
	t.q, t.listener, t.events = nil, 0, 0
}
