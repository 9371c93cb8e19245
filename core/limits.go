package core

import "portals/nal"

// Limits is a ptl_ni_limits_t.
type Limits struct {
	Entries, UnexpectedHeaders, MDs, CTs, EQs int32
	PTIndex, IOVecs, ListSize, TriggeredOps   int32

	MsgSize, AtomicSize, FetchAtomicSize         uint64
	WAWOrderedSize, WAROrderedSize, VolatileSize uint64

	Features uint32
}

// TargetBindInaccessible is the feature of entries that cover unmapped memory.
const TargetBindInaccessible = 0x1

const (
	portalCount = 1024
	// MaxEQSize is the most events that a queue can be asked to hold.
	MaxEQSize = 1 << 24
)

// MaxLimits are the highest limits, and the defaults. Memory is taken only as it is used.
var MaxLimits = Limits{
	Entries: 1 << 20, UnexpectedHeaders: 1 << 20, MDs: 1 << 20, CTs: 1 << 20, EQs: 1 << 12,
	PTIndex: portalCount - 1, IOVecs: nal.MaxSegments, ListSize: 1 << 20, TriggeredOps: 1 << 18,
	MsgSize: 1 << 42, AtomicSize: nal.Ordered, FetchAtomicSize: nal.Ordered,
	WAWOrderedSize: nal.Ordered, WAROrderedSize: nal.Ordered, VolatileSize: nal.Ordered,
	Features: TargetBindInaccessible,
}

// lower grants a desired limit, unless it is unspecified or too large.
func lower[T int32 | uint64](limit *T, desired T) {
	if desired > 0 {
		*limit = min(*limit, desired)
	}
}

// negotiate returns the limits for an NI. desired may be nil.
func negotiate(desired *Limits) Limits {
	l := MaxLimits
	if d := desired; d != nil {
		lower(&l.Entries, d.Entries)
		lower(&l.UnexpectedHeaders, d.UnexpectedHeaders)
		lower(&l.MDs, d.MDs)
		lower(&l.CTs, d.CTs)
		lower(&l.EQs, d.EQs)
		lower(&l.PTIndex, d.PTIndex)
		lower(&l.IOVecs, d.IOVecs)
		lower(&l.ListSize, d.ListSize)
		lower(&l.TriggeredOps, d.TriggeredOps)
		lower(&l.MsgSize, d.MsgSize)
		lower(&l.AtomicSize, d.AtomicSize)
		lower(&l.FetchAtomicSize, d.FetchAtomicSize)
		lower(&l.WAWOrderedSize, d.WAWOrderedSize)
		lower(&l.WAROrderedSize, d.WAROrderedSize)
		lower(&l.VolatileSize, d.VolatileSize)
	}
	return l
}

// full returns the error for a limit that has been reached.
func full(name string, limit int32) error {
	return Errorf(NoSpace, "the NI has reached its %s of %d", name, limit)
}
