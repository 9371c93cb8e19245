// Package self carries a process's messages to itself.
package self

import (
	"fmt"

	"portals/nal"
	"portals/nal/mem"
	"portals/nal/sys"
)

const (
	// queueLimit is how many bytes of frames may wait for the next poll.
	queueLimit = 256 << 10
	// fragment is how much of a long message one poll copies.
	fragment = 1 << 20
	// flushRounds covers a long message's request, grant, data, done and response.
	flushRounds = 5
)

// transport is also its one session's channel. Frames wait in a queue, so that
// the engine is never entered from within itself.
type transport struct {
	host    *nal.Host
	session *nal.Session
	queue   nal.FrameQueue

	// lent is the payload of the one data frame that may be queued. It is copied
	// once, straight to its destination.
	lent     mem.Region
	recalled []byte // keeps lent alive after Recall
}

// Open returns the transport. It cannot fail.
func Open(h *nal.Host) (nal.Transport, error) { return &transport{host: h}, nil }

func (t *transport) Connect(to nal.Addr) (*nal.Session, error) {
	if to != t.host.Addr {
		return nil, fmt.Errorf("%w: no NAL but self is enabled", nal.ErrUnreachable)
	}
	if t.session == nil {
		t.session = nal.NewSession(t.host, to, t, nal.Limits{Name: "self", Eager: nal.Ordered, Fragment: fragment})
		t.session.UID = t.host.UID
	}
	return t.session, nil
}

func (t *transport) Write(h *nal.Header, payload mem.Region) nal.Outcome {
	if t.queue.Size() > queueLimit || h.Kind.IsData() && t.lent.Len() > 0 {
		return nal.Full
	}
	if h.Kind.IsData() {
		t.lent, payload = payload, mem.Region{}
	}
	if !t.queue.Push(h, payload) {
		return nal.Faulted
	}
	return nal.Written
}

func (t *transport) Recall() {
	if n := t.lent.Len(); n > 0 {
		copied := make([]byte, n)
		if t.lent.Load(copied) { // otherwise it faults again on delivery, and fails there
			t.lent, t.recalled = mem.Of(copied), copied
		}
	}
}

func (t *transport) Poll() bool {
	if t.queue.Len() == 0 {
		return false
	}
	for range t.queue.Len() {
		if err := t.deliver(t.queue.Front()); err != nil {
			t.host.Log.Error("dropping a frame to this process", "reason", err)
		}
		t.queue.Pop()
	}
	t.session.Resume()
	return true
}

func (t *transport) deliver(h *nal.Header, payload []byte) error {
	if !h.Kind.IsData() {
		return t.session.Receive(h, payload)
	}
	n := t.lent.Len()
	dst, wanted, err := t.session.Destination(h, n)
	stored := wanted && dst.CopyFrom(t.lent)
	t.lent, t.recalled = mem.Region{}, nil
	if wanted {
		t.session.Landed(h, n, stored)
	}
	return err
}

// Flush delivers at once, so that a short message has arrived when its call returns.
func (t *transport) Flush() {
	for range flushRounds {
		if !t.Poll() {
			return
		}
	}
	t.host.Poller.Stir()
}

func (t *transport) Arm() sys.Time {
	if t.queue.Len() > 0 {
		return 0
	}
	return sys.Never
}

func (t *transport) Tick(sys.Time) {}
func (t *transport) Unsent() bool  { return false }
func (t *transport) Close()        { delete(t.host.Sessions, t.session) }
