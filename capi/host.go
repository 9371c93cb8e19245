// Command capi is the engine as a shared library, built with -buildmode=c-shared.
// It translates between C and package core, and does nothing else.
package main

/*
#cgo CFLAGS: -I${SRCDIR}/../include -Wall -Wextra -Wno-unused-parameter
#include "front.h"

extern char **environ;
static inline char **current_environ(void) { return environ; }
static inline char *error_buffer(struct ptl_host *host) { return host->error_buffer(); }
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
}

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
	processors.Lock()
	defer processors.Unlock()
	if needed := int(threads) + spare; needed > processors.count {
		processors.count = needed + needed/2
		runtime.GOMAXPROCS(processors.count)
	}
}

//export exiting
func exiting() { engine.Exiting() }

//export start
func start() C.int {
	engine.Init()
	return C.PTL_OK
}

//export finish
func finish() { engine.Fini() }

//export abortWaits
func abortWaits() { engine.Abort() }
