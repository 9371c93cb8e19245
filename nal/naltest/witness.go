package naltest

import (
	"bytes"
	"testing"

	"portals/nal"
	"portals/nal/mem"
)

const (
	// Exposure is the most that a Witness lets one request have. It is long on every transport.
	Exposure = 72 << 10

	mostBuffers = 64
	margin      = 256
	guardByte   = 0xa5
)

// Witness is a nal.Sink for a process whose peer follows no rules. It takes any
// request, and sees that each message ends once, and that no byte is touched but
// those of a message that is under way, in the direction of that message.
type Witness struct {
	Requests int
	Open     int        // messages in either direction that have yet to end
	Last     nal.Result // of its own messages

	t       testing.TB
	buffers []*buffer
}

// buffer is a message's bytes between two margins. All but those of an open sink are guardByte.
type buffer struct {
	whole    []byte
	source   bool
	released bool
	ended    bool
}

// NewWitness returns a witness that reports to t.
func NewWitness(t testing.TB) *Witness { return &Witness{t: t} }

func (w *Witness) expose(length uint64, source bool) *buffer {
	b := &buffer{whole: bytes.Repeat([]byte{guardByte}, int(length)+2*margin), source: source}
	w.buffers = append(w.buffers, b)
	w.Open++
	return b
}

func (b *buffer) inside() []byte { return b.whole[margin : len(b.whole)-margin] }

func (w *Witness) end(b *buffer) {
	if b.ended {
		w.t.Fatal("a message has ended twice")
	}
	if w.Open--; !b.source {
		copy(b.inside(), bytes.Repeat([]byte{guardByte}, len(b.inside())))
	}
	b.released, b.ended = true, true
}

// Send starts a put or a get of up to Exposure bytes, and returns it.
func (w *Witness) Send(s *nal.Session, kind nal.Kind, length uint64, flags nal.Flags) *nal.Msg {
	b := w.expose(min(length, Exposure), kind == nal.KindPut)
	r := mem.Of(b.inside())
	m := &nal.Msg{Kind: kind, Length: r.Len(), Flags: flags, Source: r, Owner: b}
	if kind == nal.KindGet {
		m.Source, m.Sink, m.Flags = mem.Region{}, r, flags|nal.FlagRespond
	}
	s.Send(m)
	return m
}

// Reading fails the test if r has any of the witness's bytes that may not be sent now.
func (w *Witness) Reading(r mem.Region) {
	for s := range r.Segments() {
		for _, b := range w.buffers {
			offset, size := uint64(s.Base-mem.Of(b.whole).Start()), uint64(len(b.whole))
			if offset < size && (b.released || !b.source || !mem.Of(b.inside()).Holds(offset-margin, s.Len)) {
				w.t.Fatalf("%d bytes are read at %d of %d; source %v, released %v",
					s.Len, int64(offset-margin), len(b.inside()), b.source, b.released)
			}
		}
	}
}

// Check fails the test unless every message has ended, and no other byte was written.
func (w *Witness) Check() {
	w.t.Helper()
	if w.Open != 0 {
		w.t.Errorf("%d messages have not ended", w.Open)
	}
	for i, b := range w.buffers {
		if b.ended && bytes.Count(b.whole, []byte{guardByte}) != len(b.whole) {
			w.t.Errorf("buffer %d was written out of bounds, too late, or though it is a source", i)
		}
	}
}

// Deliver is nal.Sink's.
func (w *Witness) Deliver(s *nal.Session, h *nal.Header, payload []byte) {
	if w.Requests++; h.Kind > nal.KindSwap || h.Kind != nal.KindGet && uint64(len(payload)) < h.Length {
		w.t.Fatalf("%+v was delivered with %d bytes", h, len(payload))
	}
	if h.WantsResponse() {
		s.Respond(h, nal.Result{}, mem.Region{})
	}
}

// Parse is nal.Sink's.
func (w *Witness) Parse(_ *nal.Session, h *nal.Header, x *nal.Transfer) nal.Result {
	if w.Requests++; len(w.buffers) >= mostBuffers {
		return nal.Result{Fail: nal.Dropped}
	}
	b := w.expose(min(h.Length, Exposure), h.Kind == nal.KindGet)
	x.Region, x.Owner = mem.Of(b.inside()), b
	return nal.Result{Length: x.Region.Len()}
}

// Finalize is nal.Sink's.
func (w *Witness) Finalize(x *nal.Transfer, _ nal.Fail) { w.end(x.Owner.(*buffer)) }

// Sent is nal.Sink's.
func (w *Witness) Sent(m *nal.Msg) { m.Owner.(*buffer).released = true }

// Complete is nal.Sink's.
func (w *Witness) Complete(m *nal.Msg, r nal.Result) {
	if r.Length > m.Length || r.Fail > nal.Segv {
		w.t.Fatalf("a message of %d bytes has ended with %+v", m.Length, r)
	}
	w.Last = r
	w.end(m.Owner.(*buffer))
}

// Suspect has a Witness take what p exchanges with one peer.
func (p *Process) Suspect(peer nal.Addr) *Witness {
	w := NewWitness(p.job.T)
	p.Host.Sink = &divided{p, w, peer}
	return w
}

// divided is a nal.Sink made of two.
type divided struct {
	process *Process
	witness *Witness
	suspect nal.Addr
}

func (d *divided) from(s *nal.Session) nal.Sink {
	if s.Peer == d.suspect {
		return d.witness
	}
	return d.process
}

func (d *divided) of(owner any) nal.Sink {
	if _, watched := owner.(*buffer); watched {
		return d.witness
	}
	return d.process
}

func (d *divided) Deliver(s *nal.Session, h *nal.Header, b []byte) { d.from(s).Deliver(s, h, b) }
func (d *divided) Finalize(x *nal.Transfer, fail nal.Fail)         { d.of(x.Owner).Finalize(x, fail) }
func (d *divided) Sent(m *nal.Msg)                                 { d.of(m.Owner).Sent(m) }
func (d *divided) Complete(m *nal.Msg, r nal.Result)               { d.of(m.Owner).Complete(m, r) }

func (d *divided) Parse(s *nal.Session, h *nal.Header, x *nal.Transfer) nal.Result {
	return d.from(s).Parse(s, h, x)
}
