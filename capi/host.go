// Command capi is the engine as a shared library, built with -buildmode=c-shared.
// It translates between C and package core, and does nothing else.
package main

/*
#cgo CFLAGS: -I${SRCDIR}/../include -Wall -Wextra -Wno-unused-parameter
#cgo LDFLAGS: -Wl,--wrap=pthread_getattr_np
#include "front.h"

extern char **environ;
static inline char **current_environ(void) { return environ; }
static inline char *error_buffer(struct ptl_host *host) { return host->error_buffer(); }
static inline void review_signals(struct ptl_host *host) { host->review_signals(); }
*/
import "C"

import (
	"runtime"
	"sync"
	"unsafe"

	"portals/core"
	"portals/nal/sys"
)

var (
	host   *C.struct_ptl_host
	engine *core.Engine
)

func main() {}

// environment returns the host's environment as it is now; Go's copy dates from loading.
func environment() (pairs []string) {
	for p := C.current_environ(); p != nil && *p != nil; p = (**C.char)(unsafe.Add(unsafe.Pointer(p), unsafe.Sizeof(*p))) {
		pairs = append(pairs, C.GoString(*p))
	}
	return pairs
}

// code returns the C code for err, and leaves its text for PtlXLastError.
func code(err error) C.int {
	if err == nil {
		return C.PTL_OK
	}
	return explain(err)
}

func explain(err error) C.int {
	if outcome, ok := err.(core.Code); ok { //nolint:errorlint // only a bare code is not a failure
		return C.int(outcome)
	}
	buffer := view[byte](C.error_buffer(host), C.PTL_ERROR_SIZE)
	buffer[copy(buffer[:len(buffer)-1], err.Error())] = 0
	return C.int(core.CodeOf(err))
}

//export refuseNull
func refuseNull() C.int {
	if err := engine.Initialised(); err != nil {
		return code(err)
	}
	return code(core.Errorf(core.ArgInvalid, "a pointer argument is NULL"))
}

// output stores what f returns in out, if it succeeds. T and V have the same layout.
func output[T, V any](out *T, f func() (V, error)) C.int {
	if out == nil {
		return refuseNull()
	}
	value, err := f()
	if err == nil {
		*as[V](out) = value
	}
	return code(err)
}

//export attach
func attach(h *C.struct_ptl_host) {
	host = h
	sys.TrackDescriptors(view[uint64](h.descriptors, C.PTL_DESCRIPTOR_WORDS))
	engine = core.New(environment, as[core.Front](h.front))
	engine.ReviewWith(reviewSignals)
	startTracing()
}

// reviewSignals has the front look for handlers that the host has installed. It takes
// about 12 µs, so of the calls only those that set things up make it.
func reviewSignals() { C.review_signals(host) }

var processors struct {
	sync.Mutex
	count int
}

// adoptThread is each host thread's first call. threads is how many are using the library.
//
// A thread keeps its Go processor for up to 10 ms after it returns to C or blocks,
// so each needs its own, however few cores there are. The spare ones are for the
// progress thread and the collector.
//
//export adoptThread
func adoptThread(threads C.int) {
	const spare = 3
	growStack(stackFrames)
	engine.Meet()
	processors.Lock()
	defer processors.Unlock()
	if needed := int(threads) + spare; needed > processors.count {
		processors.count = needed + needed/2
		runtime.GOMAXPROCS(processors.count)
	}
}

// A handler that lacks SA_ONSTACK runs on the goroutine's stack until the next review.
// These frames take that stack to 256 KiB, where gcshrinkstackoff keeps it.
const stackFrames, stackFrameSize = 2, 100 << 10

// growStack has n large frames at once, and touches the memory of none.
//
//go:noinline
func growStack(n int) byte {
	switch {
	case n < 0:
		var frame [stackFrameSize]byte
		frame[-n] = 1
		return frame[n*n]
	case n > 1:
		return growStack(n - 1)
	}
	return 0
}

//export exiting
func exiting() C.int {
	engine.Exiting()
	return C.PTL_OK
}

//export start
func start() C.int {
	reviewSignals()
	engine.Init()
	return C.PTL_OK
}

// afterFini is for profile.go.
var afterFini = func() {}

//export finish
func finish() C.int {
	engine.Fini()
	afterFini()
	return C.PTL_OK
}

//export abortWaits
func abortWaits() C.int {
	engine.Abort()
	return C.PTL_OK
}
