package route

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"

	"portals/nal"
	"portals/nal/mem"
	"portals/nal/naltest"
	"portals/nal/settings"
	"portals/nal/sys"
	"portals/nal/tcp"
)

// stack drives a relay and its carrier as one transport.
type stack struct {
	*Relay
	carrier Carrier
}

func (s stack) Poll() bool        { found := s.Relay.Poll(); return s.carrier.Poll() || found }
func (s stack) Tick(now sys.Time) { s.Relay.Tick(now); s.carrier.Tick(now) }
func (s stack) Flush()            { s.Relay.Flush(); s.carrier.Flush() }
func (s stack) Close()            { s.Relay.Close(); s.carrier.Close() }

// world is a router at 127.0.0.1, and two processes that reach each other through it.
type world struct {
	*naltest.Loopback
	router, a, b *naltest.Node
}

func newWorld(t *testing.T, limits Limits) *world {
	w := new(world)
	w.Loopback = naltest.NewLoopback(t, func(h *nal.Host) (nal.Transport, error) {
		carrier, err := tcp.Open(h)
		if err != nil {
			return nil, err
		}
		s := stack{carrier: carrier.(Carrier)}
		iface := Iface{h, []Carrier{s.carrier}}
		if w.router == nil {
			s.Relay, err = NewRouter([]Iface{iface}, nil, limits)
		} else {
			s.Relay, err = New(iface, h.Settings.Routes)
		}
		return s, err
	})
	add := func(nid uint32, environ ...string) *naltest.Node {
		for {
			n, err := w.AddAt(nal.MakeAddr(nid, rand.Uint32N(settings.GatewayPID)), environ...)
			if err == nil {
				return n
			}
			if !errors.Is(err, syscall.EADDRINUSE) {
				t.Fatal(err)
			}
		}
	}
	w.router = add(0x7f000001)
	routes := fmt.Sprintf("PTL_ROUTES=127.1.0.0/16 via %v", w.router.Host.Addr)
	w.a, w.b = add(0x7f010001, routes), add(0x7f010002, routes)
	return w
}

func (w *world) exchange(lengths ...int) {
	var ops []*naltest.Op
	for _, n := range lengths {
		ops = append(ops, w.a.Put(w.b.Host.Addr, n), w.b.Put(w.a.Host.Addr, n))
	}
	w.Finish()
	w.Succeeded(ops...)
}

func TestATunnelCarriesEveryLengthAndLeavesNothingBehind(t *testing.T) {
	for _, credit := range []uint32{MinCredit, MaxCredit} {
		w := newWorld(t, Limits{Credit: credit, Buffer: 8 << 20})
		w.exchange(0, 1, MinCredit, maxData, maxData+1, 300<<10)
		r := w.router.Transport.(stack).Relay
		if r.forwarded < 600<<10 {
			t.Errorf("the router forwarded only %d bytes", r.forwarded)
		}
		w.a.Close()
		w.b.Close()
		w.RunUntil(func() bool { return r.crossings == 0 && r.queued == 0 && len(r.hops) == 0 })
	}
}

func TestNonsenseFromANeighbourCostsOnlyItsOwnHop(t *testing.T) {
	w := newWorld(t, Limits{Credit: MinCredit, Buffer: 1 << 20})
	w.exchange(8)
	faulty, random := w.Add(), rand.New(rand.NewPCG(1, 2))
	targets := []nal.Addr{w.a.Host.Addr, w.router.Host.Addr, faulty.Host.Addr}
	for range 200 {
		s, err := faulty.Transport.(stack).carrier.Connect(w.router.Host.Addr)
		if err != nil {
			t.Fatal(err)
		}
		for range 4 {
			f := frame{
				op: op(random.IntN(int(opHealth) + 2)), id: random.Uint64N(2), backward: random.IntN(4) == 0,
				ends: ends{faulty.Host.Addr, targets[random.IntN(len(targets))]}, window: random.Uint32N(8 * MinCredit),
				taken: random.Uint64(), reason: reason(random.IntN(int(crowded) + 2)),
			}
			h := f.header()
			s.Relay(&h, mem.Of(make([]byte, []int{0, 0, passageSize, 5}[random.IntN(4)])))
		}
		w.RunUntil(func() bool { return s.Failed() || !s.Blocked() && s.Load().CreditUsed == 0 })
	}
	if !slices.ContainsFunc(w.router.Causes, func(cause error) bool { return errors.Is(cause, errFrame) }) {
		t.Errorf("no frame was found malformed: %v; %v", w.router.Causes, faulty.Causes)
	}
	w.exchange(8, 100<<10)
}
