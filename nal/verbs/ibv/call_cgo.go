//go:build cgo

package ibv

/*
#cgo LDFLAGS: -ldl
#cgo nocallback call
#include <dlfcn.h>
#include <errno.h>
#include <stdint.h>
#include <stdlib.h>

struct outcome { uintptr_t value; int error; };

// Every function that is called takes at most five integers or pointers, which
// travel in registers, so that one signature serves for all.
static struct outcome call(uintptr_t f, uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e)
{
    errno = 0;
    uintptr_t value = ((uintptr_t (*)(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t))f)(a, b, c, d, e);
    return (struct outcome){value, errno};
}
*/
import "C"

import (
	"errors"
	"runtime"
	"syscall"
	"unsafe"
)

// openLibrary loads a library for good, and returns what finds its functions.
func openLibrary(file string) (find func(name string) function, err error) {
	runtime.LockOSThread() // dlerror is the thread's
	defer runtime.UnlockOSThread()
	path := C.CString(file)
	defer C.free(unsafe.Pointer(path))
	handle := C.dlopen(path, C.RTLD_NOW|C.RTLD_LOCAL)
	if handle == nil {
		return nil, errors.New(C.GoString(C.dlerror()))
	}
	return func(name string) function {
		symbol := C.CString(name)
		defer C.free(unsafe.Pointer(symbol))
		return function(C.dlsym(handle, symbol))
	}, nil
}

func (f function) invoke(a, b, c, d, e uintptr) (uintptr, syscall.Errno) {
	r := C.call(C.uintptr_t(f), C.uintptr_t(a), C.uintptr_t(b), C.uintptr_t(c), C.uintptr_t(d), C.uintptr_t(e))
	return uintptr(r.value), syscall.Errno(r.error)
}
