package link

import (
	"cmp"
	"math"
	"net/netip"
	"slices"
	"time"

	"portals/nal"
	"portals/nal/sys"
)

const (
	// A set-up message is repeated after this long, then twice as long each time.
	firstSetupRetry = 10 * time.Millisecond
	// reportDelay is how long a report waits for a datagram to ride on.
	reportDelay = time.Millisecond
	// earlyWeight is what keeping a datagram costs besides its bytes.
	earlyWeight = 64
)

// Flow is a Pipe made of datagrams. It cuts the link's stream to the path's size,
// sends again what is lost, straight from the link's log, and puts what arrives
// back in order. Every datagram has a number of its own, even a repeat.
type Flow struct {
	m       *Mux
	conn    *Conn
	id      uint64
	peer    netip.AddrPort
	stalled bool
	gone    bool // the peer needs no reset

	setup      []byte // the last set-up datagram sent
	unsendable error  // why it could not be
	ours, them sealer

	got        report
	gotAt      sys.Time // when got.largest arrived
	unreported int      // datagrams with stream bytes since our last report
	reportAt   sys.Time // when to send one alone, if any are
	early      []earlyBytes

	sender
}

// earlyBytes have arrived ahead of their turn.
type earlyBytes struct {
	offset uint64
	bytes  []byte
}

// Close is Pipe's.
func (f *Flow) Close(orderly bool) {
	delete(f.m.flows, f.id)
	f.dropEarly(len(f.early))
	if !orderly && !f.gone && f.conn.link != nil {
		f.m.send(f.peer, resetDatagram(f.id))
	}
}

// lost breaks a flow of which the peer knows nothing.
func (f *Flow) lost(cause error) {
	f.gone = true
	f.conn.Break(cause)
}

func (f *Flow) dropEarly(n int) {
	for _, early := range f.early[:n] {
		f.m.e.holding -= len(early.bytes) + earlyWeight
	}
	clear(f.early[:n])
	f.early = f.early[n:]
}

func (f *Flow) pushSetup() {
	c := f.conn
	f.setup = append(plain(kindSetup, f.id), c.out...)
	c.Advance(len(c.out))
	f.m.send(f.peer, f.setup)
	if c.dialer {
		f.wakeAt(&f.resendAt, f.backedOff(firstSetupRetry))
	}
}

// receiveSetup takes a whole set-up message. Only the dialer has a timer for them:
// the acceptor repeats its answer when it is asked again.
func (f *Flow) receiveSetup(message []byte) {
	c := f.conn
	if c.state == attached || len(message) != c.setupSize() {
		if !c.dialer && plainSize+len(message) == len(f.setup) {
			f.m.send(f.peer, f.setup)
		}
		return
	}
	// The dialer needs its keys once greeted, for frames that overtake the hello. The
	// acceptor derives none for a mere greeting, which may be one of a flood.
	if !c.dialer && c.state == awaitingHello {
		f.takeKeys()
	}
	if c.Receive(message); c.dialer && c.state == awaitingHello {
		f.takeKeys()
	}
	f.deliverEarly()
}

func (f *Flow) takeKeys() {
	if err := f.deriveKeys(); err != nil {
		f.conn.Break(&Refusal{err, true})
	}
}

func (f *Flow) deriveKeys() (err error) {
	c := f.conn
	if f.ours, err = newSealer(c.derive(forDatagram, c.dialer, nil)); err == nil {
		f.them, err = newSealer(c.derive(forDatagram, !c.dialer, nil))
	}
	return err
}

// attach is called as the flow's connection becomes its link's.
func (f *Flow) attach() {
	f.got.delivered = f.conn.link.received
	f.resendAt, f.probes = 0, 0
}

func (f *Flow) receiveSealed(b []byte) {
	c, e := f.conn, f.m.e
	if c.link == nil || !f.them.verify(b) {
		e.host.Stats[nal.DropWrongKey]++
		return
	}
	var s seal
	s.decode(b)
	if !f.got.isNew(s.number) {
		e.host.Stats[nal.DropReplayed]++
		return
	}
	payload := b[sealSize : len(b)-tagSize]
	isStream := s.kind == kindStream && len(payload) > 0
	// The acceptor's first frames may overtake its hello. They are held.
	inTurn := c.state == attached && s.offset <= f.got.delivered
	if isStream && !inTurn && !f.keepEarly(s.offset, payload) {
		return
	}
	if s.number > f.got.largest {
		f.gotAt = e.now
	}
	f.got.add(s.number)
	if isStream {
		f.oweReport(s.ask || !inTurn || len(f.early) > 0)
	}
	if c.state != attached {
		return
	}
	c.link.heard = true
	f.onReport(&s)
	switch {
	case s.kind == kindLoose:
		c.receiveLoose(payload)
	case isStream && inTurn:
		f.deliver(s.offset, payload)
		f.deliverEarly()
	}
	if c.state == attached && (f.reportDue() || f.blocked && f.hasWindow() || len(f.missing) > 0) {
		c.link.markUrgent()
		if f.unreported >= reportSpan/2 {
			f.Push() // before the oldest falls out of the report
		}
	}
}

func (f *Flow) oweReport(atOnce bool) {
	if f.unreported++; atOnce || f.unreported >= reportSpan/2 {
		f.reportAt = f.m.e.now
	} else if f.unreported == 1 {
		f.wakeAt(&f.reportAt, reportDelay)
	}
}

func (f *Flow) reportDue() bool { return f.unreported > 0 && f.reportAt <= f.m.e.now }

// keepEarly reports false if it cannot keep the bytes, which then count as lost.
func (f *Flow) keepEarly(offset uint64, b []byte) bool {
	i, found := slices.BinarySearchFunc(f.early, offset, func(e earlyBytes, offset uint64) int {
		return cmp.Compare(e.offset, offset)
	})
	if found && len(f.early[i].bytes) >= len(b) {
		return true
	}
	if !f.m.e.hold(len(b)+earlyWeight, f.m.e.config.ReceiveCap/2) { // the rest is for frames whose turn it is
		return false
	}
	f.early = slices.Insert(f.early, i, earlyBytes{offset, slices.Clone(b)})
	return true
}

// deliver passes on whatever is new in bytes that start at or before their turn.
func (f *Flow) deliver(offset uint64, b []byte) {
	if skip := f.got.delivered - offset; skip < uint64(len(b)) {
		f.got.delivered += uint64(len(b)) - skip
		f.conn.Receive(b[skip:])
	}
}

func (f *Flow) deliverEarly() {
	for f.conn.state == attached && len(f.early) > 0 && f.early[0].offset <= f.got.delivered {
		first := f.early[0]
		f.dropEarly(1)
		f.deliver(first.offset, first.bytes)
	}
}

// stamp fills in the head and the tag of a datagram.
func (f *Flow) stamp(datagram []byte, kind uint8, offset uint64, ask bool) {
	f.number++
	delay := min((f.m.e.now-f.gotAt)/time.Microsecond, math.MaxUint16)
	s := seal{kind: kind, ask: ask, delay: uint16(delay), id: f.id, number: f.number, offset: offset, report: f.got}
	s.encode(datagram)
	f.ours.sign(datagram)
	f.unreported = 0
}

// wakeAt sets one of the flow's deadlines, which its link's Tick looks after.
func (f *Flow) wakeAt(deadline *sys.Time, after sys.Time) {
	*deadline = f.m.e.now + after
	f.conn.link.wake(*deadline)
	f.conn.link.listen()
}

// busy reports whether the flow has a timer running.
func (f *Flow) busy() bool { return f.resendAt != 0 || f.unreported > 0 }

func (f *Flow) tick() {
	c, e := f.conn, f.m.e
	if f.unsendable != nil && c.state != attached {
		f.lost(f.unsendable)
		return
	}
	if f.resendAt != 0 && f.resendAt <= e.now {
		if c.state == attached {
			f.onTimeout()
		} else {
			f.m.send(f.peer, f.setup)
			f.probes++
			f.resendAt = e.now + f.backedOff(firstSetupRetry)
		}
	}
	if c.state == attached && (f.reportDue() || f.mayProbe) {
		c.link.markUrgent()
	}
	if f.resendAt != 0 {
		c.link.wake(f.resendAt)
	}
	if f.unreported > 0 && f.reportAt > e.now {
		c.link.wake(f.reportAt)
	}
}
