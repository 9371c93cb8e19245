// Package nal is the seam between the Portals engine and the transports that
// carry its messages.
//
// A Transport finds peers and gives each an ordered, reliable Channel of frames.
// A Session, written once for all of them, turns the engine's messages into
// frames and back: it queues, limits what is outstanding, runs the rendezvous for
// long messages, and sees that each message ends exactly once. The engine is its
// Sink.
//
// Nothing here locks or starts a goroutine: every call, in either direction, is
// made with the engine's lock held, and none blocks.
package nal

import (
	"errors"
	"fmt"
	"log/slog"
	"net/netip"

	"portals/nal/mem"
	"portals/nal/settings"
	"portals/nal/sys"
)

// Addr names a process: the nid in the low half, the pid in the high half. It has
// the layout of ptl_process_t.
type Addr uint64

// Pids below WellKnownPids are asked for by number, and use the port
// WellKnownPort+pid. Any other pid is itself a port.
const (
	WellKnownPids = 1024
	WellKnownPort = 21000
)

// MakeAddr returns the address of process pid on nid.
func MakeAddr(nid, pid uint32) Addr { return Addr(nid) | Addr(pid)<<32 }

// NID returns the IPv4 address of a's interface, as a number.
func (a Addr) NID() uint32 { return uint32(a) }

// PID returns a's Portals pid.
func (a Addr) PID() uint32 { return uint32(a >> 32) }

// IP returns the address of a's interface.
func (a Addr) IP() netip.Addr {
	return netip.AddrFrom4([4]byte{byte(a >> 24), byte(a >> 16), byte(a >> 8), byte(a)})
}

// Port returns the port at which a listens, or false if no process can have its pid.
func (a Addr) Port() (uint16, bool) {
	pid := a.PID()
	if pid < WellKnownPids {
		return uint16(WellKnownPort + pid), true
	}
	return uint16(pid), pid < 0xffff && (pid < WellKnownPort || pid >= WellKnownPort+WellKnownPids)
}

func (a Addr) String() string { return fmt.Sprintf("%v:%d", a.IP(), a.PID()) }

// Host is what the transports of one interface share.
type Host struct {
	Addr     Addr
	UID      uint32
	Iface    string // the interface's name
	Settings *settings.Values
	Log      *slog.Logger
	Poller   *sys.Poller
	Sink     Sink
	Stats    Stats

	// Sessions holds every session from NewSession until its Fail is done.
	Sessions map[*Session]struct{}

	// Met, unless nil, is told the Limits.Name of each new session.
	Met func(nal string)

	// Lost is called by a Session as it fails, with the messages that it never
	// began to send if another transport may still try them.
	Lost func(s *Session, untried []*Msg)

	// spareQueue is the last one that a session emptied, so that idle peers keep none.
	spareQueue FrameQueue

	// Relayed, if set, takes the KindRelay frames, as Session.Receive takes others.
	Relayed func(s *Session, h *Header, payload []byte) error

	inRun Header // the put of a run that is being delivered

	tracing bool // see StartLog
}

// Opener opens a transport at h.Addr. Its error wraps syscall.EADDRINUSE if the
// pid is taken, and ErrUnavailable if the transport cannot work on this machine.
type Opener func(h *Host) (Transport, error)

var (
	// ErrUnavailable says that a transport cannot be opened here, whatever the pid.
	ErrUnavailable = errors.New("not available")

	// ErrUnreachable says that a peer is not to be found through a transport, so
	// that the next one may be tried.
	ErrUnreachable = errors.New("not reachable")

	// ErrWrongKey says that a peer on the network and this process refused each other.
	ErrWrongKey = errors.New("the two processes hold different keys: copy the key file " +
		"(by default ~/.config/portals/key) from one host to the other, or give both the same PTL_KEY")

	// ErrSilent says that a peer stopped answering while it owed us something.
	ErrSilent = errors.New("the peer does not answer")
)

// Transport is one NAL on one interface.
type Transport interface {
	// Connect returns the session for requests to a peer; its channel may stay
	// Full until the connection is up. An error wrapping ErrUnreachable, from here
	// or later given to Session.Fail before any frame was written, passes the peer
	// on to the next transport.
	Connect(to Addr) (*Session, error)

	// Poll does a bounded amount of work that needs no readiness report, and says
	// whether it found any. It is called in a tight loop, so idle peers must add
	// nothing to it. It also sends whatever Flush has held back. Until the transport
	// has had a session, Poll and Flush come only as often as Tick.
	Poll() bool

	// Tick is called between polls, at least every few tens of microseconds while
	// a thread polls and once the deadline from Arm has come. It runs timers.
	Tick(now sys.Time)

	// Flush ends every engine call that wrote frames, and follows every Tick and every
	// Poll that found work, unless the transport is Local.
	// It sends them, or holds them back for company if it calls Poller.Stir.
	Flush()

	// Arm precedes sleep in the Poller. It sees to it that new work will make a
	// descriptor ready, and returns when it next needs a Tick: sys.Never if all is
	// quiet, and zero if there is work to Poll for already. Whatever later makes
	// that answer wrong calls Poller.Stir.
	Arm() sys.Time

	// Unsent reports whether Promised frames that were Written would be lost by closing now.
	Unsent() bool

	// Close frees the transport. Its sessions have been cancelled.
	Close()
}

// Local is a Transport whose Poll makes no system call when it is idle, and ends with its own Flush.
type Local interface{ Local() }

// Nudger is a Transport through which a waiting peer can rouse this process's
// progress thread while that is standing by, and the other way round.
type Nudger interface {
	// Alarm returns a descriptor that a peer's Nudge makes readable until ClearAlarm.
	Alarm() int
	// ClearAlarm needs no lock.
	ClearAlarm()
	// Presence returns a word that the engine keeps nonzero while a thread waits in it.
	Presence() *uint32
	// Nudge rouses the peers that have left requests unread, and are not present.
	Nudge()
}

// Outcome is the result of writing a frame.
type Outcome uint8

// The outcomes.
const (
	Written Outcome = iota // the frame will arrive, unless the session fails
	Full                   // nothing was written; the channel calls Session.Resume when there is room
	Faulted                // nothing was written, because the payload is inaccessible
)

// Channel carries one session's frames to the peer, exactly once and in order,
// and hands the peer's to Session.Receive. It never calls the session from within
// these methods.
type Channel interface {
	// Write sends h, which it does not keep, and payload, which it copies. Only for
	// a data frame (h.Kind.IsData) may it go on referring to payload instead, until
	// the peer has received the frame or Recall is called.
	Write(h *Header, payload mem.Region) Outcome

	// Recall makes the channel stop referring to any payload.
	Recall()
}

// Idler is a Channel that knows whether the peer has taken nearly all that was written.
type Idler interface{ Idle() bool }

// Limits describes a Channel.
type Limits struct {
	// Name is the transport's, as in PTL_NALS.
	Name string
	// Eager is the length up to which a payload travels with its header. It is at
	// least Ordered, and is the same at both ends.
	Eager uint64
	// Lone takes Eager's place for a put while the channel, which must be an Idler, is
	// idle: a round trip then costs more than the copies. It is zero or above Eager.
	Lone uint64
	// Fragment is the most payload in one data frame.
	Fragment uint64
	// Remote says that payload is dear, so none is sent to a portal known to be disabled.
	Remote bool
	// Lossy says that a put with FlagUnreliable goes in one datagram or not at all.
	Lossy bool
}

const (
	// Ordered is the length up to which every transport keeps operations in order,
	// and the most that an atomic may carry.
	Ordered = 16 << 10

	// MaxSegments is the most segments in a Region.
	MaxSegments = 1024

	// MaxDescription bounds what Direct may attach to a frame. Every Channel takes
	// other frames with a payload of the larger of this and Limits.Eager.
	MaxDescription = 32 << 10
)

// Direct is a Channel that can move a long message between the two buffers by
// itself. The target decides when such a transfer is over.
type Direct interface {
	// Offer, at the initiator, returns a description of x.Region to go with the
	// request, valid until the next call, or nil to use data frames.
	Offer(x *Transfer) []byte

	// Accept, at the target, takes up an offer for the matched x.Region. It returns
	// false to use data frames after all. Otherwise it later calls x.Moved, and if
	// it returns a description, that reaches the initiator's Join.
	Accept(x *Transfer, offer []byte) (description []byte, ok bool)

	// Join, at the initiator, says that x.Region is now the matched part. It
	// reports false if the description makes no sense.
	Join(x *Transfer, description []byte) bool

	// Revoke stops a transfer at either end, and reports whether both processes
	// are sure to leave x.Region alone from now on. If not, it is called again.
	Revoke(x *Transfer) bool

	// Release ends a transfer for which Offer or Accept succeeded. The initiator
	// calls it when the target has responded or the session has failed.
	Release(x *Transfer)
}

// Sink is the engine, as a Session sees it. It may call Session.Send and
// Session.Inject only from Deliver and Parse.
type Sink interface {
	// Deliver carries out a short request, whose payload is valid during the call.
	// If h.WantsResponse, it calls s.Respond once before returning.
	Deliver(s *Session, h *Header, payload []byte)

	// Parse matches a long put or get. If the result's Fail is OK, exactly one
	// Finalize follows for x, whose Region and Owner it has set.
	Parse(s *Session, h *Header, x *Transfer) Result

	// Finalize ends what Parse began. Nothing touches x.Region any more.
	Finalize(x *Transfer, fail Fail)

	// Sent says that m's source may be reused, ahead of Complete. It may be omitted.
	Sent(m *Msg)

	// Complete ends m, and hands it back.
	Complete(m *Msg, r Result)
}
