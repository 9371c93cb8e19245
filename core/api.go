// Package core is the Portals engine: it matches, moves data, counts and fires
// triggered operations, whether or not the application is calling it.
//
// The Engine's exported methods are the API, and are safe for any thread. One lock
// guards everything, the transports included. Types that the C header also has
// share its layout, which package capi checks.
package core

import (
	"portals/core/atomics"
	"portals/core/handle"
	"portals/nal"
)

// Handle names an NI, queue, counter, descriptor or entry.
type Handle = handle.Handle

// The API's reserved values.
const (
	EQNone       Handle = 0x3fffffff
	CTNone       Handle = 0x5fffffff
	IfaceDefault        = 0xffffffff
	PIDAny              = 0xffff
	NIDAny              = 0xffff
	UIDAny              = 0xffffffff
	PTAny               = 0xffffffff
	RankAny             = 0xffffffff
	Forever             = 0xffffffff // a timeout; the others are milliseconds
)

// Process is a ptl_process_t: a nal.Addr, or a rank in the low half.
type Process = nal.Addr

// NI options.
const (
	NIMatching = 1 << iota
	NINoMatching
	NILogical
	NIPhysical
)

// Portal options.
const (
	PTOnlyUseOnce = 1 << iota
	PTFlowControl
	PTOnlyTruncate
	PTMatchUnordered
	PTAllocDisabled
	ptOptions = 1<<iota - 1
)

// Options of both descriptors and entries.
const (
	IOVec   = 0x1
	CTBytes = 0x4000
)

// Descriptor options.
const (
	MDCTSend = 0x2 << iota
	MDCTReply
	MDCTAck
	MDUnordered
	MDSuccessDisable
	MDVolatile
	MDSendDisable
	MDUnreliable
	mdOptions = 0x2<<iota - 1 | CTBytes | MDRetry
	MDRetry   = 1 << 30
)

// Entry options.
const (
	MEOpPut = 0x2 << iota
	MEOpGet
	MEUseOnce
	MEUnexpectedHdrDisable
	MEIsAccessible
	MELinkDisable
	MECommDisable
	MEFlowControlDisable
	MESuccessDisable
	MEOverDisable
	MEUnlinkDisable
	MECTComm
	MECTOverflow
	_ // CTBytes
	MEManageLocal
	MENoTruncate
	MEMayAlign
	MELocalIncUHRLength
	MEAckDisable
	meOptions = 0x2<<iota - 1
	leOptions = meOptions &^ (MEManageLocal | MENoTruncate | MEMayAlign | MELocalIncUHRLength)
)

// List is one of a portal's two lists.
type List uint8

// The lists.
const (
	PriorityList List = iota
	OverflowList
)

// SearchOp says what a search does with the headers that it finds.
type SearchOp uint8

// The kinds of search.
const (
	SearchOnly SearchOp = iota
	SearchDelete
)

// AckReq is the kind of acknowledgement that a put asks for.
type AckReq uint8

// The kinds of acknowledgement.
const (
	NoAck AckReq = iota
	FullAck
	CTAck
	OCAck
)

// MD is a ptl_md_t.
type MD struct {
	Start   uintptr
	Length  uint64
	Options uint32
	EQ, CT  Handle
}

// ME is a ptl_me_t. A list entry uses the fields up to Options.
type ME struct {
	Start      uintptr
	Length     uint64
	CT         Handle
	UID        uint32
	Options    uint32
	MatchID    [2]uint32 // a Process, aligned as in C
	MatchBits  uint64
	IgnoreBits uint64
	MinFree    uint64
}

// Style says which kind of NI a call about entries is meant for.
type Style uint8

// The styles.
const (
	AnyStyle Style = iota
	ListStyle
	MatchStyle
)

// Append is a ptlx_append_t.
type Append struct {
	ME      ME
	UserPtr uintptr
	NI      Handle
	Portal  uint32
	Handle  Handle // output
	List    List
}

// Op is a ptlx_op_t.
type Op struct {
	PutOffset    uint64
	GetOffset    uint64
	Length       uint64
	Target       Process
	MatchBits    uint64
	RemoteOffset uint64
	UserPtr      uintptr
	HdrData      uint64
	Operand      uintptr
	PutMD, GetMD Handle
	Portal       uint32
	Kind         nal.Kind
	Ack          AckReq
	Operation    atomics.Op
	Datatype     atomics.Datatype
}

// Count is a ptl_ct_event_t.
type Count struct{ Success, Failure uint64 }

// EventKind is a ptl_event_kind_t.
type EventKind uint8

// The kinds of event. Each overflow event follows its plain one.
const (
	EventGet EventKind = iota
	EventGetOverflow
	EventPut
	EventPutOverflow
	EventAtomic
	EventAtomicOverflow
	EventFetchAtomic
	EventFetchAtomicOverflow
	EventReply
	EventSend
	EventAck
	EventPTDisabled
	EventLink
	EventAutoUnlink
	EventAutoFree
	EventSearch
	EventLowWater
)

// Event is a ptl_event_t.
type Event struct {
	Start        uintptr
	UserPtr      uintptr
	HdrData      uint64
	MatchBits    uint64
	RLength      uint64
	MLength      uint64
	RemoteOffset uint64
	Initiator    Process
	UID          uint32
	Portal       uint32
	Kind         EventKind
	List         List
	Fail         nal.Fail
	Operation    atomics.Op
	Datatype     atomics.Datatype
}

// Register is a ptl_sr_index_t.
type Register uint32

// The status registers.
const (
	DropCount Register = iota
	PermissionViolations
	OperationViolations
	registerCount
)
