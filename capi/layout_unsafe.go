package main

// #include "front.h"
import "C"

import (
	"unsafe"

	"portals/core"
)

// as returns p as a pointer to V, which has the layout of T.
func as[V, T any](p *T) *V { return (*V)(unsafe.Pointer(p)) }

// view returns the caller's array as a slice of V, which has the layout of T.
func view[V, T any, N ~uint32 | ~uint64 | ~int](p *T, n N) []V { return unsafe.Slice(as[V](p), n) }

// address returns p as a number. Storing it as a pointer would show the collector
// whatever the caller's variable held before.
func address[T any](p *T) uintptr { return uintptr(unsafe.Pointer(p)) }

// maxArray is past any real array, and keeps a wild count from overflowing a slice.
const maxArray = 1<<32 - 1

// checkArray returns an error unless p can point at n elements.
func checkArray[T any](p *T, n C.uint64_t) error {
	if err := engine.Initialised(); err != nil || n <= maxArray && (p != nil || n == 0) {
		return err
	}
	return core.Errorf(core.ArgInvalid, "an array is NULL, or its %d elements are more than %d", n, maxArray)
}

// The compiler holds the two languages' types to the same size, and the shared
// memory to the same offsets. The conformance suite reads every field of the rest.
type same = [0]struct{}

var (
	cFront  *C.struct_ptl_front
	goFront *core.Front

	_ same = [C.sizeof_ptl_md_t - unsafe.Sizeof(core.MD{})]struct{}{}
	_ same = [C.sizeof_ptl_me_t - unsafe.Sizeof(core.ME{})]struct{}{}
	_ same = [C.sizeof_ptl_event_t - unsafe.Sizeof(core.Event{})]struct{}{}
	_ same = [C.sizeof_ptl_ni_limits_t - unsafe.Sizeof(core.Limits{})]struct{}{}
	_ same = [C.sizeof_ptlx_op_t - unsafe.Sizeof(core.Op{})]struct{}{}
	_ same = [C.sizeof_ptlx_append_t - unsafe.Sizeof(core.Append{})]struct{}{}
	_ same = [C.sizeof_struct_ptl_when - unsafe.Sizeof(core.When{})]struct{}{}
	_ same = [unsafe.Sizeof(*cFront) - unsafe.Sizeof(*goFront)]struct{}{}
	_ same = [unsafe.Offsetof(cFront.tail) - unsafe.Offsetof(goFront.Tail)]struct{}{}
	_ same = [unsafe.Offsetof(cFront.ops.valid) - unsafe.Offsetof(goFront.Ops.Valid)]struct{}{}
	_ same = [unsafe.Offsetof(cFront.appends.valid) - unsafe.Offsetof(goFront.Appends.Valid)]struct{}{}
	_ same = [unsafe.Offsetof(cFront.commands) - unsafe.Offsetof(goFront.Commands)]struct{}{}
	_ same = [unsafe.Offsetof(cFront.queues) - unsafe.Offsetof(goFront.Queues)]struct{}{}
	_ same = [unsafe.Offsetof(cFront.counters) - unsafe.Offsetof(goFront.Counters)]struct{}{}
)
