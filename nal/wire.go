package nal

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// WireVersion names the frame format and the protocols of every transport. Peers
// that differ in it refuse each other.
const WireVersion = 1

// Kind says what a frame is for.
type Kind uint8

// The requests come first, in the order of ptlx_op_kind_t.
const (
	KindPut Kind = iota
	KindGet
	KindAtomic
	KindFetch
	KindSwap // the payload is the operand, if the operation takes one, then the data

	// From initiator to target, about the long request with the same Cookie.
	KindPutData // payload for Offset
	KindDone    // a get's data has all arrived, or Op is why the initiator gives up

	// From target to initiator, about the request with the same Cookie.
	KindGrant    // Length bytes matched at Offset; with FlagDirect, the payload describes them
	KindGetData  // payload for Offset
	KindResponse // the end: Op is the Fail, and a short fetch's data is the payload

	KindGate // from a target: Portal has been disabled, if Op is not zero, or enabled

	KindProbe // from an initiator: the session itself responds
	KindRelay // between neighbours, about a tunnel through gateways
)

// IsRequest reports whether k starts an operation.
func (k Kind) IsRequest() bool { return k <= KindSwap }

// IsData reports whether k carries a piece of a long message.
func (k Kind) IsData() bool { return k == KindPutData || k == KindGetData }

// Fetches reports whether a request of kind k brings data back.
func (k Kind) Fetches() bool { return k == KindGet || k == KindFetch || k == KindSwap }

// Flags qualify a frame.
type Flags uint8

// The flags. The first two together are the kind of NI.
const (
	FlagMatching   Flags = 1 << iota // the NI matches
	FlagLogical                      // the NI uses ranks
	FlagRespond                      // a request that wants a response
	FlagLong                         // a request whose data moves after it has matched
	FlagDirect                       // a long request or grant whose payload is for Direct
	FlagUnreliable                   // a short put, wanting no response, that a channel may lose
	FlagOverflow                     // a grant or response: the request landed on the overflow list
	FlagSilent                       // a grant or response: the entry hides successful acks

	FlagsNI = FlagMatching | FlagLogical
)

// Fail is how an operation ended. It has the values of ptl_ni_fail_t.
type Fail uint8

// The ways to end.
const (
	OK Fail = iota
	Undeliverable
	Dropped
	PortalDisabled
	PermViolation
	OpViolation
	NoMatch
	Segv
)

// Header starts every frame. Who sent it, and as which user, is known from the session.
type Header struct {
	MatchBits uint64
	HdrData   uint64
	Offset    uint64
	Length    uint64 // as requested; in a grant or response, as matched
	Rank      uint32 // the initiator's, on a logical NI
	Cookie    uint16 // names a request among those that await a response
	Portal    uint16
	Kind      Kind
	Flags     Flags
	Op        uint8 // an atomic's operation, or a Fail
	Datatype  uint8
}

// HeaderSize is the length of an encoded Header.
const HeaderSize = 44

// WantsResponse reports whether the request h must be answered.
func (h *Header) WantsResponse() bool { return h.Flags&FlagRespond != 0 }

// Promised reports whether the sender of h has told its application something that
// losing h would make untrue: that a payload was sent, or that a request was served.
// A peer takes silence to mean Undeliverable, and the other frames precede any event.
func (h *Header) Promised() bool {
	if h.Kind.IsRequest() {
		return h.Kind != KindGet && h.Flags&FlagLong == 0
	}
	return (h.Kind == KindResponse || h.Kind == KindDone) && Fail(h.Op) != Undeliverable
}

// Encode writes h to the start of b: the fields in order, little-endian. It reads
// each field at its own width, since a wider load of freshly written fields would
// wait for every earlier store, including those to lines that a peer holds.
func (h *Header) Encode(b *[HeaderSize]byte) {
	le := binary.LittleEndian
	le.PutUint64(b[0:], h.MatchBits)
	le.PutUint64(b[8:], h.HdrData)
	le.PutUint64(b[16:], h.Offset)
	le.PutUint64(b[24:], h.Length)
	le.PutUint64(b[32:], uint64(h.Rank)|uint64(h.Cookie)<<32|uint64(h.Portal)<<48)
	le.PutUint32(b[40:], uint32(h.Kind)|uint32(h.Flags)<<8|uint32(h.Op)<<16|uint32(h.Datatype)<<24)
}

// Decode undoes Encode. Session.Receive checks the values.
func (h *Header) Decode(b *[HeaderSize]byte) {
	le := binary.LittleEndian
	h.MatchBits = le.Uint64(b[0:])
	h.HdrData = le.Uint64(b[8:])
	h.Offset = le.Uint64(b[16:])
	h.Length = le.Uint64(b[24:])
	h.Rank = le.Uint32(b[32:])
	h.Cookie = le.Uint16(b[36:])
	h.Portal = le.Uint16(b[38:])
	h.Kind, h.Flags, h.Op, h.Datatype = Kind(b[40]), Flags(b[41]), b[42], b[43]
}

// Result is what became of a request.
type Result struct {
	Length uint64 // bytes matched
	Offset uint64 // where in the entry
	Flags  Flags  // FlagOverflow and FlagSilent
	Fail   Fail
}

// frame fills h with a grant or response that carries r.
func (r Result) frame(h *Header, kind Kind, cookie uint16) {
	*h = Header{}
	h.Kind, h.Cookie, h.Length, h.Offset, h.Flags, h.Op = kind, cookie, r.Length, r.Offset, r.Flags, uint8(r.Fail)
}

// result undoes Result.frame.
func (h *Header) result() Result {
	return Result{Length: h.Length, Offset: h.Offset, Flags: h.Flags & (FlagOverflow | FlagSilent), Fail: Fail(h.Op)}
}

// ErrProtocol is wrapped by the errors for frames that no correct peer sends.
var ErrProtocol = errors.New("the peer broke the protocol")

func violation(h *Header, what string) error {
	return fmt.Errorf("%w: %s (frame kind %d, cookie %d)", ErrProtocol, what, h.Kind, h.Cookie)
}
