package route

import (
	"slices"

	"portals/nal"
	"portals/nal/mem"
	"portals/nal/settings"
)

// The bounds of Limits.Credit.
const (
	MinCredit = 1 << 10
	MaxCredit = 4 << 20
)

// maxCrossings is the most tunnels that a router carries.
const maxCrossings = 1 << 18

// Limits bound a router's memory.
type Limits struct {
	// Credit is the bytes that a tunnel may have on their way in each direction.
	Credit uint32
	// Buffer is the bytes that may wait for room, in all. Beyond that the tunnel with
	// the most is closed, and its ends send them again.
	Buffer int
}

// forwarding is a router's part of a Relay.
type forwarding struct {
	Limits
	leaving   bool
	crossings int
	queued    int

	opened, refused, cut, forwarded uint64
}

// NewRouter returns a relay that forwards between ifaces, as New takes one.
func NewRouter(ifaces []Iface, routes []settings.Route, limits Limits) (*Relay, error) {
	r, err := newRelay(ifaces, routes)
	if err == nil {
		r.forwarding = &forwarding{Limits: limits}
	}
	return r, err
}

// Drain has a router refuse new tunnels, and asks its neighbours to move theirs.
func (r *Relay) Drain() {
	r.leaving = true
	for _, h := range r.hops {
		h.send(&frame{op: opHealth, reason: draining}, mem.Region{})
	}
}

// Traffic returns the bytes that a router has forwarded, and whether its neighbours have them all.
func (r *Relay) Traffic() (forwarded uint64, delivered bool) {
	for session := range r.hops {
		if session.Blocked() || session.Load().CreditUsed > 0 {
			return r.forwarded, false
		}
	}
	return r.forwarded, r.queued == 0
}

// refusal returns why this process forwards no new tunnel, or fine.
func (r *Relay) refusal() reason {
	switch {
	case r.forwarding == nil:
		return declined
	case r.leaving:
		return draining
	}
	return fine
}

// crossing joins two legs of a tunnel.
type crossing struct {
	r       *Relay
	in, out lane
	over    bool
}

// lane is a leg, and the frames that wait to leave by it.
type lane struct {
	*leg
	queue nal.FrameQueue
}

// forward continues the tunnel of an inward leg, or says why not.
func (r *Relay) forward(in *leg, window uint32, passed path) (why reason) {
	if why = r.refusal(); why == declined {
		return why
	}
	d := r.table.find(in.target)
	switch {
	case why != fine:
	case len(passed) == maxGateways*passageSize || slices.ContainsFunc(passed.addrs(), func(a nal.Addr) bool { return r.sideAt(a) != nil }),
		slices.ContainsFunc(d.gateways, func(g *gateway) bool { return r.sideAt(g.addr) != nil }):
		why = looped
	case r.crossings == maxCrossings:
		why = crowded
	default:
		c := &crossing{r: r, in: lane{leg: in}}
		c.out.leg = &leg{
			legName: newLegName(), ends: in.ends, owner: c,
			window: min(window, r.Credit), passed: passed.with(in.hop.side.Host.Addr),
		}
		if in.owner = c; r.start(c.out.leg, d) {
			r.crossings++
			r.opened++
			return fine
		}
		why = unroutable
	}
	r.refused++
	in.hop.side.Host.Log.Info("refusing a tunnel", "from", in.origin, "to", in.target, "reason", verdict{why, in.hop.side.Host.Addr}.cause())
	return why
}

// lanes returns l's lane, and the other.
func (c *crossing) lanes(l *leg) (own, other *lane) {
	if l.outward {
		return &c.out, &c.in
	}
	return &c.in, &c.out
}

func (c *crossing) receive(l *leg, f *frame, payload []byte) {
	_, to := c.lanes(l)
	if to.closed || !to.opened { // no correct end sends before its tunnel is open
		return
	}
	c.r.forwarded += uint64(len(payload))
	if to.queue.Len() == 0 && to.mayWrite() {
		to.send(f, mem.Of(payload))
		return
	}
	c.enqueue(to, f, payload)
	for c.r.queued > c.r.Buffer {
		c.r.cutLongest()
	}
}

func (c *crossing) enqueue(to *lane, f *frame, payload []byte) {
	h := f.header()
	to.queue.Push(&h, mem.Of(payload))
	c.r.queued += nal.HeaderSize + len(payload)
}

func (c *crossing) resume(l *leg) {
	to, _ := c.lanes(l)
	for to.queue.Len() > 0 && to.mayWrite() {
		h, payload := to.queue.Front()
		f := frameOf(h)
		if f.op == opClose {
			c.finish(f.verdict)
			return
		}
		to.send(&f, mem.Of(payload))
		c.r.queued -= nal.HeaderSize + len(payload)
		to.queue.Pop()
	}
	if to.queue.Len() == 0 {
		to.queue = nal.FrameQueue{} // an idle tunnel keeps no buffer
	}
}

func (c *crossing) ended(l *leg, v verdict) {
	if !l.opened && v.reason > broken {
		c.r.refused++
	}
	if _, other := c.lanes(l); v.reason != reset && !other.closed && other.queue.Len() > 0 {
		c.enqueue(other, &frame{op: opClose, verdict: v}, nil) // a process's last words still arrive
	} else {
		c.finish(v)
	}
}

func (c *crossing) size() int { return c.in.queue.Size() + c.out.queue.Size() }

// finish closes both legs, and drops what waits.
func (c *crossing) finish(v verdict) {
	if c.over {
		return
	}
	c.over = true
	c.r.crossings--
	c.r.queued -= c.size()
	c.in.queue, c.out.queue = nal.FrameQueue{}, nal.FrameQueue{}
	c.in.close(v)
	c.out.close(v)
}

// cutLongest closes the tunnel that has the most waiting.
func (r *Relay) cutLongest() {
	var longest *crossing
	for _, h := range r.busy {
		for _, l := range h.waiting {
			if c, ok := l.owner.(*crossing); ok && (longest == nil || c.size() > longest.size()) {
				longest = c
			}
		}
	}
	r.cut++
	longest.finish(verdict{reason: broken})
}
