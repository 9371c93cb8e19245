package atomics

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"testing"

	"golang.org/x/sys/unix"

	"portals/nal/mem"
)

// The conformance suite in tests/ compares every pair with C. These tests hold
// the promises that C cannot observe.

func encode(t testing.TB, v any) []byte {
	t.Helper()
	b, err := binary.Append(nil, binary.NativeEndian, v)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func TestResultsAtEveryAlignment(t *testing.T) {
	nan, minusZero := math.NaN(), math.Copysign(0, -1)
	for _, c := range []struct {
		op                            Op
		datatype                      Datatype
		target, values, operand, want any
	}{
		{Min, Int8, []int8{-1, 5}, []int8{1, -7}, nil, []int8{-1, -7}},
		{Max, Uint8, []uint8{255, 5}, []uint8{1, 7}, nil, []uint8{255, 7}},
		{Min, Double, []float64{1, nan, 0}, []float64{nan, 1, minusZero}, nil, []float64{1, nan, 0}},
		{Sum, Uint16, []uint16{65535, 1, 2, 3}, []uint16{1, 1, 1, 1}, nil, []uint16{0, 2, 3, 4}},
		{Diff, FloatComplex, complex64(3 + 4i), complex64(1 + 1i), nil, complex64(2 + 3i)},
		{LXor, Int32, []int32{2, 2, 0}, []int32{1, 0, 0}, nil, []int32{0, 1, 0}},
		{BXor, Uint32, []uint32{6, 1}, []uint32{3, 1}, nil, []uint32{5, 0}},
		{MSwap, Uint16, uint16(0x1234), uint16(0xabcd), uint16(0xf0f0), uint16(0xa2c4)},
		{CSwapLT, Int64, int64(5), int64(9), int64(-1), int64(9)},
		{CSwap, DoubleComplex, 1 + 2i, 5i, 1 + 3i, 1 + 2i},
		{Swap, LongDouble, [2]uint64{1, 2}, [2]uint64{3, 4}, nil, [2]uint64{3, 4}},
	} {
		for shift := range wordSize {
			target := append(make([]byte, shift, 64), encode(t, c.target)...)[shift:]
			var operand []byte
			if c.op.HasOperand() {
				operand = encode(t, c.operand)
			}
			Apply(c.op, c.datatype, target, encode(t, c.values), operand)
			if want := encode(t, c.want); !bytes.Equal(target, want) {
				t.Errorf("%+v, shifted by %d: got %x, want %x", c, shift, target, want)
			}
		}
	}
}

func TestValid(t *testing.T) {
	valid := 0
	for pair := range 1 << 16 {
		if Valid(Op(pair>>8), Datatype(pair)) {
			valid++
		}
	}
	// Without Foreign: no complex products, and only a swap of long doubles.
	if want := 8*19 + 2*12 + 2*5 + 2*1; valid != want {
		t.Errorf("%d pairs are valid, want %d", valid, want)
	}
}

func TestUnfiredSwapWritesNothing(t *testing.T) {
	zeros, err := unix.Mmap(-1, 0, 4096, unix.PROT_READ, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = unix.Munmap(zeros) })
	for datatype := Int8; datatype <= DoubleComplex; datatype++ {
		element := zeros[:datatype.Size()]
		if !mem.Guard(func() { Apply(CSwapNE, datatype, element, element, element) }) {
			t.Errorf("type %d: a swap that does not fire wrote", datatype)
		}
		if mem.Guard(func() { Apply(CSwap, datatype, element, element, element) }) {
			t.Errorf("type %d: a swap that fires did not write", datatype)
		}
	}
}

func TestNoAllocation(t *testing.T) {
	b := make([]byte, MaxSize)
	allocs := testing.AllocsPerRun(10, func() {
		for o := Min; o <= Diff; o++ {
			for datatype := Int8; datatype <= LongDoubleComplex; datatype++ {
				if Valid(o, datatype) {
					Apply(o, datatype, b, b, b[:datatype.Size()])
				}
			}
		}
	})
	if allocs != 0 {
		t.Errorf("%v allocations", allocs)
	}
}

func TestShortSumsCarryNoFurtherThanTheirElement(t *testing.T) {
	for _, datatype := range []Datatype{Int8, Uint8, Int16, Uint16} {
		size := int(datatype.Size())
		for length := 0; length <= 5*wordSize; length += size {
			target, values := make([]byte, length+wordSize), make([]byte, length+wordSize)
			for i := range target {
				target[i], values[i] = byte(rand.Uint32()), byte(rand.Uint32())
			}
			want := bytes.Clone(target)
			for at := 0; at < length; at += size {
				Apply(Sum, datatype, want[at:][:size], values[at:][:size], nil)
			}
			if Apply(Sum, datatype, target[:length], values[:length], nil); !bytes.Equal(target, want) {
				t.Errorf("datatype %d, %d bytes: got %x, want %x", datatype, length, target, want)
			}
		}
	}
}
