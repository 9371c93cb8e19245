// Package atomics combines an initiator's elements with a target's, exactly as
// the C expressions beside ptl_op_t in portals4.h would.
package atomics

// Op is a ptl_op_t.
type Op uint8

// The operations.
const (
	Min Op = iota
	Max
	Sum
	Prod
	LOr
	LAnd
	BOr
	BAnd
	LXor
	BXor
	Swap
	CSwap
	CSwapNE
	CSwapLE
	CSwapLT
	CSwapGE
	CSwapGT
	MSwap
	Diff
)

// Datatype is a ptl_datatype_t.
type Datatype uint8

// The datatypes.
const (
	Int8 Datatype = iota
	Uint8
	Int16
	Uint16
	Int32
	Uint32
	Float
	Int64
	Uint64
	Double
	FloatComplex
	DoubleComplex
	LongDouble
	LongDoubleComplex
)

// MaxSize is the size of the largest element.
const MaxSize = 32

// opSet has bit n set if it holds operation n.
type opSet uint32

func (s opSet) has(o Op) bool { return s>>o&1 != 0 }

const (
	equalitySwaps opSet = 1<<CSwap | 1<<CSwapNE
	orderedSwaps  opSet = 1<<CSwapLE | 1<<CSwapLT | 1<<CSwapGE | 1<<CSwapGT
	withOperand         = equalitySwaps | orderedSwaps | 1<<MSwap

	complexOps = 1<<Sum | 1<<Diff | 1<<Prod | 1<<Swap | equalitySwaps
	realOps    = complexOps | 1<<Min | 1<<Max | orderedSwaps
	integerOps = realOps | 1<<LOr | 1<<LAnd | 1<<LXor | 1<<BOr | 1<<BAnd | 1<<BXor | 1<<MSwap

	// bytewise operations give the same result whatever the element size.
	bytewise opSet = 1<<BOr | 1<<BAnd | 1<<BXor | 1<<Swap
)

// datatypes says what each type allows, and what computes it.
var datatypes = [...]struct {
	size    uint64
	allowed opSet
	foreign opSet // the allowed operations that Go cannot do as C does
	kernel  func(o Op, target, values, operand []byte)
}{
	Int8:              {1, integerOps, 0, onIntegers[int8]},
	Uint8:             {1, integerOps, 0, onIntegers[uint8]},
	Int16:             {2, integerOps, 0, onIntegers[int16]},
	Uint16:            {2, integerOps, 0, onIntegers[uint16]},
	Int32:             {4, integerOps, 0, onIntegers[int32]},
	Uint32:            {4, integerOps, 0, onIntegers[uint32]},
	Int64:             {8, integerOps, 0, onIntegers[int64]},
	Uint64:            {8, integerOps, 0, onIntegers[uint64]},
	Float:             {4, realOps, 0, onReals[float32]},
	Double:            {8, realOps, 0, onReals[float64]},
	FloatComplex:      {8, complexOps, 1 << Prod, onComplex[complex64]},
	DoubleComplex:     {16, complexOps, 1 << Prod, onComplex[complex128]},
	LongDouble:        {16, realOps, realOps &^ (1 << Swap), onIntegers[uint64]},
	LongDoubleComplex: {MaxSize, complexOps, complexOps &^ (1 << Swap), onIntegers[uint64]},
}

// Foreign does Apply's work where Go lacks C's arithmetic: long double, and
// complex products, which C rounds differently and rescues from NaN (Annex G).
// It is set before any use, or never, and then those pairs are not valid.
var Foreign func(o Op, t Datatype, target, values, operand []byte)

// Size returns the bytes in one element, or 0 for an unknown type.
func (t Datatype) Size() uint64 {
	if int(t) >= len(datatypes) {
		return 0
	}
	return datatypes[t].size
}

// IsSwap reports whether o belongs to PtlSwap.
func (o Op) IsSwap() bool { return (withOperand | 1<<Swap).has(o) }

// HasOperand reports whether o is a conditional or masked swap.
func (o Op) HasOperand() bool { return withOperand.has(o) }

// Valid reports whether Apply can do o on elements of t.
func Valid(o Op, t Datatype) bool {
	if int(t) >= len(datatypes) {
		return false
	}
	d := &datatypes[t]
	return d.allowed.has(o) && (Foreign != nil || !d.foreign.has(o))
}

// Apply combines each element of target with the same one of values, in place.
// The pair is Valid, both slices hold the same whole number of elements, at any
// alignment, and operand is one element if o has one.
//
// An aligned element of up to 8 bytes is read by one load and written by one
// store. A conditional swap that does not fire writes nothing. Apply allocates
// nothing, but its arguments escape: they should not point into a stack.
func Apply(o Op, t Datatype, target, values, operand []byte) {
	switch d := &datatypes[t]; {
	case d.foreign.has(o):
		Foreign(o, t, target, values, operand)
	case bytewise.has(o) && wholeWords(target):
		onIntegers[uint64](o, target, values, nil)
	default:
		d.kernel(o, target, values, operand)
	}
}
