package link

import (
	"errors"

	"portals/nal"
	"portals/nal/mem"
	"portals/nal/settings"
	"portals/nal/sys"
)

// maxAhead is how much may wait for the pipe before data frames are refused, so
// that later messages and acknowledgements do not queue behind a long transfer.
const maxAhead = 1 << 20

var errFault = errors.New("a buffer became inaccessible while it was being sent")

// Link is the state that this process shares with one peer.
type Link struct {
	e       *Endpoint
	peer    nal.Addr
	session *nal.Session
	conn    *Conn // attached, or being dialled, or nil
	failure error // why the link is over, or nil
	streams
	linkTimers
	linkBatch
}

// streams is the state that has meaning only between one pair of stamps.
type streams struct {
	// Which two links these are. A process that has restarted, or given up on a
	// link, shows a new stamp.
	stamp     uint64
	peerStamp uint64 // zero until the first attachment
	serial    uint64 // the endpoint's at the first attachment
	ballot    uint64 // the highest that either end has proposed a connection with

	lease      sys.Time // half of the peer's timeout
	quietSince sys.Time // nothing has been written since; or zero

	// Sending.
	log       sendLog
	credit    uint64   // from the peer
	summed    bool     // either end wants payloads checksummed
	owedEnd   uint64   // where the last frame that the peer must acknowledge ends
	promised  uint64   // where the last of those that is Promised ends
	owedSince sys.Time // none that it has yet to was sent earlier; Never until the next push
	bareEnd   uint64   // where the last bare frame ends
	askedAt   uint64   // where the last frame with flagAsk ends

	// Receiving.
	received uint64 // the end of the last frame delivered
	taken    uint64 // of the last that was not bare
	partial  partialFrame
	ackOwed  bool // the peer has sent something since our last frame
	ackAsked bool // and is waiting to hear so
}

func (e *Endpoint) newLink(peer nal.Addr) *Link {
	l := &Link{e: e, peer: peer, stamp: e.newStamp(), log: sendLog{pool: &e.blocks}}
	var channel nal.Channel = l
	limits := nal.Limits{Name: e.config.Name, Eager: Eager, Lone: Lone, Fragment: maxLent, Remote: true, Lossy: e.config.Lossy}
	if e.config.Channel != nil { // it moves long payloads without copying them
		channel, limits.Lone = e.config.Channel(l), 0
	}
	l.session = nal.NewSession(e.host, peer, channel, limits)
	e.links[peer] = l
	return l
}

// Session returns the session that the link carries.
func (l *Link) Session() *nal.Session { return l.session }

// Pipe returns the pipe that carries the link now, or nil.
func (l *Link) Pipe() Pipe {
	if !l.attached() {
		return nil
	}
	return l.conn.pipe
}

func (l *Link) attached() bool { return l.conn != nil && l.conn.state == attached }

func (l *Link) unacknowledged() bool { return l.failure == nil && l.owedEnd > l.log.start }

// Idle is nal.Idler's. A response or two may just have been written.
func (l *Link) Idle() bool { return l.log.size() < smallBlock }

// unsent returns the bytes that an attached link's pipe has yet to take.
func (l *Link) unsent() uint64 { return l.log.end - l.conn.sent }

// hasCredit reports whether a frame may be written, which may then overdraw the
// credit. The last quarter is kept for answers, and bare frames need none.
func (l *Link) hasCredit(kind nal.Kind) bool {
	limit := l.credit
	if kind.IsRequest() || kind.IsData() {
		limit -= limit / 4
	}
	return l.log.size() < limit || l.owedEnd <= l.log.start
}

// Credit returns how many bytes await the peer's acknowledgement, and how many may.
func (l *Link) Credit() (used, limit uint64) {
	if l.unacknowledged() {
		used = l.log.size()
	}
	return used, l.credit
}

// MayOffer reports whether a long request would be written now, with a payload that
// may bypass the stream.
func (l *Link) MayOffer() bool { return l.attached() && !l.summed && l.hasCredit(nal.KindPut) }

// Write is nal.Channel's.
func (l *Link) Write(h *nal.Header, payload mem.Region) nal.Outcome {
	if !l.attached() || l.failure != nil {
		return nal.Full
	}
	if h.Flags&nal.FlagUnreliable != 0 && l.conn.loose != nil {
		return l.conn.loose.writeLoose(h, payload)
	}
	if !l.hasCredit(h.Kind) || h.Kind.IsData() && l.unsent() >= maxAhead {
		return nal.Full
	}
	if l.quietSince != 0 {
		l.writeBare(0)
	}
	owing := l.unacknowledged()
	v := envelope{length: uint32(payload.Len())}
	if l.summed {
		v.flags = flagSummed
	}
	if l.log.end+payload.Len()-l.askedAt >= l.credit/4 && l.log.size()+payload.Len() >= l.credit/4 {
		v.flags |= flagAsk
	}
	if v.inPlace(h) {
		// The kernel is slow to fetch from memory, and so is Readable. This takes a fifth off
		// tcp's `portals-perf stream:1M`, and would add a twentieth if the source were cached.
		if l.session.SendsCold() {
			payload.Prefetch()
		}
		if !payload.Readable() {
			return nal.Faulted
		}
		l.append(&v, h, l.log.reserve(headSize))
		l.log.lend(h, payload)
		l.urgent = true
	} else {
		b := l.log.reserve(headSize + int(v.length))
		if v.length > 0 && !payload.Load(b[headSize:]) {
			return nal.Faulted
		}
		if l.summed {
			v.sum = checksum(b[headSize:])
		}
		l.append(&v, h, b)
	}
	if v.flags&flagAsk != 0 {
		l.askedAt = l.log.end
	}
	if !owing {
		l.owedSince = sys.Never
	}
	l.owe(h)
	l.listen()
	return nal.Written
}

// owe notes that the peer must acknowledge h, which has just been appended.
func (l *Link) owe(h *nal.Header) {
	if l.owedEnd = l.log.end; h.Promised() {
		l.promised = l.log.end
	}
}

// append adds the frame in b, which came from reserve and lacks only its head.
func (l *Link) append(v *envelope, h *nal.Header, b []byte) {
	v.seq, v.ack = uint32(l.log.end), uint32(l.received)
	v.encode((*[headSize]byte)(b), h)
	l.log.commit(len(b))
	l.ackOwed, l.ackAsked = false, false
	l.markWritten()
}

// writeBare sends an acknowledgement with nothing to ride on.
func (l *Link) writeBare(flags uint8) {
	h := l.announcement()
	l.append(&envelope{flags: flagBare | flags}, &h, l.log.reserve(headSize))
	l.bareEnd, l.urgent = l.log.end, true
}

// acknowledge is writeBare, unless the last such frame has not even left.
func (l *Link) acknowledge(flags uint8) {
	if l.attached() && l.conn.sent >= l.bareEnd {
		l.writeBare(flags)
	}
}

// proceed uses whatever room has come, and gives any acknowledgement that was asked for.
func (l *Link) proceed() {
	if l.session.Blocked() {
		l.session.Resume()
	}
	if l.ackAsked {
		l.acknowledge(0)
	}
}

// Recall is nal.Channel's.
func (l *Link) Recall() {
	if !l.log.isolate(false) && l.attached() {
		l.conn.Break(errFault) // the peer may have part of a frame that is now void
	}
}

// fail drops all of the link's state, and ends its session.
func (l *Link) fail(cause error) {
	if l.failure != nil {
		return
	}
	l.failure = cause
	*l.e.parted.of(l.peer) = sys.Never // until Tick knows the time
	delete(l.e.links, l.peer)
	if l.conn != nil {
		l.conn.close(false)
	}
	l.log.trim(l.log.end)
	l.session.Fail(cause) // if that cannot finish, Tick goes on with it
	l.wake(0)
}

// attach makes c carry the link, once the two ends have agreed on that.
func (l *Link) attach(c *Conn, peer *hello) {
	if l.peerStamp == 0 {
		l.e.serial++
		l.peerStamp, l.serial = peer.Stamp, l.e.serial
		l.session.UID = peer.UID
		l.lease = max(sys.Time(peer.Timeout), settings.MinTimeout) / 2
		l.credit = uint64(min(peer.Credit, l.e.config.Credit))
		if l.summed = peer.Summed || l.e.host.Settings.Checksum; l.summed {
			l.session.SetFragment(maxCopied)
		}
	} else {
		l.e.host.Stats[nal.Reconnects]++
	}
	l.conn, c.link, c.state, c.sent = c, l, attached, peer.Received
	l.log.trim(peer.Received)
	if c.loose = c.flow; c.flow != nil {
		c.flow.attach()
	} else if p, ok := c.pipe.(Paired); ok {
		c.loose = p.Attached().adjoin(c)
	}
	l.e.host.Stats[nal.BytesResent] += l.log.size()
	l.e.host.Log.Debug("connected", "peer", l.peer, "nal", l.e.config.Name, "resending", l.log.size())

	// Connections that carry no frame must not keep a link alive for ever.
	l.heard = l.heard || !l.barren
	l.barren, l.redial, l.trouble, l.quietSince = true, off, nil, 0
	l.writeBare(0)
	l.proceed()
}

// canResume reports whether the peer may have received exactly that much.
func (l *Link) canResume(received uint64) bool {
	return l.log.start <= received && received <= l.log.end
}

// broken deals with the loss of the link's connection, or a failure to make one.
func (l *Link) broken(cause error) {
	var refusal *Refusal
	if errors.As(cause, &refusal) && (refusal.Final || l.peerStamp == 0) {
		l.fail(refusal.Cause)
		return
	}
	l.e.host.Log.Debug("lost a connection", "peer", l.peer, "nal", l.e.config.Name, "reason", cause)
	l.trouble = cause
	l.barren = true
	if progress := l.taken + min(l.log.start, l.owedEnd); progress != l.progress {
		l.backoff, l.progress = 0, progress
	} else {
		l.backoff = min(max(2*l.backoff, minBackoff), maxBackoff, l.e.host.Settings.Timeout/strikes)
	}
	l.redialIn(l.backoff)
}

func (l *Link) redialIn(delay sys.Time) {
	l.backoff = delay
	l.start(&l.redial)
	l.listen()
}

// dial starts a new connection.
func (l *Link) dial() {
	c := &Conn{e: l.e, link: l, dialer: true}
	var err error
	if c.key, err = l.e.config.Key(); err != nil {
		l.fail(err)
		return
	}
	if c.pipe, err = l.e.config.Dial(c); err != nil {
		l.broken(err)
		return
	}
	l.conn = c
	c.greet()
}
