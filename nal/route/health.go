package route

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"portals/nal"
	"portals/nal/mem"
	"portals/nal/sys"
)

const (
	// While a route is in use its gateways are checked every checkInterval, or
	// checksPerTimeout times in PTL_TIMEOUT if that is more often.
	checkInterval    = time.Second
	checksPerTimeout = 12
	// A gateway that is silent for maxMissed of those is down.
	maxMissed = 3
)

type gatewayState uint8

const (
	unchecked gatewayState = iota
	up
	down
)

func (s gatewayState) String() string { return [...]string{"unchecked", "up", "down"}[s] }

// gateway is a neighbour that a route names.
type gateway struct {
	addr   nal.Addr
	side   *side
	state  gatewayState
	missed int // checks since its last frame
	wanted bool
}

// setUp records news of g, which may be nil.
func (g *gateway) setUp(isUp bool) {
	state := down
	if isUp {
		state = up
	}
	if g != nil && g.state != state {
		g.state = state
		g.side.Host.Log.Info("a gateway has changed state", "gateway", g.addr, "state", state)
	}
}

// detour is a gateway that has failed to reach a target.
type detour struct{ gateway, target nal.Addr }

type health struct {
	due     sys.Time // of the next review
	shunned map[detour]sys.Time
}

// watch starts the reviews, which stop by themselves when no route is in use.
func (r *Relay) watch() {
	if r.due == sys.Never {
		r.due = 0
		r.sides[0].Host.Poller.Stir()
	}
}

// shun has the peer at the far end of l reached through other gateways for a while.
func (r *Relay) shun(l *leg) {
	far := l.origin
	if l.outward {
		far = l.target
	}
	if l.hop.gateway != nil {
		r.shunned[detour{l.hop.gateway.addr, far}] = r.now + r.timeout
		r.watch()
	}
}

// rank returns gateways, best first for a pair of processes. Healthy ones are ordered
// by a hash, so that the loss of one moves only the pairs that were using it.
func (r *Relay) rank(pair ends, gateways []*gateway) []*gateway {
	trouble := func(g *gateway) int {
		if g.state == down {
			return 2
		}
		if _, ok := r.shunned[detour{g.addr, pair.target}]; ok {
			return 1
		}
		return 0
	}
	hash := func(g *gateway) uint64 {
		return mix(mix(mix(uint64(pair.origin))+uint64(pair.target)) + uint64(g.addr))
	}
	return slices.SortedFunc(slices.Values(gateways), func(a, b *gateway) int {
		return cmp.Or(trouble(a)-trouble(b), cmp.Compare(hash(a), hash(b)))
	})
}

// mix is SplitMix64's finaliser.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// review checks the gateways that are in use, and closes each tunnel that a better
// one could carry. Its link then dials again.
func (r *Relay) review() {
	for d, until := range r.shunned {
		if until <= r.now {
			delete(r.shunned, d)
		}
	}
	for l := range r.legs {
		for _, g := range l.gateways {
			g.wanted = true
		}
		if len(l.gateways) < 2 {
			continue
		}
		if best := r.rank(l.ends, l.gateways)[0]; best != l.hop.gateway && best.state == up {
			l.close(verdict{reason: reset})
			l.owner.ended(l, verdict{reason: broken})
		}
	}
	again := len(r.shunned) > 0
	for _, g := range r.table.gateways {
		if g.wanted || g.missed > 0 && g.state != down {
			again, g.wanted = true, false
			r.check(g)
		}
	}
	if r.due = sys.Never; again {
		r.due = r.now + min(checkInterval, r.timeout/checksPerTimeout)
	}
}

var errSilent = fmt.Errorf("%w: it is a gateway, and has missed %d health checks", nal.ErrSilent, maxMissed)

func (r *Relay) check(g *gateway) {
	h := r.hopTo(g.side, g.addr, 0)
	if g.missed++; h == nil || g.missed > maxMissed {
		g.setUp(false)
	}
	switch {
	case h == nil:
	case g.missed > maxMissed && h.heard: // a new connection may work where this one is stuck
		for _, c := range g.side.Carriers {
			c.Abandon(g.addr, errSilent)
		}
	case h.hasRoom():
		h.send(&frame{op: opCheck}, mem.Region{})
	}
}
