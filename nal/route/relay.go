// Package route carries links through gateways.
//
// Two processes that cannot reach each other share an ordinary link, whose pipe is
// a tunnel. The tunnel's bytes ride in relay frames on the direct links between
// neighbours. A gateway only passes frames on: the key proof, the order and the
// resending are the two ends' business, so losing a gateway is no worse than losing
// a connection.
//
//	end ---leg--- crossing ---leg--- crossing ---leg--- end      one tunnel
//	    ===hop===          ===hop===          ===hop===          each shared by many
package route

import (
	"fmt"
	"slices"

	"portals/nal"
	"portals/nal/inet"
	"portals/nal/link"
	"portals/nal/settings"
	"portals/nal/sys"
)

// Name is what a session through gateways gives as its NAL.
const Name = "routed"

// Carrier is a transport whose links can be hops.
type Carrier interface {
	nal.Transport
	Release(now sys.Time)
	Abandon(peer nal.Addr, cause error)
}

// Iface is an open interface, and its carriers, best first.
type Iface struct {
	Host     *nal.Host
	Carriers []Carrier
}

// side is the relay's presence on one interface.
type side struct {
	Iface
	links  inet.Base // to the processes that are beyond gateways
	byPeer map[nal.Addr]*hop
}

// Relay is the nal.Transport for peers beyond gateways. In a router it also forwards.
type Relay struct {
	sides   []*side
	table   table
	hops    map[*nal.Session]*hop
	busy    []*hop   // those with legs that wait for room
	lost    []*hop   // those whose session has failed, which their legs have yet to hear
	wrote   bool     // the carriers hold frames
	now     sys.Time // as of the last Tick
	timeout sys.Time
	scratch nal.Header

	health
	*forwarding // nil except in a router
}

// New returns the relay of a process with one interface. It takes over Host.Relayed,
// and adds itself to Host.Lost.
func New(iface Iface, routes []settings.Route) (*Relay, error) {
	return newRelay([]Iface{iface}, routes)
}

func newRelay(ifaces []Iface, routes []settings.Route) (*Relay, error) {
	r := &Relay{
		hops: map[*nal.Session]*hop{}, now: sys.Now(), timeout: ifaces[0].Host.Settings.Timeout,
		due: sys.Never, shunned: map[detour]sys.Time{},
	}
	for _, iface := range ifaces {
		if len(iface.Carriers) == 0 {
			return nil, fmt.Errorf("routing needs tcp, udp or verbs on %s; add one to PTL_NALS", iface.Host.Iface)
		}
		s := &side{Iface: iface, byPeer: map[nal.Addr]*hop{}}
		s.links = inet.NewBase(s.Host, link.Config{Name: Name, Dial: func(c *link.Conn) (link.Pipe, error) { return r.dial(s, c) }})
		r.sides = append(r.sides, s)
	}
	if err := r.table.build(r.sides, routes); err != nil {
		return nil, err
	}
	for _, s := range r.sides {
		lost := s.Host.Lost
		s.Host.Lost = func(session *nal.Session, untried []*nal.Msg) {
			if h := r.hops[session]; h != nil {
				r.lost = append(r.lost, h)
				s.Host.Poller.Stir()
			}
			lost(session, untried)
		}
		s.Host.Relayed = func(session *nal.Session, h *nal.Header, payload []byte) error {
			return r.receive(s, session, h, payload)
		}
	}
	return r, nil
}

var errNoRoute = fmt.Errorf("%w: PTL_ROUTES has no route to it", nal.ErrUnreachable)

// Connect implements nal.Transport.
func (r *Relay) Connect(to nal.Addr) (*nal.Session, error) {
	if len(r.table.find(to).gateways) == 0 {
		return nil, errNoRoute
	}
	return r.sides[0].links.Connect(to)
}

// Poll implements nal.Transport. What arrives comes from the carriers' polls.
func (r *Relay) Poll() bool {
	for _, s := range r.sides {
		s.links.BeginPoll()
	}
	r.release()
	return r.pending()
}

// pending reports whether Flush has work.
func (r *Relay) pending() bool {
	return r.wrote || len(r.lost) > 0 || slices.ContainsFunc(r.busy, (*hop).hasRoom)
}

// Tick implements nal.Transport.
func (r *Relay) Tick(now sys.Time) {
	if r.now = now; now >= r.due {
		r.review()
	}
	for _, s := range r.sides {
		s.links.Tick(now)
	}
}

// Flush implements nal.Transport.
func (r *Relay) Flush() {
	for len(r.lost) > 0 {
		h := r.lost[0]
		r.lost = r.lost[1:]
		h.failed()
	}
	for i := 0; i < len(r.busy); i++ { // the list may grow meanwhile
		r.busy[i].takeTurns()
	}
	r.busy = slices.DeleteFunc(r.busy, func(h *hop) bool {
		h.busy = len(h.waiting) > 0
		return !h.busy
	})
	for _, s := range r.sides {
		s.links.Flush()
	}
	r.release()
}

// release has the carriers send at once. The two ends have already waited for company.
func (r *Relay) release() {
	if !r.wrote {
		return
	}
	r.wrote = false
	now := sys.Now()
	for _, s := range r.sides {
		for _, c := range s.Carriers {
			c.Release(now)
		}
	}
}

// Arm implements nal.Transport.
func (r *Relay) Arm() sys.Time {
	if r.pending() {
		return 0
	}
	due := r.due
	for _, s := range r.sides {
		due = min(due, s.links.Arm())
	}
	return due
}

// Unsent implements nal.Transport.
func (r *Relay) Unsent() bool {
	return slices.ContainsFunc(r.sides, func(s *side) bool { return s.links.Unsent() })
}

// Close implements nal.Transport. It comes before the carriers', which take its goodbyes.
func (r *Relay) Close() {
	for _, s := range r.sides {
		s.links.Close()
		s.Host.Relayed = nil
	}
	r.release()
	r.sides = nil
}

// sideAt returns the side whose address is a, or nil.
func (r *Relay) sideAt(a nal.Addr) *side {
	if i := slices.IndexFunc(r.sides, func(s *side) bool { return s.Host.Addr == a }); i >= 0 {
		return r.sides[i]
	}
	return nil
}

// legs visits every leg. visit may close any of them.
func (r *Relay) legs(visit func(*leg) bool) {
	for _, h := range r.hops {
		for _, l := range h.legs {
			if !visit(l) {
				return
			}
		}
	}
}
