package link

import (
	"errors"
	"net/netip"

	"portals/nal"
	"portals/nal/sys"
)

// maxTrain is the most datagrams in one call to Wire.Send.
const maxTrain = 64

// Wire sends datagrams, which it may lose, repeat, delay or damage.
type Wire interface {
	// Send sends b cut into datagrams of size bytes, the last of which may be
	// shorter. b is at most MaxDatagram long, and is not kept. Errors come later,
	// through Mux.Bounced.
	Send(to netip.AddrPort, b []byte, size int)
	// Full reports whether sending should wait for Mux.Writable.
	Full() bool
	// MTU returns the longest datagram that is thought to reach an address whole.
	MTU(to netip.AddrPort) int
}

// Mux runs an endpoint's flows over one Wire.
type Mux struct {
	e       *Endpoint
	wire    Wire
	flows   map[uint64]*Flow
	stalled []*Flow // waiting for the wire
	buffer  []byte  // for the datagrams being sent
}

// NewMux returns a Mux, whose Dial the endpoint is to be configured with.
func NewMux(e *Endpoint, w Wire) *Mux {
	return &Mux{e: e, wire: w, flows: make(map[uint64]*Flow), buffer: make([]byte, MaxDatagram)}
}

func (m *Mux) newFlow(id uint64, peer netip.AddrPort) *Flow {
	f := &Flow{m: m, id: id, peer: peer}
	m.flows[id] = f
	return f
}

// Dial is Config.Dial.
func (m *Mux) Dial(c *Conn) (Pipe, error) {
	port, _ := c.Peer().Port()
	f := m.newFlow(m.e.newStamp(), netip.AddrPortFrom(c.Peer().IP(), port))
	f.conn, c.flow = c, f
	return f, nil
}

var errReset = errors.New("the peer has no such connection")

// Receive acts on a datagram from anybody, and does not keep it.
func (m *Mux) Receive(from netip.AddrPort, b []byte, now sys.Time) {
	m.e.SetTime(now)
	stats := &m.e.host.Stats
	if len(b) < resetSize {
		stats[nal.DropDamaged]++
		return
	}
	id := le.Uint64(b[idAt:])
	f := m.flows[id]
	sealed := (b[0] == kindStream || b[0] == kindLoose) && len(b) >= overhead
	body := b[plainSize:]
	switch {
	case sealed && f != nil:
		f.receiveSealed(b)
	case sealed:
		stats[nal.DropNoReceiver]++
		m.send(from, resetDatagram(id))
	case isReset(b):
		if f != nil {
			f.lost(errReset)
		}
	case b[0] != kindSetup || len(body) != greetingSize && len(body) != helloSize || !intact(body):
		stats[nal.DropDamaged]++
	case f != nil:
		f.receiveSetup(body)
	case len(body) == greetingSize:
		f = m.newFlow(id, from)
		f.conn = m.e.Accept(f)
		f.conn.flow = f
		f.receiveSetup(body)
	default:
		m.send(from, resetDatagram(id))
	}
}

func (m *Mux) send(to netip.AddrPort, datagram []byte) { m.wire.Send(to, datagram, len(datagram)) }

// Bounced says that a datagram, which began with quote, could not be delivered.
// cause is as for Conn.Break.
func (m *Mux) Bounced(quote []byte, cause error) {
	if len(quote) < plainSize {
		return
	}
	if quote[0] == kindLoose {
		m.e.host.Stats[nal.DropNoReceiver]++
	}
	f := m.flows[le.Uint64(quote[idAt:])]
	var refusal *Refusal
	switch {
	case f == nil || !errors.As(cause, &refusal):
	case !f.conn.Proven():
		f.lost(cause)
	case refusal.Final: // the next dial finds out whether that is still so
		f.lost(refusal.Cause)
	}
}

// Unsendable is Bounced for an error that is known at once, from within Wire.Send.
func (m *Mux) Unsendable(datagram []byte, cause error) {
	if f := m.flows[le.Uint64(datagram[idAt:])]; f != nil && f.conn.dialer && !f.conn.Proven() {
		f.unsendable = cause
		f.conn.link.wake(0)
	}
}

// PathChanged says that Wire.MTU may have a new answer.
func (m *Mux) PathChanged() {
	for _, f := range m.flows {
		f.mtuUntil = 0
	}
}

// Writable says that the wire is no longer Full.
func (m *Mux) Writable(now sys.Time) {
	m.e.SetTime(now)
	stalled := m.stalled
	m.stalled = nil
	for _, f := range stalled {
		f.stalled = false
		f.conn.Writable()
	}
}
