package main

import (
	"context"
	"os"
	"slices"
	"time"

	"portals/nal"
	"portals/nal/mem"
	"portals/nal/network"
	"portals/nal/settings"
	"portals/nal/sys"
)

// spinTime is how long a station polls in vain before it sleeps.
const spinTime = 50 * time.Microsecond

// station is a presence on the network with no NI. One goroutine uses it.
type station struct {
	poller     *sys.Poller
	networks   []*network.Network
	transports []nal.Transport
	ready      sys.Ready
	unwatch    func() bool

	completed func(*nal.Msg, nal.Result) // is told how each message that it sends ends
}

// newStation returns a station that does not sleep through the end of ctx.
func newStation(ctx context.Context) (*station, error) {
	poller, err := sys.NewPoller()
	if err != nil {
		return nil, err
	}
	return &station{poller: poller, unwatch: context.AfterFunc(ctx, poller.Kick)}, nil
}

func (st *station) open(values *settings.Values, iface network.Iface, pid uint32) (*nal.Host, *network.Network, error) {
	h := &nal.Host{UID: uint32(os.Geteuid()), Settings: values, Poller: st.poller, Sink: st}
	h.StartLog(os.Stderr)
	n, err := network.Open(h, iface, pid)
	if err != nil {
		return nil, nil, err
	}
	st.networks, st.transports = append(st.networks, n), append(st.transports, n.Transports()...)
	return h, n, nil
}

func (st *station) close() {
	for _, n := range slices.Backward(st.networks) {
		n.Close()
	}
	if st.unwatch() { // otherwise the kick may be under way, and the process is ending
		st.poller.Close()
	}
}

// run drives the transports until done, or the deadline.
func (st *station) run(deadline sys.Time, done func() bool) {
	for worked := sys.Now(); ; {
		found := st.poller.Check()
		for _, t := range st.transports {
			found = t.Poll() || found
		}
		now := sys.Now()
		for _, t := range st.transports {
			t.Tick(now)
		}
		for _, t := range st.transports {
			t.Flush()
		}
		switch {
		case done() || now >= deadline:
			return
		case found:
			worked = now
		case now-worked < spinTime:
			sys.Yield()
		case st.sleep(deadline):
			worked = sys.Now()
		}
	}
}

// sleep waits for work, and reports whether there was any.
func (st *station) sleep(deadline sys.Time) bool {
	for _, t := range st.transports {
		if deadline = min(deadline, t.Arm()); deadline == 0 {
			return true
		}
	}
	st.poller.Wait(&st.ready, deadline)
	return st.poller.Finish(&st.ready)
}

// Deliver implements nal.Sink, as a process does that has no such NI.
func (st *station) Deliver(s *nal.Session, h *nal.Header, _ []byte) {
	if h.WantsResponse() {
		s.Respond(h, nal.Result{Fail: nal.Undeliverable}, mem.Region{})
	}
}

// Parse implements nal.Sink, likewise.
func (st *station) Parse(*nal.Session, *nal.Header, *nal.Transfer) nal.Result {
	return nal.Result{Fail: nal.Undeliverable}
}

// Finalize implements nal.Sink. Nothing has matched, so it is never called.
func (st *station) Finalize(*nal.Transfer, nal.Fail) {}

// Sent implements nal.Sink. A probe has no source to free.
func (st *station) Sent(*nal.Msg) {}

// Complete implements nal.Sink.
func (st *station) Complete(m *nal.Msg, r nal.Result) { st.completed(m, r) }
