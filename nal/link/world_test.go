package link

import (
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync"
	"testing"
	"time"

	"portals/nal"
	"portals/nal/mem"
	"portals/nal/naltest"
	"portals/nal/sys"
)

// poller is only ever stirred.
var poller = sync.OnceValues(sys.NewPoller)

var errRefused = &Refusal{errors.Join(nal.ErrUnreachable, errors.New("refused")), true}

// faults are the chances that something befalls a chunk or a datagram.
type faults struct{ loss, repeat, reorder, damage, reset, full float64 }

// world is a network of streams or of datagrams, under a seed and a fake clock.
type world struct {
	naltest.Job
	rng       *rand.Rand
	now       sys.Time
	datagrams bool
	mtu       int // what the senders are told
	realMTU   int // what gets through, if less
	maxChunk  int
	config    Config
	faults    faults
	severed   bool // nothing gets through
	nodes     []*node
	ends      []*end
	air       []packet
	carried   int // bytes
	pushes    int // calls that would be system calls
}

type node struct {
	*naltest.Process
	w    *world
	e    *Endpoint
	mux  *Mux
	dead bool
	full bool // its wire, until it next polls
}

func newWorld(t testing.TB, seed uint64, datagrams bool) *world {
	return &world{
		T: t, OwnUIDs: true, rng: rand.New(rand.NewPCG(seed, 0)), now: time.Second, datagrams: datagrams,
		mtu: ethernetMTU, maxChunk: maxLent,
	}
}

// eachCarrier runs a test over streams and over datagrams.
func eachCarrier(t *testing.T, test func(t *testing.T, w *world)) {
	t.Run("stream", func(t *testing.T) { test(t, newWorld(t, 1, false)) })
	t.Run("datagram", func(t *testing.T) { test(t, newWorld(t, 1, true)) })
}

func (w *world) chance(p float64) bool { return p > 0 && w.rng.Float64() < p }

func (w *world) add(environ ...string) *node {
	w.nodes = append(w.nodes, nil)
	return w.boot(len(w.nodes)-1, environ...)
}

func (w *world) boot(i int, environ ...string) *node {
	p, err := poller()
	if err != nil {
		w.T.Fatal(err)
	}
	n := &node{w: w, Process: w.NewProcess(nal.MakeAddr(0x7f000001, uint32(2000+i)), p, environ...)}
	config := w.config
	config.Name, config.Dial, config.Lossy = "sim", n.dial, w.datagrams
	config.Key = func() ([]byte, error) { return []byte(n.Host.Settings.Key), nil }
	config.Now = func() sys.Time { return w.now }
	config.Random = func(b []byte) {
		for i := 0; i < len(b); i += 8 {
			binary.LittleEndian.PutUint64(b[i:], w.rng.Uint64())
		}
	}
	n.e = NewEndpoint(&n.Host, config, w.now)
	if w.datagrams {
		n.mux = NewMux(n.e, n)
	}
	w.nodes[i] = n
	return n
}

// kill stops n without a word. If noticed, its kernel closes its streams.
func (n *node) kill(noticed bool) {
	n.dead = true
	for _, e := range n.w.ends {
		if e.node == n {
			if e.closed, e.unnoticed = true, !noticed; !noticed {
				e.out = nil
			}
		}
	}
	for s := range n.Host.Sessions {
		s.Fail(errors.New("killed"))
	}
}

func (w *world) at(port uint16) *node {
	if i := int(port) - 2000; i >= 0 && i < len(w.nodes) && !w.nodes[i].dead {
		return w.nodes[i]
	}
	return nil
}

// send starts an operation as the engine does.
func (n *node) send(to *node, op *naltest.Op) *naltest.Op {
	s, err := n.e.Connect(to.Host.Addr)
	if err != nil {
		n.w.T.Fatal(err)
	}
	if s.Send(&op.Msg); !n.e.Extend() {
		n.e.Flush(n.w.now)
	}
	return op
}

func (n *node) put(to *node, length int) *naltest.Op {
	return n.send(to, n.w.NewOp(nal.KindPut, length, nal.FlagRespond))
}

func (n *node) poll() {
	if !n.dead {
		if n.full {
			n.full = false
			n.mux.Writable(n.w.now)
		}
		if n.e.Polled() {
			n.e.Release(n.w.now)
		}
		n.e.Tick(n.w.now)
	}
}

// step moves something that is in the network, and reports whether anything was.
func (w *world) step() bool {
	if w.datagrams {
		return w.moveDatagram()
	}
	w.ends = slices.DeleteFunc(w.ends, func(e *end) bool { return e.closed && (e.other == nil || e.other.closed) })
	start := w.rng.IntN(len(w.ends) + 1)
	for i := range w.ends {
		if !w.severed && w.ends[(start+i)%len(w.ends)].move() {
			return true
		}
	}
	return false
}

// runUntil runs until done, jumping to the next timer whenever nothing moves. It
// reports false if that takes longer than limit.
func (w *world) runUntil(limit time.Duration, done func() bool) bool {
	for deadline := w.now + limit; !done(); {
		if w.now >= deadline {
			return false
		}
		next := deadline
		for _, n := range w.nodes {
			if n.poll(); n.full && !n.dead {
				next = w.now
			} else if !n.dead {
				next = min(next, n.e.Arm())
			}
		}
		if w.now += time.Microsecond; !w.step() && !done() {
			w.now = max(w.now, next)
		}
	}
	return true
}

func (w *world) pass(d time.Duration) { w.runUntil(d, func() bool { return false }) }

// finish runs until every operation has completed and every frame is acknowledged.
func (w *world) finish() {
	w.T.Helper()
	if !w.runUntil(2*time.Minute, func() bool {
		return w.Open == 0 && !slices.ContainsFunc(w.nodes, func(n *node) bool {
			return !n.dead && slices.ContainsFunc(n.e.agenda, (*Link).unacknowledged)
		})
	}) {
		w.T.Fatalf("stuck with %d operations open", w.Open)
	}
}

// end is one end of a stream, and its Pipe.
type end struct {
	node      *node
	conn      *Conn
	other     *end // nil until accepted
	port      uint16
	out       []byte
	room      int
	closed    bool
	unnoticed bool // the other end learns of the close only by sending
}

func (n *node) dial(c *Conn) (Pipe, error) {
	if n.mux != nil {
		return n.mux.Dial(c)
	}
	e := n.newEnd()
	e.conn, e.port = c, uint16(c.Peer().PID())
	return e, nil
}

func (n *node) newEnd() *end {
	e := &end{node: n, room: 16 << 10 << n.w.rng.IntN(6)}
	n.w.ends = append(n.w.ends, e)
	return e
}

func (e *end) Push() {
	list := e.conn.Gather(make([]mem.Segment, 0, 8), maxLent)
	if len(list) > 0 {
		e.node.w.pushes++
	}
	for ; len(list) > 0 && len(e.out) < e.room; list = e.conn.Gather(list[:0], maxLent) {
		n := min(int(list[0].Len), e.room-len(e.out))
		e.out = append(e.out, list[0].Bytes()[:n]...)
		e.conn.Advance(n)
	}
}

func (e *end) Close(orderly bool) {
	w := e.node.w
	e.closed, e.unnoticed = true, w.severed
	if !orderly && (w.severed || w.chance(0.5)) { // otherwise it was already on its way
		e.out = nil
	}
}

// move delivers a chunk of what e has sent, or the news that it has closed.
func (e *end) move() bool {
	w, to := e.node.w, e.other
	switch {
	case to == nil && e.closed:
		return false
	case to == nil && w.at(e.port) == nil:
		e.conn.Break(errRefused)
	case to == nil:
		e.other = w.at(e.port).newEnd()
		e.other.other, e.other.conn = e, e.other.node.e.Accept(e.other)
	case to.closed && to.unnoticed && len(e.out) > 0:
		to.unnoticed, to.out = false, nil
	case to.closed, len(e.out) == 0 && (!e.closed || e.unnoticed):
		return false
	case len(e.out) == 0, w.chance(w.faults.reset):
		to.conn.Break(errors.New("reset"))
	default:
		n := min(len(e.out), 1+w.rng.IntN(2<<w.rng.IntN(20)), w.maxChunk)
		chunk := e.out[:n:n]
		if !w.chance(w.faults.repeat) {
			e.out = e.out[n:]
		}
		if w.carried += n; !w.chance(w.faults.loss) {
			to.take(w.mangle(chunk))
		}
		if !e.closed {
			e.conn.Writable()
		}
	}
	return true
}

// take reads b as a socket would: in place if it can.
func (e *end) take(b []byte) {
	e.node.e.SetTime(e.node.w.now)
	if landing := e.conn.Landing(); landing.Len() > 0 {
		n := min(landing.Len(), uint64(len(b)))
		landing.Slice(0, n).Store(b)
		e.conn.Landed(int(n), b[n:])
	} else {
		e.conn.Receive(b)
	}
	e.node.e.Flush(e.node.w.now)
}

func (w *world) mangle(b []byte) []byte {
	if w.chance(w.faults.damage) {
		b = slices.Clone(b)
		b[w.rng.IntN(min(len(b), 1<<w.rng.IntN(18)))] ^= 1 << w.rng.IntN(8)
	}
	return b
}

type packet struct {
	from  *node
	to    netip.AddrPort
	bytes []byte
}

func (n *node) address() netip.AddrPort {
	return netip.AddrPortFrom(n.Host.Addr.IP(), uint16(n.Host.Addr.PID()))
}

func (n *node) Full() bool             { return n.full }
func (n *node) MTU(netip.AddrPort) int { return n.w.mtu }

func (n *node) Send(to netip.AddrPort, b []byte, size int) {
	if n.full {
		return
	}
	n.w.pushes++
	n.full = n.w.chance(n.w.faults.full)
	for datagram := range slices.Chunk(b, size) {
		if len(datagram) > n.w.mtu {
			n.w.T.Fatalf("a datagram of %d bytes exceeds the MTU", len(datagram))
		}
		if !n.dead && (n.w.realMTU == 0 || len(datagram) <= n.w.realMTU) {
			n.w.air = append(n.w.air, packet{n, to, slices.Clone(datagram)})
		}
	}
}

func (w *world) moveDatagram() bool {
	if len(w.air) == 0 {
		return false
	}
	if w.chance(w.faults.reorder) {
		i := w.rng.IntN(len(w.air))
		w.air[0], w.air[i] = w.air[i], w.air[0]
	}
	p := w.air[0]
	if w.air = w.air[1:]; w.chance(w.faults.repeat) {
		w.air = append(w.air, p)
	}
	w.carried += len(p.bytes)
	switch to := w.at(p.to.Port()); {
	case w.severed || w.chance(w.faults.loss):
	case to == nil && !p.from.dead:
		p.from.mux.Bounced(p.bytes, errRefused)
	case to == nil:
	case w.chance(w.faults.reset):
		to.mux.Receive(p.from.address(), resetDatagram(le.Uint64(p.bytes[idAt:])), w.now)
	default:
		to.mux.Receive(p.from.address(), w.mangle(p.bytes), w.now)
		to.e.Flush(w.now)
	}
	return true
}
