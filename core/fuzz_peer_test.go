package core_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"

	"portals/core"
	"portals/nal"
	"portals/nal/mem"
	"portals/nal/naltest"
	"portals/nal/network"
	"portals/nal/route"
	"portals/nal/settings"
	"portals/nal/sys"
)

const (
	routerNID = 0x7f000001
	mockNID   = 0x7f010001
)

// stack drives an interface's transports as one.
type stack struct {
	nal.Transport // the last, for what a mock does not need of the others
	network       *network.Network
	all           []nal.Transport
}

func openStack(h *nal.Host) (nal.Transport, error) {
	n, err := network.Open(h, network.Iface{Name: "lo", NID: h.Addr.NID()}, h.Addr.PID())
	if err != nil {
		return nil, err
	}
	all := n.Transports()
	s := &stack{all[len(all)-1], n, all}
	if h.Addr.NID() == routerNID {
		router := must(route.NewRouter([]route.Iface{n.Carriers()}, nil, route.Limits{Credit: route.MaxCredit, Buffer: 8 << 20}))
		s.all = append([]nal.Transport{router}, all...)
	}
	return s, nil
}

func (s *stack) each(f func(nal.Transport)) {
	for _, t := range s.all {
		f(t)
	}
}

func (s *stack) Connect(to nal.Addr) (*nal.Session, error) { return s.network.To(to), nil }
func (s *stack) Tick(now sys.Time)                         { s.each(func(t nal.Transport) { t.Tick(now) }) }
func (s *stack) Flush()                                    { s.each(nal.Transport.Flush) }
func (s *stack) Close()                                    { s.network.Close() }

func (s *stack) Poll() (worked bool) {
	s.each(func(t nal.Transport) { worked = t.Poll() || worked })
	return worked
}

// deaf never answers a short request.
type deaf struct{ *naltest.Witness }

func (d deaf) Deliver(*nal.Session, *nal.Header, []byte) { d.Requests++ }

// victim is an engine among mock peers.
type victim struct {
	*core.Engine
	environ []string

	*naltest.Loopback
	arena      *arena
	ni, eq, md core.Handle
	id         core.Process
	ends       []int // how often each of its operations has ended
}

func newVictim() *victim {
	v := new(victim)
	v.Engine = core.New(func() []string { return v.environ }, nil)
	return v
}

// add starts a mock at a well-known pid, which a router needs.
func (v *victim) add(nid uint32, environ ...string) *naltest.Node {
	for {
		n, err := v.AddAt(nal.MakeAddr(nid, rand.Uint32N(settings.GatewayPID)), environ...)
		if !errors.Is(err, syscall.EADDRINUSE) {
			return must(n, err)
		}
	}
}

// open gives the victim an NI with each kind of entry, and returns the settings for its peers.
func (v *victim) open(t *testing.T, name string) (environ []string) {
	v.arena, v.ends = newArena(t), nil
	v.Loopback, environ = naltest.NewLoopback(t, openStack), []string{"PTL_NALS=" + name}
	v.Init()
	t.Cleanup(v.close)
	if name == route.Name {
		environ = []string{"PTL_NALS=tcp"}
		router := v.add(routerNID, environ...).Host.Addr
		environ = append(environ, fmt.Sprint("PTL_ROUTES=127.0.0.1 via ", router, " 127.1.0.0/16 via ", router))
	}
	v.environ = slices.Concat(environ, []string{"PTL_IFACE_NAME=lo", "PTL_KEY=for tests", "PTL_LOG_LEVEL=silent"})
	ni, _, err := v.NIInit(core.IfaceDefault, core.NINoMatching|core.NIPhysical, core.PIDAny, &core.Limits{UnexpectedHeaders: 4})
	v.ni = must(ni, err)
	v.id, v.eq = must(v.PhysID(ni)), must(v.EQAlloc(ni, 1024))

	const both, size = core.MEOpPut | core.MEOpGet, naltest.Exposure
	a := v.arena
	source := a.expose(100, size)
	v.md = must(v.MDBind(ni, &core.MD{Start: source.Base, Length: size, Options: core.MDSendDisable, EQ: v.eq, CT: core.CTNone}))
	for _, le := range []struct {
		mem.Segment
		options uint32
		list    core.List
	}{
		{a.expose(size+200, size), both, core.PriorityList},
		{a.vector(a.expose(2*size+300, 5), a.expose(2*size+400, 3000)), both | core.IOVec, core.PriorityList},
		{a.expose(2*size+4000, 1000), both, core.OverflowList},
		{mem.Segment{Base: a.at(2*size + 6000), Len: size}, core.MEOpGet, core.PriorityList},
	} {
		portal := must(v.PTAlloc(ni, core.PTFlowControl, v.eq, core.PTAny))
		must(0, v.Append(&core.Append{NI: ni, Portal: portal, List: le.list, ME: core.ME{
			Start: le.Base, Length: le.Len, Options: le.options, CT: core.CTNone, UID: core.UIDAny,
		}}, core.ListStyle, false))
	}
	return environ
}

// close keeps the mocks running while the victim takes its leave.
func (v *victim) close() {
	var closed atomic.Bool
	go func() {
		v.Fini()
		closed.Store(true)
	}()
	v.RunUntil(closed.Load)
}

// ask starts a put and a get.
func (v *victim) ask(peer nal.Addr, length uint64) {
	for _, kind := range []nal.Kind{nal.KindPut, nal.KindGet} {
		op := core.Op{Kind: kind, PutMD: v.md, GetMD: v.md, Length: length, Target: peer, Ack: core.FullAck, UserPtr: uintptr(len(v.ends))}
		v.ends = append(v.ends, 0)
		must(0, v.Submit(&op, false))
	}
}

// settled takes the victim's events, and reports whether all its operations have ended.
func (v *victim) settled() bool {
	events := make([]core.Event, 64)
	_, n, _ := v.EQTake([]core.Handle{v.eq}, events, 1, 0) // none may have come
	for _, ev := range events[:n] {
		if v.arena.checkEvent(&ev); ev.Kind == core.EventAck || ev.Kind == core.EventReply {
			v.ends[ev.UserPtr]++
		}
	}
	return n == 0 && !slices.Contains(v.ends, 0)
}

func (v *victim) peersLost() uint64 { return must(v.NIStat(v.ni, uint32(nal.PeersLost))) }

// frame is what a vandal sends. No payload describes any memory.
type frame struct {
	header  *nal.Header
	payload []byte
}

// suffer has a peer send frames, of which one breaks the protocol, while it owes the victim
// answers. It must lose its link, and cost the victim nothing else.
func (v *victim) suffer(t *testing.T, name string, frames ...frame) {
	environ := v.open(t, name)
	vandal, bystander := v.add(mockNID, environ...), v.add(mockNID, environ...)
	sink, served := deaf{naltest.NewWitness(t)}, bystander.Suspect(v.id)
	vandal.Host.Sink = sink
	serve := func() {
		for _, kind := range []nal.Kind{nal.KindPut, nal.KindGet} {
			served.Send(must(bystander.Transport.Connect(v.id)), kind, naltest.Exposure, nal.FlagRespond)
			if v.RunUntil(func() bool { return served.Open == 0 }); served.Last != (nal.Result{Length: naltest.Exposure}) {
				t.Fatalf("the bystander's request ended with %+v", served.Last)
			}
		}
	}
	serve()
	v.ask(vandal.Host.Addr, 8)
	v.RunUntil(func() bool { return sink.Requests == 2 })
	if used := must(v.PeerNAL(v.ni, vandal.Host.Addr)); used != name {
		t.Fatalf("the vandal is reached by %q", used)
	}
	v.ask(vandal.Host.Addr, naltest.Exposure)
	s := slices.Collect(maps.Keys(vandal.Host.Sessions))
	link := s[slices.IndexFunc(s, func(s *nal.Session) bool { return s.Peer == v.id })]
	for _, f := range frames {
		link.Relay(f.header, mem.Of(f.payload))
	}
	if vandal.Transport.Flush(); name == "shm" { // it need not read the answers, and be the first to object
		vandal.Stopped = true
		v.RunUntil(func() bool { return v.peersLost() > 0 })
		vandal.Stopped = false
	}
	v.RunUntil(func() bool { return v.settled() && link.Failed() })
	serve()
	if v.settled(); slices.Max(v.ends) > 1 || len(bystander.Causes) > 0 {
		t.Errorf("the victim's operations have ended %v times, and the bystander has lost links: %v", v.ends, bystander.Causes)
	}
}

// nonsense returns a script's frames, and then one that is sure to end the link.
func nonsense(script naltest.Script) (frames []frame) {
	for budget := 256 << 10; script.More() && len(frames) < 100; {
		h, payload := script.Frame(uint64(min(budget, 32<<10)))
		h.Flags &^= nal.FlagSilent // an operation that it ends would have no event to count
		frames, budget = append(frames, frame{h, payload}), budget-len(payload)
	}
	return append(frames, frame{header: &nal.Header{Kind: 0xff}})
}

func TestNonsenseCostsAPeerItsLinkAndNothingElse(t *testing.T) {
	const long = nal.FlagLong | nal.FlagRespond
	for _, name := range []string{"shm", "tcp", "udp", route.Name} {
		v := newVictim()
		for what, f := range map[string]frame{
			"an unknown kind":           {&nal.Header{Kind: 0xff}, nil},
			"a put without its payload": {&nal.Header{Kind: nal.KindPut, Length: 1 << 40}, make([]byte, 100)},
			"a run that is cut short":   {&nal.Header{Kind: nal.KindPut, Op: 1, Length: 40}, make([]byte, 40)},
			"a long atomic":             {&nal.Header{Kind: nal.KindAtomic, Length: 1 << 20, Flags: long}, nil},
			"a response to nothing":     {&nal.Header{Kind: nal.KindResponse, Cookie: 999}, nil},
			"a reply that is too long":  {&nal.Header{Kind: nal.KindResponse, Cookie: 1, Length: 9}, make([]byte, 9)},
			"a grant that is too long":  {&nal.Header{Kind: nal.KindGrant, Cookie: 2, Length: naltest.Exposure + 1}, nil},
			"data that was not granted": {&nal.Header{Kind: nal.KindGetData, Cookie: 3, Offset: naltest.Exposure}, make([]byte, 8)},
		} {
			t.Run(name+"/"+what, func(t *testing.T) {
				if v.suffer(t, name, f); v.peersLost() == 0 {
					t.Error("the victim did not object")
				}
			})
		}
		for seed := range uint64(20) {
			t.Run(fmt.Sprint(name, "/seed ", seed), func(t *testing.T) { v.suffer(t, name, nonsense(naltest.Noise(seed, 200))...) })
		}
	}
}

// FuzzRequests gives an engine any frames, from a peer on shm.
func FuzzRequests(f *testing.F) {
	for seed := range uint64(20) {
		f.Add(naltest.Noise(seed+20, 100))
	}
	v := newVictim()
	f.Fuzz(func(t *testing.T, script []byte) { v.suffer(t, "shm", nonsense(script)...) })
}
