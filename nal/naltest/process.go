// Package naltest stands in for the engine in the tests of transports.
package naltest

import (
	"bytes"
	"log/slog"
	"math/rand/v2"
	"os"
	"testing"

	"portals/nal"
	"portals/nal/mem"
	"portals/nal/settings"
	"portals/nal/sys"
)

// MaxLength is the longest payload of an Op.
const MaxLength = 8 << 20

var noise = func() []byte {
	b := make([]byte, MaxLength+1<<16)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}()

func pattern(id, n uint64) []byte { return noise[id*61%(1<<16):][:n] }

// Op is one operation, as both its ends saw it.
type Op struct {
	nal.Msg
	Buffer      []byte // the initiator's; scribbled on once it may be reused
	Completions int
	Result      nal.Result
	Matches     int  // by a target
	Landed      bool // it took effect
}

// Job is the record that a test's processes share. It checks every payload, that
// requests match, and short ones take effect, in the order sent,
// and that nothing happens twice.
type Job struct {
	T       testing.TB
	Ops     []*Op // an operation's index is its HdrData
	OwnUIDs bool  // each process claims its pid as its uid
	Open    int   // operations that have yet to complete
}

func (j *Job) uidOf(a nal.Addr) uint32 {
	if j.OwnUIDs {
		return a.PID()
	}
	return uint32(os.Geteuid())
}

// Process is a nal.Sink.
type Process struct {
	Host     nal.Host
	Log      bytes.Buffer
	Causes   []error         // why its sessions failed
	Disabled map[uint16]bool // portals
	Room     uint64          // the most that a request matches
	// Window, if set, is where long puts go. They are then not checked.
	Window mem.Region

	job              *Job
	last, lastLanded map[*nal.Session]uint64
}

// NewProcess returns a process at addr, with the settings in environ and a key.
func (j *Job) NewProcess(addr nal.Addr, poller *sys.Poller, environ ...string) *Process {
	values, err := settings.Read(append(environ, "PTL_KEY=for tests"))
	if err != nil {
		j.T.Fatal(err)
	}
	p := &Process{job: j, Room: MaxLength, Disabled: map[uint16]bool{}}
	p.last, p.lastLanded = map[*nal.Session]uint64{}, map[*nal.Session]uint64{}
	p.Host = nal.Host{
		Addr: addr, UID: j.uidOf(addr), Settings: values, Poller: poller, Sink: p,
		Log: slog.New(slog.NewTextHandler(&p.Log, &slog.HandlerOptions{Level: values.LogLevel})),
		Lost: func(s *nal.Session, untried []*nal.Msg) {
			p.Causes = append(p.Causes, s.Cause())
			for _, m := range untried {
				p.Host.Sink.Complete(m, nal.Result{Fail: nal.Undeliverable})
			}
		},
	}
	return p
}

// NewOp returns a put, get or fetch for Session.Send. A fetch brings back what it sent.
func (j *Job) NewOp(kind nal.Kind, length int, flags nal.Flags) *Op {
	op := &Op{Buffer: make([]byte, length)}
	op.Kind, op.Length, op.Flags, op.HdrData, op.Owner = kind, uint64(length), flags, uint64(len(j.Ops)), op
	if kind.Fetches() {
		op.Flags |= nal.FlagRespond
		op.Sink = mem.Of(op.Buffer)
	}
	if kind != nal.KindGet {
		copy(op.Buffer, pattern(op.HdrData, op.Length))
		op.Source = mem.Of(op.Buffer)
	}
	j.Ops = append(j.Ops, op)
	j.Open++
	return op
}

func (p *Process) land(s *nal.Session, op *Op) {
	op.Landed = true
	if op.Length <= nal.Ordered && op.Flags&nal.FlagUnreliable == 0 {
		if op.HdrData < p.lastLanded[s] {
			p.job.T.Fatalf("operation %d took effect after %d", op.HdrData, p.lastLanded[s])
		}
		p.lastLanded[s] = op.HdrData
	}
}

func (j *Job) check(op *Op, got []byte) {
	if !bytes.Equal(got, pattern(op.HdrData, uint64(len(got)))) {
		j.T.Fatalf("operation %d (kind %d, %d bytes) moved the wrong bytes", op.HdrData, op.Kind, op.Length)
	}
}

// Succeeded fails the test unless each of ops has completed well and taken effect.
func (j *Job) Succeeded(ops ...*Op) {
	j.T.Helper()
	for _, op := range ops {
		if op.Completions != 1 || op.Result.Fail != nal.OK || !op.Landed {
			j.T.Fatalf("operation %d (kind %d, %d bytes): %d completions, verdict %d, %d matches",
				op.HdrData, op.Kind, op.Length, op.Completions, op.Result.Fail, op.Matches)
		}
	}
}

func (p *Process) match(s *nal.Session, h *nal.Header) (*Op, nal.Result) {
	op := p.job.Ops[h.HdrData]
	if op.Matches++; op.Matches > 1 || s.UID != p.job.uidOf(s.Peer) {
		p.job.T.Fatalf("operation %d arrived %d times, from uid %d", h.HdrData, op.Matches, s.UID)
	}
	if h.Flags&nal.FlagUnreliable == 0 {
		if h.HdrData < p.last[s] {
			p.job.T.Fatalf("operation %d arrived after %d", h.HdrData, p.last[s])
		}
		p.last[s] = h.HdrData
	}
	if p.Disabled[h.Portal] {
		s.Refused(h)
		return op, nal.Result{Fail: nal.PortalDisabled}
	}
	return op, nal.Result{Length: min(h.Length, p.Room)}
}

// Deliver is nal.Sink's.
func (p *Process) Deliver(s *nal.Session, h *nal.Header, payload []byte) {
	op, r := p.match(s, h)
	p.job.check(op, payload)
	var data mem.Region
	if r.Fail == nal.OK {
		p.land(s, op)
		if h.Kind.Fetches() {
			data = mem.Of(pattern(op.HdrData, r.Length))
		}
	}
	if h.WantsResponse() {
		s.Respond(h, r, data)
	}
}

type inbound struct {
	op      *Op
	session *nal.Session
	buffer  []byte
}

// Parse is nal.Sink's.
func (p *Process) Parse(s *nal.Session, h *nal.Header, x *nal.Transfer) nal.Result {
	op, r := p.match(s, h)
	if p.Window.Len() > 0 {
		x.Owner, x.Region = inbound{op, s, nil}, p.Window.Slice(0, r.Length)
		return r
	}
	buffer := make([]byte, r.Length)
	if h.Kind == nal.KindGet {
		copy(buffer, pattern(op.HdrData, r.Length))
	}
	x.Owner, x.Region = inbound{op, s, buffer}, mem.Of(buffer)
	return r
}

// Finalize is nal.Sink's.
func (p *Process) Finalize(x *nal.Transfer, fail nal.Fail) {
	in, _ := x.Owner.(inbound)
	if fail == nal.OK {
		p.job.check(in.op, in.buffer)
		p.land(in.session, in.op)
	}
	clear(in.buffer)
}

// Sent is nal.Sink's.
func (p *Process) Sent(m *nal.Msg) { clear(p.job.Ops[m.HdrData].Buffer) }

// Complete is nal.Sink's.
func (p *Process) Complete(m *nal.Msg, r nal.Result) {
	op := p.job.Ops[m.HdrData]
	if op.Completions++; op.Completions > 1 {
		p.job.T.Fatalf("operation %d completed twice", m.HdrData)
	}
	if r.Fail == nal.OK && m.WantsResponse() && op.Matches == 0 {
		p.job.T.Fatalf("operation %d succeeded without arriving", m.HdrData)
	}
	if r.Fail == nal.OK && m.Kind.Fetches() {
		p.job.check(op, op.Buffer[:r.Length])
	}
	clear(op.Buffer)
	op.Result = r
	p.job.Open--
}
