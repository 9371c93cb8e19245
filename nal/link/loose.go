package link

import (
	"fmt"
	"net/netip"

	"portals/nal"
	"portals/nal/mem"
	"portals/nal/sys"
)

// LooseOverhead is how much longer an unreliable put's datagram is than its payload.
const LooseOverhead = overhead + nal.HeaderSize

// adjoin returns a flow for the unreliable puts of a Paired pipe, or nil to send
// them in the stream. Both ends derive its id, so it needs no set-up.
func (m *Mux) adjoin(c *Conn) *Flow {
	id := c.derive(forFlowID, true, nil)
	port, _ := c.Peer().Port()
	f := m.newFlow(le.Uint64(id[:]), netip.AddrPortFrom(c.Peer().IP(), port))
	if f.conn = c; f.deriveKeys() != nil {
		f.Close(true)
		return nil
	}
	return f
}

// ReceiveLoose is Receive for the Wire of Paired pipes, which carries nothing else
// and answers no stranger.
func (m *Mux) ReceiveLoose(b []byte, now sys.Time) {
	m.e.SetTime(now)
	if len(b) < overhead || b[0] != kindLoose {
		m.e.host.Stats[nal.DropDamaged]++
	} else if f := m.flows[le.Uint64(b[idAt:])]; f == nil {
		m.e.host.Stats[nal.DropNoReceiver]++
	} else {
		f.receiveSealed(b)
	}
}

// writeLoose sends an unreliable put as one datagram, outside the stream.
func (f *Flow) writeLoose(h *nal.Header, payload mem.Region) nal.Outcome {
	l := f.conn.link
	if l.unsent() > 0 || f.stall() { // it does not overtake what has yet to leave
		if l.written || l.heldOn != nil { // otherwise the pipe is full, and says when it has room
			l.markUrgent()
		}
		return nal.Full
	}
	size := LooseOverhead + int(payload.Len())
	if size > f.pathMTU() {
		l.e.host.Stats[nal.DropOversized]++
		return nal.Written
	}
	datagram := f.m.buffer[:size]
	h.Encode((*[nal.HeaderSize]byte)(datagram[sealSize:]))
	if !payload.Load(datagram[sealSize+nal.HeaderSize:]) {
		return nal.Faulted
	}
	f.stamp(datagram, kindLoose, 0, false)
	f.m.send(f.peer, datagram)
	return nal.Written
}

func (c *Conn) receiveLoose(b []byte) {
	l, h := c.link, &c.e.loose
	if len(b) >= nal.HeaderSize {
		h.Decode((*[nal.HeaderSize]byte)(b))
	}
	if len(b) < nal.HeaderSize || h.Kind != nal.KindPut || h.Flags&^nal.FlagsNI != nal.FlagUnreliable {
		l.fail(fmt.Errorf("%w: a loose datagram is not an unreliable put", nal.ErrProtocol))
	} else if err := l.session.Receive(h, b[nal.HeaderSize:]); err != nil {
		l.fail(err)
	}
}
