package link

import (
	"slices"
	"time"

	"portals/nal"
	"portals/nal/sys"
)

// Loss detection and the congestion window follow RFC 9002, without pacing.
const (
	// A datagram is lost once this many later ones have arrived.
	reorderLimit = 3

	firstRTT   = 5 * time.Millisecond // until one is measured
	minTimeout = 500 * time.Microsecond
	maxTimeout = time.Second

	// The window is counted in bytes of the stream.
	firstWindow = 64 << 10 // or ten datagrams if less, but two at least
	maxWindow   = 2 << 20

	// A path that loses every long datagram, and says nothing, gets shorter ones: after
	// blackHoleRounds reports of nothing else, and for mtuLife.
	ethernetMTU     = 1472
	safeMTU         = 1200
	blackHoleRounds = 4
	mtuLife         = 10 * time.Second
)

// span is a run of the stream.
type span struct {
	offset uint64
	length int
}

func (s span) end() uint64 { return s.offset + uint64(s.length) }

// flight is a datagram whose fate is unknown.
type flight struct {
	span
	number uint64
	sentAt sys.Time
}

// sender is the half of a Flow that sends the stream.
type sender struct {
	number   uint64   // of the last datagram
	flights  []flight // from first on, by number
	first    int
	inFlight int    // their bytes
	arrived  uint64 // the peer has the stream up to here
	missing  []span // to be sent again

	window, threshold int
	recovery          uint64 // losses up to this number have been paid for
	unasked           int    // bytes sent since a report was asked for
	blocked           bool   // by the window

	rtt, rttSpread sys.Time
	resendAt       sys.Time // or zero
	lastAsked      bool     // the newest flight asked for a report
	probes         int      // timeouts in a row
	mayProbe       bool     // one datagram may exceed the window

	mtu      int
	mtuUntil sys.Time
	suspect  int // reports that have shown only long datagrams lost
}

// pathMTU returns the longest datagram to send.
func (f *Flow) pathMTU() int {
	if now := f.m.e.now; now >= f.mtuUntil {
		f.mtu, f.mtuUntil = min(max(f.m.wire.MTU(f.peer), 4*overhead), MaxDatagram), now+mtuLife
		if f.window == 0 {
			f.window, f.threshold = max(min(10*f.mtu, firstWindow), 2*f.mtu), maxWindow
		}
	}
	return f.mtu
}

func (f *Flow) datagramSize() int {
	if f.mayProbe && f.probes > 1 {
		return min(f.pathMTU(), safeMTU)
	}
	return f.pathMTU()
}

func (f *Flow) hasWindow() bool { return f.inFlight < f.window || f.mayProbe }

// Push is Pipe's.
func (f *Flow) Push() {
	c := f.conn
	if len(c.out) > 0 {
		f.pushSetup()
	}
	for c.state == attached && !f.stalled && f.pushTrain() {
	}
	if c.state == attached && f.reportDue() {
		datagram := f.m.buffer[:overhead]
		f.stamp(datagram, kindStream, 0, false)
		f.m.send(f.peer, datagram)
	}
}

// stall reports whether the wire is full. The flow is then told when it has room.
func (f *Flow) stall() bool {
	if m := f.m; !f.stalled && m.wire.Full() {
		f.stalled, m.stalled = true, append(m.stalled, f)
	}
	return f.stalled
}

// pushTrain sends as many datagrams as one call to the wire takes, and reports
// whether there may be more.
func (f *Flow) pushTrain() bool {
	m, log := f.m, &f.conn.link.log
	if f.stall() {
		return false
	}
	size, used := f.datagramSize(), 0
	for count := 0; count < maxTrain && used == count*size && used+size <= len(m.buffer) && f.hasWindow(); count++ {
		s, again := f.next(size - overhead)
		if s.length == 0 {
			break
		}
		datagram := m.buffer[used : used+overhead+s.length]
		if !log.read(datagram[sealSize:sealSize+s.length], s.offset) {
			f.conn.Fault()
			return false
		}
		f.launch(datagram, s, again)
		used += len(datagram)
	}
	more := len(f.missing) > 0 || f.conn.sent < log.end
	f.blocked, f.mayProbe = more && !f.hasWindow(), false
	if used > 0 {
		m.wire.Send(f.peer, m.buffer[:used], size)
		f.wakeAt(&f.resendAt, f.timeout())
	}
	return more && used > 0
}

// next takes up to most bytes to send, those that were lost first.
func (f *Flow) next(most int) (s span, again bool) {
	c, log := f.conn, &f.conn.link.log
	for len(f.missing) > 0 {
		front := &f.missing[0]
		if from := max(front.offset, log.start, f.arrived); from < front.end() {
			s = span{from, min(int(front.end()-from), most)}
			*front = span{s.end(), int(front.end() - s.end())}
		} else {
			front.length = 0
		}
		if front.length == 0 {
			f.missing = f.missing[1:]
		}
		if s.length > 0 {
			f.m.e.host.Stats[nal.BytesResent] += uint64(s.length)
			return s, true
		}
	}
	s = span{c.sent, int(min(log.end-c.sent, uint64(most)))}
	c.Advance(s.length)
	return s, false
}

func (f *Flow) launch(datagram []byte, s span, again bool) {
	f.inFlight += s.length
	f.unasked += s.length
	f.mayProbe = false
	if f.lastAsked = again || f.unasked >= f.window/4 && f.inFlight >= f.window/2 || f.inFlight >= f.window; f.lastAsked {
		f.unasked = 0
	}
	f.stamp(datagram, kindStream, s.offset, f.lastAsked)
	if 2*f.first >= len(f.flights) {
		f.flights, f.first = f.flights[:copy(f.flights, f.flights[f.first:])], 0
	}
	f.flights = append(f.flights, flight{s, f.number, f.m.e.now})
}

// timeout returns how long to wait for a report before probing.
func (f *Flow) timeout() sys.Time {
	d := max(f.rtt+4*f.rttSpread, minTimeout)
	if f.rtt == 0 {
		d = 3 * firstRTT
	}
	if !f.lastAsked {
		d += 2 * reportDelay // a sleeping peer's timers are rounded up to a millisecond
	}
	return f.backedOff(d)
}

func (f *Flow) backedOff(d sys.Time) sys.Time {
	return max(d, min(d<<min(f.probes, 16), maxTimeout, f.m.e.host.Settings.Timeout/(2*strikes)))
}

// onTimeout sends again the bytes that the peer is waiting for. The report that this
// brings tells what was lost; the peer may only have been slow, so the window stays.
func (f *Flow) onTimeout() {
	f.resendAt = 0
	f.onReport(&seal{}) // the link's own acknowledgements may have settled them all
	if f.first == len(f.flights) {
		return
	}
	f.probes++
	f.mayProbe = true
	length := min(f.conn.sent-f.arrived, uint64(f.datagramSize()-overhead))
	f.missing = slices.Insert(f.missing, 0, span{f.arrived, int(length)})
}

// onReport settles the flights whose fate s shows.
func (f *Flow) onReport(s *seal) {
	now := f.m.e.now
	f.arrived = min(max(f.arrived, s.delivered, f.conn.link.log.start), f.conn.sent)
	limited := 2*f.inFlight >= f.window
	var bytes int
	var longArrived, longLost bool
	end, kept := f.first, f.first
	for ; end < len(f.flights); end++ {
		p := f.flights[end]
		if p.number > s.largest && p.end() > f.arrived {
			break
		}
		switch {
		case s.has(p.number) || p.end() <= f.arrived:
			if p.number == s.largest {
				f.measure(now-p.sentAt, sys.Time(s.delay)*time.Microsecond)
			}
			bytes += p.length
		case s.largest-p.number >= reorderLimit || now-p.sentAt > max(f.rtt+f.rtt/8, minTimeout/2):
			f.missing = append(f.missing, p.span)
			f.shrinkWindow(p.number)
		default:
			f.flights[kept] = p
			kept++
			continue
		}
		f.inFlight -= p.length
		if size := p.length + overhead; size > f.smallerMTU() && size <= f.mtu && p.number <= s.largest {
			longArrived, longLost = longArrived || s.has(p.number), longLost || !s.has(p.number)
		}
	}
	if kept == end {
		return
	}
	// The undecided move up to the rest.
	undecided := f.flights[f.first:kept]
	f.first = end - len(undecided)
	copy(f.flights[f.first:], undecided)

	if limited && s.largest > f.recovery {
		f.growWindow(bytes)
	}
	f.watchForBlackHole(longArrived, longLost)
	if f.probes, f.resendAt = 0, 0; f.first < len(f.flights) {
		f.wakeAt(&f.resendAt, f.timeout())
	}
}

func (f *Flow) measure(sample, peerDelay sys.Time) {
	if sample > peerDelay {
		sample -= peerDelay
	}
	if f.rtt == 0 {
		f.rtt, f.rttSpread = sample+1, sample/2
		return
	}
	f.rttSpread += ((f.rtt - sample).Abs() - f.rttSpread) / 4
	f.rtt += (sample - f.rtt) / 8
}

func (f *Flow) growWindow(arrived int) {
	if f.window >= f.threshold {
		arrived = int(int64(f.mtu) * int64(arrived) / int64(f.window))
	}
	f.window = min(f.window+arrived, maxWindow)
}

func (f *Flow) shrinkWindow(lost uint64) {
	if lost > f.recovery {
		f.recovery = f.number
		f.window = max(f.window/2, 2*f.mtu, 4*ethernetMTU)
		f.threshold = f.window
	}
}

func (f *Flow) watchForBlackHole(longArrived, longLost bool) {
	switch {
	case longArrived:
		f.suspect = 0
	case longLost:
		if f.suspect++; f.suspect < blackHoleRounds {
			return
		}
		f.suspect, f.mtu, f.mtuUntil = 0, f.smallerMTU(), f.m.e.now+mtuLife
	}
}

func (f *Flow) smallerMTU() int {
	if f.mtu > ethernetMTU {
		return ethernetMTU
	}
	return min(f.mtu, safeMTU)
}
