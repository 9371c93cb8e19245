package atomics

import "unsafe"

type integer interface {
	int8 | uint8 | int16 | uint16 | int32 | uint32 | int64 | uint64
}

type ordered interface{ integer | float32 | float64 }

const wordSize = 8

// elements views b as a slice of T. Both amd64 and arm64 allow unaligned access.
func elements[T any](b []byte) []T {
	var element T
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(b))), uintptr(len(b))/unsafe.Sizeof(element))
}

// wholeWords reports whether b starts and ends on a word boundary.
func wholeWords(b []byte) bool {
	return (uintptr(unsafe.Pointer(unsafe.SliceData(b)))|uintptr(len(b)))%wordSize == 0
}

// CopyWords copies src, a whole number of 8-byte words, to dst without tearing any.
func CopyWords(dst, src []byte) { onReals[uint64](Swap, dst[:len(src)], src, nil) }

func truth[T integer](b bool) T {
	if b {
		return 1
	}
	return 0
}

func onIntegers[T integer](o Op, target, values, operand []byte) {
	t := elements[T](target)
	v := elements[T](values)[:len(t)]
	switch o {
	case Sum: // the commonest, so it is spared a call
		first := 0
		if size := unsafe.Sizeof(t[0]); size <= 2 {
			sumWords(target, values, [...]uint64{1: 0x8080808080808080, 2: 0x8000800080008000}[size])
			first = len(t) &^ (wordSize/int(size) - 1)
		}
		for i := first; i < len(t); i++ {
			t[i] += v[i]
		}
	case LOr:
		for i := range t {
			t[i] = truth[T](t[i]|v[i] != 0)
		}
	case LAnd:
		for i := range t {
			t[i] = truth[T](t[i] != 0) & truth[T](v[i] != 0)
		}
	case LXor:
		for i := range t {
			t[i] = truth[T](t[i] != 0) ^ truth[T](v[i] != 0)
		}
	case BOr:
		for i := range t {
			t[i] |= v[i]
		}
	case BAnd:
		for i := range t {
			t[i] &= v[i]
		}
	case BXor:
		for i := range t {
			t[i] ^= v[i]
		}
	case MSwap:
		mask := elements[T](operand)[0]
		for i := range t {
			t[i] = v[i]&mask | t[i]&^mask
		}
	default:
		onReals[T](o, target, values, operand)
	}
}

func onReals[T ordered](o Op, target, values, operand []byte) {
	t := elements[T](target)
	v := elements[T](values)[:len(t)]
	switch o {
	case Min, Max:
		switch unsafe.Sizeof(t[0]) {
		case 1:
			keepExtremes[T, uint8](o, target, values)
		case 2:
			keepExtremes[T, uint16](o, target, values)
		case 4:
			keepExtremes[T, uint32](o, target, values)
		default:
			keepExtremes[T, uint64](o, target, values)
		}
	case Sum:
		for i := range t {
			t[i] += v[i]
		}
	case Diff:
		for i := range t {
			t[i] -= v[i]
		}
	case Prod:
		for i := range t {
			t[i] *= v[i]
		}
	case Swap:
		for i := range t { //nolint:staticcheck // copy may tear an element
			t[i] = v[i]
		}
	default:
		left := elements[T](operand)[0]
		for i, old := range t {
			if fires(o, left, old) {
				t[i] = v[i]
			}
		}
	}
}

// keepExtremes is Min or Max. It compares elements as T, and chooses between them as
// the bits B of the same size, since a branch would be mispredicted half the time. Go's
// min and max treat NaN and -0 unlike C's comparisons.
func keepExtremes[T ordered, B integer](o Op, target, values []byte) {
	t := elements[B](target)
	v := elements[B](values)[:len(t)]
	if o == Min {
		for i, old := range t {
			t[i] = B(choose(as[T](v[i]) < as[T](old), uint64(v[i]), uint64(old)))
		}
		return
	}
	for i, old := range t {
		t[i] = B(choose(as[T](v[i]) > as[T](old), uint64(v[i]), uint64(old)))
	}
}

// choose compiles to a conditional move, which floats and bytes lack.
func choose(first bool, a, b uint64) uint64 {
	if first {
		return a
	}
	return b
}

func as[T, B any](bits B) T { return *(*T)(unsafe.Pointer(&bits)) }

// sumWords is Sum for whole words of short integers. Leaving out the top bit of each, as
// given by tops, keeps a carry from reaching the next.
func sumWords(target, values []byte, tops uint64) {
	t := elements[uint64](target)
	v := elements[uint64](values)[:len(t)]
	for i, old := range t {
		t[i] = (old&^tops + v[i]&^tops) ^ (old^v[i])&tops
	}
}

// fires reports whether conditional swap o replaces the element old.
func fires[T ordered](o Op, operand, old T) bool {
	switch o {
	case CSwap:
		return operand == old
	case CSwapNE:
		return operand != old
	case CSwapLE:
		return operand <= old
	case CSwapLT:
		return operand < old
	case CSwapGE:
		return operand >= old
	default:
		return operand > old
	}
}

func onComplex[T complex64 | complex128](o Op, target, values, operand []byte) {
	t := elements[T](target)
	v := elements[T](values)[:len(t)]
	for i := range t {
		var z T
		assign(&z, &t[i])
		switch {
		case o == Sum:
			z += v[i]
		case o == Diff:
			z -= v[i]
		case o == Swap || (elements[T](operand)[0] == z) == (o == CSwap):
			z = v[i]
		default:
			continue
		}
		assign(&t[i], &z)
	}
}

// assign moves a complex64 as one word, where Go would move each part alone.
func assign[T complex64 | complex128](dst, src *T) {
	if unsafe.Sizeof(*src) == wordSize {
		*(*uint64)(unsafe.Pointer(dst)) = *(*uint64)(unsafe.Pointer(src))
	} else {
		*dst = *src
	}
}
