package main

/*
#cgo noescape combine
#cgo nocallback combine

#include <portals4.h>
#include <stddef.h>

_Static_assert(sizeof(long double) == 16, "core/atomics assumes the size of long double");

// The operations on elements t, v and o of any type, and of a real type.
#define ANY_TYPE                                   \
    case PTL_SUM: t = t + v; break;                \
    case PTL_DIFF: t = t - v; break;               \
    case PTL_PROD: t = t * v; break;               \
    case PTL_CSWAP: fired = o == t; t = v; break;  \
    case PTL_CSWAP_NE: fired = o != t; t = v; break;
#define REAL_TYPE                                    \
    ANY_TYPE                                         \
    case PTL_MIN: t = v < t ? v : t; break;          \
    case PTL_MAX: t = v > t ? v : t; break;          \
    case PTL_CSWAP_LE: fired = o <= t; t = v; break; \
    case PTL_CSWAP_LT: fired = o < t; t = v; break;  \
    case PTL_CSWAP_GE: fired = o >= t; t = v; break; \
    case PTL_CSWAP_GT: fired = o > t; t = v; break;

// Only the parts of the result are stored over the old element, so the padding
// of a long double stays as it was, and never shows what was on the stack.
#define COMBINE(T, operations)                          \
    for (size_t at = 0; at < length; at += sizeof(T)) { \
        typedef T unaligned __attribute__((aligned(1), may_alias)); \
        T t = *(unaligned *)(target + at);              \
        T v = *(const unaligned *)(values + at);        \
        T o = *(const unaligned *)operand;              \
        switch (op) { operations }                      \
        *(unaligned *)(target + at) = t;                \
    }                                                   \
    break;

// Returns whether target is to be stored, which a conditional swap may deny.
static int combine(ptl_op_t op, ptl_datatype_t type, unsigned char *target, const unsigned char *values,
                   const unsigned char *operand, size_t length)
{
    int fired = 1;
    switch (type) {
    case PTL_FLOAT_COMPLEX: COMBINE(float _Complex, ANY_TYPE)
    case PTL_DOUBLE_COMPLEX: COMBINE(double _Complex, ANY_TYPE)
    case PTL_LONG_DOUBLE: COMBINE(long double, REAL_TYPE)
    case PTL_LONG_DOUBLE_COMPLEX: COMBINE(long double _Complex, ANY_TYPE)
    }
    return fired;
}
*/
import "C"

import "portals/core/atomics"

func init() { atomics.Foreign = applyInC }

// foreignChunk is how many bytes share one call into C.
const foreignChunk = 32 * atomics.MaxSize

// applyInC is atomics.Apply in C's arithmetic. C sees only copies, since a fault
// there could not be contained.
func applyInC(o atomics.Op, t atomics.Datatype, target, values, operand []byte) {
	var targetCopy, valuesCopy [foreignChunk]byte
	var operandCopy [atomics.MaxSize]byte
	copy(operandCopy[:], operand)
	step := foreignChunk
	if o.HasOperand() {
		step = int(t.Size())
	}
	for at := 0; at < len(target); at += step {
		piece := target[at:min(at+step, len(target))]
		atomics.CopyWords(targetCopy[:], piece)
		copy(valuesCopy[:], values[at:])
		if C.combine(C.ptl_op_t(o), C.ptl_datatype_t(t), (*C.uchar)(&targetCopy[0]), (*C.uchar)(&valuesCopy[0]),
			(*C.uchar)(&operandCopy[0]), C.size_t(len(piece))) != 0 {
			atomics.CopyWords(piece, targetCopy[:len(piece)])
		}
	}
}
