package route

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"portals/nal"
	"portals/nal/link"
)

// op says what a relay frame is for. docs/wire-format.md has the layout.
type op uint8

const (
	opDeclined op = nal.RelayDeclined + iota
	opOpen        // the payload is the path so far
	opOpened      // the payload is the whole path
	opData        // the payload is bytes of the tunnel
	opTaken       // the far end has taken so much, which makes room in the window
	opClose
	opCheck  // asks a gateway for opHealth
	opHealth // reason is fine, or why it takes no tunnels
)

const (
	// maxData lets two frames share one of a link's blocks.
	maxData = 64<<10 - 64
	// maxGateways is the most on one path.
	maxGateways = 8
	addrSize    = 8
	passageSize = 2 * addrSize
)

// frame is a relay frame's header.
type frame struct {
	op       op
	id       uint64 // the tunnel's, on this hop
	backward bool   // it travels towards the end that opened the tunnel
	ends            // opOpen
	window   uint32 // opOpen, opOpened
	taken    uint64 // opTaken
	verdict         // opClose, opHealth
}

// ends are the two processes that a tunnel joins.
type ends struct{ origin, target nal.Addr }

func (f *frame) header() nal.Header {
	h := nal.Header{
		Kind: nal.KindRelay, Op: uint8(f.op), MatchBits: f.id, HdrData: uint64(f.target), Offset: uint64(f.origin),
		Length: f.taken, Rank: f.window, Portal: uint16(f.reason),
	}
	if f.op == opClose {
		h.HdrData = uint64(f.at)
	}
	if f.backward {
		h.Datatype = 1
	}
	return h
}

func frameOf(h *nal.Header) frame {
	return frame{
		op: op(h.Op), id: h.MatchBits, backward: h.Datatype != 0, ends: ends{nal.Addr(h.Offset), nal.Addr(h.HdrData)},
		window: h.Rank, taken: h.Length, verdict: verdict{reason(h.Portal), nal.Addr(h.HdrData)},
	}
}

// path holds, for each gateway that a tunnel passes, the addresses at which it goes in and out.
type path []byte

func (p path) valid() bool { return len(p)%passageSize == 0 && len(p) <= maxGateways*passageSize }

func (p path) with(a nal.Addr) path {
	return binary.LittleEndian.AppendUint64(p[:len(p):len(p)], uint64(a))
}

func (p path) addrs() (list []nal.Addr) {
	for ; len(p) >= addrSize; p = p[addrSize:] {
		list = append(list, nal.Addr(binary.LittleEndian.Uint64(p)))
	}
	return list
}

// seenFrom returns the gateways as one end of the tunnel knows them, nearest first.
func (p path) seenFrom(origin bool) (gateways []nal.Addr) {
	addrs := p.addrs()
	if !origin {
		slices.Reverse(addrs)
	}
	for passage := range slices.Chunk(addrs, 2) {
		gateways = append(gateways, passage[0])
	}
	return gateways
}

// reason is why a tunnel ends, or is refused.
type reason uint16

const (
	fine   reason = iota // an end closed it, and what it sent should arrive
	reset                // an end closed it, and what it sent should not
	broken               // another may well work
	nobody
	wrongKey
	unreachable
	unroutable
	looped
	declined
	draining
	crowded
)

var explanations = map[reason]string{
	nobody:      "no process listens at %v",
	wrongKey:    "the key was refused at %v: " + nal.ErrWrongKey.Error(),
	unreachable: "%v cannot be reached from the hop before it",
	unroutable:  "the gateway %v has no route to the target",
	looped:      "the routes form a loop, or pass more than 8 gateways, at %v",
	declined:    "%v takes no routed traffic: a gateway must run portals router, and a target needs a route back in PTL_ROUTES",
	draining:    "the gateway %v is shutting down",
	crowded:     "the gateway %v carries as many tunnels as it can",
}

// verdict is a reason, and the process that it is about.
type verdict struct {
	reason reason
	at     nal.Addr
}

var errBroken = errors.New("the tunnel through the gateways was closed")

// cause returns the verdict for link.Conn.Break. It never wraps nal.ErrUnreachable,
// since a peer that has a route is not to be tried directly.
func (v verdict) cause() error {
	text, ok := explanations[v.reason]
	if !ok {
		return errBroken
	}
	return &link.Refusal{Cause: fmt.Errorf(text, v.at), Final: v.reason == nobody}
}
