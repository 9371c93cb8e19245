package link

import (
	"fmt"

	"portals/nal"
	"portals/nal/mem"
)

// LooseOverhead is how much longer an unreliable put's datagram is than its payload.
const LooseOverhead = overhead + nal.HeaderSize

// writeLoose sends an unreliable put as one datagram, outside the stream.
func (f *Flow) writeLoose(h *nal.Header, payload mem.Region) nal.Outcome {
	l := f.conn.link
	if l.unsent() > 0 || f.m.wire.Full() { // it does not overtake what has yet to leave
		l.markUrgent()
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
