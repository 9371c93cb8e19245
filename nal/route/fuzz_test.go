package route

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"testing"

	"portals/nal"
	"portals/nal/mem"
	"portals/nal/naltest"
	"portals/nal/sys"
)

// wires is a Carrier in memory, so that no made-up address is ever dialled.
type wires struct {
	host *nal.Host
	all  map[nal.Addr]*wires
	ends []*wire
}

// wire is one end of a hop, and has room for few frames.
type wire struct {
	session *nal.Session
	other   *wire
	inbox   nal.FrameQueue
}

func (w *wire) Recall() {}

func (w *wire) Write(h *nal.Header, payload mem.Region) nal.Outcome {
	if w.other.inbox.Len() == 3 {
		return nal.Full
	}
	w.other.inbox.Push(h, payload)
	return nal.Written
}

func (c *wires) add(peer nal.Addr) *wire {
	w := new(wire)
	w.session, c.ends = nal.NewSession(c.host, peer, w, nal.Limits{Name: "wire"}), append(c.ends, w)
	return w
}

func (c *wires) Connect(to nal.Addr) (*nal.Session, error) {
	if i := slices.IndexFunc(c.ends, func(w *wire) bool { return w.session.Peer == to && !w.session.Failed() }); i >= 0 {
		return c.ends[i].session, nil
	}
	if c.all[to] == nil {
		return nil, nal.ErrUnreachable
	}
	here, there := c.add(to), c.all[to].add(c.host.Addr)
	here.other, there.other = there, here
	return here.session, nil
}

func (c *wires) Poll() (worked bool) {
	for _, w := range c.ends {
		for ; w.inbox.Len() > 0; w.inbox.Pop() {
			if err := w.session.Receive(w.inbox.Front()); err != nil {
				w.session.Fail(err)
			}
			worked = true
		}
		if w.session.Resume(); w.other.session.Failed() {
			w.session.Fail(io.EOF)
		}
	}
	c.ends = slices.DeleteFunc(c.ends, func(w *wire) bool { return w.session.Failed() })
	return worked || slices.ContainsFunc(c.ends, func(w *wire) bool { return w.other.inbox.Len() > 0 })
}

func (c *wires) Close() {
	delete(c.all, c.host.Addr)
	for _, w := range c.ends {
		w.session.Fail(io.EOF)
	}
}

func (c *wires) Abandon(nal.Addr, error) {}
func (c *wires) Release(sys.Time)        {}
func (c *wires) Tick(sys.Time)           {}
func (c *wires) Flush()                  {}
func (c *wires) Arm() sys.Time           { return 0 }
func (c *wires) Unsent() bool            { return false }

var (
	routerAddr = nal.MakeAddr(0x7f000001, 1)
	vandalAddr = nal.MakeAddr(0x7f000002, 1)
	ghost      = nal.MakeAddr(0x7f020001, 1) // beyond the vandal
)

// abuse is a world, and a neighbour and gateway of theirs that follows no rules.
type abuse struct {
	world
	vandal    *naltest.Node
	witnesses [2]*naltest.Witness // of a's and b's messages to the ghost
	ids       []uint64            // of the tunnels that the vandal knows
}

// newWired returns a job on wires. Every process but the vandal has a relay.
func newWired(t *testing.T, isRouter func(nal.Addr) bool) *naltest.Loopback {
	all := map[nal.Addr]*wires{}
	return naltest.NewLoopback(t, func(h *nal.Host) (_ nal.Transport, err error) {
		all[h.Addr] = &wires{host: h, all: all}
		s := stack{carrier: all[h.Addr]}
		switch iface := (Iface{h, []Carrier{s.carrier}}); {
		case isRouter(h.Addr):
			s.Relay, err = NewRouter([]Iface{iface}, h.Settings.Routes, Limits{Credit: 4 * MinCredit, Buffer: 16 * MinCredit})
		case h.Addr == vandalAddr:
			return s.carrier, nil
		default:
			s.Relay, err = New(iface, h.Settings.Routes)
		}
		return s, err
	})
}

func addAt(j *naltest.Loopback, addr nal.Addr, routes string) *naltest.Node {
	n, err := j.AddAt(addr, "PTL_ROUTES="+routes)
	if err != nil {
		j.T.Fatal(err)
	}
	return n
}

func newAbuse(t *testing.T) *abuse {
	j := newWired(t, func(a nal.Addr) bool { return a == routerAddr })
	u := &abuse{Loopback: j, ids: []uint64{0, 1}}
	through, beyond := fmt.Sprint(" default via ", routerAddr), fmt.Sprint("127.2.0.0/16 via ", vandalAddr)
	u.router, u.vandal = addAt(j, routerAddr, beyond), addAt(j, vandalAddr, "")
	u.a, u.b = addAt(j, nal.MakeAddr(0x7f010001, 1), beyond+through), addAt(j, nal.MakeAddr(0x7f010002, 1), through)
	u.witnesses = [2]*naltest.Witness{u.a.Suspect(ghost), u.b.Suspect(ghost)}
	u.vandal.Host.Relayed = func(_ *nal.Session, h *nal.Header, _ []byte) error {
		if !slices.Contains(u.ids, h.MatchBits) {
			u.ids = append(u.ids, h.MatchBits)
		}
		return nil
	}
	return u
}

func (u *abuse) say(to *naltest.Node, f frame, payload []byte) {
	s, _ := u.vandal.Transport.Connect(to.Host.Addr)
	h := f.header()
	s.Relay(&h, mem.Of(payload))
}

func (u *abuse) step(script *naltest.Script) {
	address := func() nal.Addr {
		return naltest.Pick(script, u.a.Host.Addr, u.b.Host.Addr, routerAddr, vandalAddr, ghost, 0, ghost+1<<16)
	}
	switch pair := [2]*naltest.Node{u.a, u.b}; script.Int(12) {
	case 0:
		i := script.Int(2)
		pair[i].Put(pair[1-i].Host.Addr, int(script.Number()%10_000))
	case 1:
		i := script.Int(2)
		if s, err := pair[i].Transport.Connect(ghost); err == nil {
			u.witnesses[i].Send(s, nal.KindPut, 8, nal.FlagRespond)
		}
	case 2, 3, 4, 5, 6:
		f := frame{
			op: op(script.Int(int(opHealth) + 2)), id: naltest.Pick(script, u.ids...), backward: script.Int(2) == 1,
			ends: ends{address(), address()}, window: MinCredit + uint32(script.Number()), taken: script.Number(),
			verdict: verdict{reason(script.Int(int(crowded) + 2)), address()},
		}
		var passed path
		for range naltest.Pick(script, 0, 0, 2, 1, 2*maxGateways-2, 2*maxGateways) {
			passed = passed.with(address())
		}
		if f.op == opData {
			passed = make(path, script.Number()%(maxData+2))
		}
		u.say(naltest.Pick(script, u.router, u.router, u.a), f, passed)
	default:
		naltest.Pick(script, u.router, u.vandal, u.router, u.a, u.b).Step()
	}
}

// checkAccounts holds that the router counts what it has, and has no more than it may.
func (u *abuse) checkAccounts() {
	r, live, queued := u.router.Transport.(stack).Relay, map[*crossing]bool{}, 0
	for l := range r.legs {
		if c, ok := l.owner.(*crossing); ok && !live[c] {
			live[c], queued = true, queued+c.size()
		}
	}
	if len(live) != r.crossings || queued != r.queued || queued > r.Buffer+len(live)*nal.HeaderSize {
		u.T.Fatalf("%d tunnels hold %d bytes, which the router counts as %d and %d", len(live), queued, r.crossings, r.queued)
	}
}

// finish holds that the vandal has cost the others nothing, and leaves nothing behind.
func (u *abuse) finish() {
	u.exchange(8)
	u.Succeeded(u.Ops...)
	u.vandal.Close()
	u.RunUntil(func() bool { return u.witnesses[0].Open+u.witnesses[1].Open == 0 })
	if errors.Is(errors.Join(u.b.Causes...), nal.ErrProtocol) { // b hears only from the router
		u.T.Errorf("the router has passed nonsense on: %v", u.b.Causes)
	}
	u.a.Close()
	u.b.Close()
	r := u.router.Transport.(stack).Relay
	u.RunUntil(func() bool { return len(r.hops) == 0 })
	u.checkAccounts()
}

// FuzzRelay gives a router and a process any relay frames, while two others talk through them.
func FuzzRelay(f *testing.F) {
	for seed := range uint64(100) {
		f.Add(naltest.Noise(seed, 400))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		u := newAbuse(t)
		for script := naltest.Script(b[:min(len(b), 1000)]); script.More(); u.checkAccounts() {
			u.step(&script)
		}
		u.finish()
	})
}

func TestAnIDThatIsUsedAgainDoesNotClashOnTheNextHop(t *testing.T) {
	u := newAbuse(t)
	r, open := u.router.Transport.(stack).Relay, frame{op: opOpen, ends: ends{ghost, u.b.Host.Addr}, window: MinCredit}
	u.say(u.router, open, nil)
	u.RunUntil(func() bool { return len(u.b.Transport.(stack).hops) > 0 })
	u.router.Step()
	u.b.Stopped = true
	for range 10 { // these keep the far leg open after the near one has closed
		u.say(u.router, frame{op: opData}, nil)
	}
	u.say(u.router, frame{op: opClose}, nil)
	u.say(u.router, open, nil)
	u.RunUntil(func() bool { return r.opened+r.refused == 2 })
	u.b.Stopped = false
	u.checkAccounts()
	u.finish()
}
