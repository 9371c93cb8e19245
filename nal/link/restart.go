package link

import (
	"errors"

	"portals/nal"
	"portals/nal/sys"
)

// ErrRestarted says that the other end of a link is gone, though its address answers.
var ErrRestarted = errors.New("the peer has restarted, or had given up on this process")

// A process learns that its peer has restarted only by sending to it. Requests sent
// to the old process must fail, since they may have taken effect. Those first sent
// after it was gone cannot have, and belong to the new one. To tell which is which,
// a hello says for how long its sender has had no link up with the receiver.

// partings holds when an endpoint opened, or last ended a link, by a hash of the
// peer. A collision only makes an absence seem shorter.
type partings [64]sys.Time

func (p *partings) of(peer nal.Addr) *sys.Time { return &p[uint64(peer)*0x9e3779b97f4a7c15>>58] }

func (e *Endpoint) absence(peer nal.Addr) sys.Time {
	if l := e.links[peer]; l != nil && l.peerStamp != 0 {
		return 0
	}
	return max(e.now-*e.parted.of(peer), 0)
}

// peerRestarted acts on a hello that is not from the other end of l. It fails the
// link, or if nothing in it concerns the old end, makes it as new and reports true.
func (l *Link) peerRestarted(h *hello) bool {
	e := l.e
	frames, ok := l.unacknowledgedRequests()
	calls := 0
	for _, f := range frames {
		if f.header.WantsResponse() {
			calls++
		}
	}
	goneBy := e.now - sys.Time(h.Absence)
	if !ok || len(frames) > 0 && l.owedSince <= goneBy || !l.session.Restart(calls) {
		l.fail(ErrRestarted)
		return false
	}
	if l.conn != nil {
		l.conn.close(false)
	}
	*e.parted.of(l.peer) = max(*e.parted.of(l.peer), e.now)
	l.log.trim(l.log.end)
	l.streams = streams{stamp: e.newStamp(), log: sendLog{pool: &e.blocks}, owedSince: l.owedSince}
	for _, f := range frames {
		b := l.log.reserve(headSize + len(f.payload))
		copy(b[headSize:], f.payload)
		l.append(&f.envelope, &f.header, b)
		l.owe(&f.header)
	}
	return true
}

type loggedFrame struct {
	envelope
	header  nal.Header
	payload []byte
}

// unacknowledgedRequests returns the session's frames in the log, and reports false
// if any makes sense only to the old end.
func (l *Link) unacknowledgedRequests() (frames []loggedFrame, ok bool) {
	b := make([]byte, l.log.size())
	if !l.log.read(b, l.log.start) {
		return nil, false
	}
	for len(b) > 0 {
		var f loggedFrame
		if len(b) < headSize || !f.decode((*[headSize]byte)(b), &f.header) || int(f.length) > len(b)-headSize {
			return nil, false
		}
		f.payload, b = b[headSize:headSize+f.length], b[headSize+f.length:]
		if f.flags&flagBare != 0 {
			continue
		}
		if !f.header.Kind.IsRequest() || f.header.Flags&nal.FlagDirect != 0 {
			return nil, false
		}
		frames = append(frames, f)
	}
	return frames, true
}
