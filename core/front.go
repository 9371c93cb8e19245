package core

import (
	"sync/atomic"

	"portals/nal/mem"
)

const (
	frontViews    = 1024 // a queue or counter has the view that its handle indexes, if that is free
	frontCommands = 128

	// appendMark is the Kind of a command that is an append. It lies over Append.List.
	appendMark = 0xff
)

// Front is the memory through which the C front saves calls into the engine, as a
// card's user library does. capi/front.h has the same layout.
//
// The front knows no rules. When the engine accepts an operation or append, it may
// issue a permit that spells out which others it is sure to accept too; the front
// queues those, and passes everything else on. Before a permit stops being true the
// engine revokes it and drains the queue. The front checks the permit again after
// queueing, so either it was in time or it calls Sync and gets the verdict.
// docs/architecture.md argues that no caller can tell.
type Front struct {
	Aborted atomic.Uint32 // every wait must reach the engine
	Watched uint32        // waiting threads and armed descriptors: appends cannot wait
	Eager   uint32        // a bundle is open or a burst may be under way: operations may get a permit
	Inert   uint32        // the commands are all appends that will queue no event
	Head    uint32        // commands carried out
	Tail    atomic.Uint32 // commands queued; written by the front
	Inits   atomic.Int32  // references to the library
	Shared  atomic.Uint32 // more than one of the host's threads uses the front; it then needs fences

	Ops      OpPermit
	Appends  AppendPermit
	Commands [frontCommands]Op     // or the ME and UserPtr of an Append, which is as large
	Spares   [frontCommands]Handle // what an append queued at each place is told its entry is called
	Queues   [frontViews]QueueView
	Counters [frontViews]CounterView
}

// OpPermit covers the operations that equal Like in kind, descriptors, portal, ack,
// operation and datatype, and lie within the ranges.
type OpPermit struct {
	Like                 Op
	MinLength, MaxLength uint64
	Extent               uint64 // at least MaxLength; no local offset plus length is above it
	LastRank             uint32
	Depth                uint32 // once this many commands wait, the front calls Sync
	Valid                atomic.Uint32
}

// AppendPermit covers the appends that equal its fields.
type AppendPermit struct {
	NI, CT          Handle
	Portal, Options uint32
	List            List
	Style           Style
	Valid           atomic.Uint32
}

// deferred is the engine's private side of the command queue.
type deferred struct {
	spares     [frontCommands]*entry
	draining   bool
	backlogged bool  // an operation has had to wait for its session
	verdict    error // of a command queued as its permit was revoked
	bundles    int   // open, on all NIs

	// What the checks behind the permits found.
	opsQueued bool // operations have had a permit since Front.Eager was set
	portal    *portal
	ct        *counter
	silent    bool // the appends queue no LINK event, and no low-water mark counts them
	express   bool // they are use-once entries for the priority list, and qualify

	burst burst
}

// watch counts one more, or one fewer, of those who could see that an append is put off.
func (e *Engine) watch(change int) {
	mem.Publish32(&e.front.Watched, e.front.Watched+uint32(change))
	if change > 0 && e.front.Shared.Load() != 0 {
		mem.Fence()
	}
}

// Meet waits for any call that began before Front.Shared was set.
func (e *Engine) Meet() {
	e.enter()
	e.leave()
}
