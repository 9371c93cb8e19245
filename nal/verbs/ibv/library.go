// Package ibv calls libibverbs and librdmacm, which it opens at run time.
//
// It declares the part of their ABI that it uses, so that building needs no
// headers. A test compares every offset, size and constant with the real ones.
// Handles are addresses in C's memory, and zero is none.
package ibv

import (
	"fmt"
	"sync"
	"syscall"
)

// function is the address of a C function.
type function uintptr

var verbs, cm map[string]function

var libraries = []struct {
	file      string
	functions *map[string]function
	names     []string
}{
	{"libibverbs.so.1", &verbs, []string{
		"ibv_open_device", "ibv_close_device", "ibv_get_async_event", "ibv_ack_async_event",
		"ibv_alloc_pd", "ibv_dealloc_pd", "ibv_reg_mr_iova", "ibv_dereg_mr", "ibv_is_fork_initialized",
		"ibv_create_comp_channel", "ibv_destroy_comp_channel", "ibv_get_cq_event", "ibv_ack_cq_events",
		"ibv_create_cq", "ibv_destroy_cq", "ibv_create_srq", "ibv_modify_srq", "ibv_destroy_srq",
		"ibv_create_qp", "ibv_modify_qp", "ibv_destroy_qp", "ibv_create_ah", "ibv_destroy_ah", "ibv_wc_status_str",
	}},
	{"librdmacm.so.1", &cm, []string{
		"rdma_create_event_channel", "rdma_destroy_event_channel", "rdma_get_cm_event", "rdma_ack_cm_event",
		"rdma_create_id", "rdma_destroy_id", "rdma_bind_addr", "rdma_listen", "rdma_resolve_addr",
		"rdma_resolve_route", "rdma_init_qp_attr", "rdma_connect", "rdma_establish", "rdma_accept",
		"rdma_reject", "rdma_event_str",
	}},
}

// Load opens the libraries, the first time. Nothing else works until it has succeeded.
var Load = sync.OnceValue(func() error {
	for _, library := range libraries {
		find, err := openLibrary(library.file)
		if err != nil {
			return fmt.Errorf("%w; install rdma-core", err)
		}
		functions := make(map[string]function, len(library.names))
		for _, name := range library.names {
			if functions[name] = find(name); functions[name] == 0 {
				return fmt.Errorf("%s lacks %s; rdma-core 35 or later is needed", library.file, name)
			}
		}
		*library.functions = functions
	}
	return nil
})

// call calls a function by name. What its arguments point to stays put meanwhile.
//
//go:uintptrescapes
func call(name string, args ...uintptr) (uintptr, syscall.Errno) {
	f := verbs[name] | cm[name]
	var a [5]uintptr
	copy(a[:], args)
	return f.invoke(a[0], a[1], a[2], a[3], a[4])
}

// create calls a function that returns a handle, or null and errno.
//
//go:uintptrescapes
func create[T ~uintptr](name string, args ...uintptr) (T, error) {
	handle, errno := call(name, args...)
	if handle == 0 {
		return 0, fmt.Errorf("%s: %w", name, errno)
	}
	return T(handle), nil
}

// do calls a function that returns a status.
//
//go:uintptrescapes
func do(name string, args ...uintptr) error {
	status, errno := call(name, args...)
	return check(name, status, errno)
}

// check interprets a status, which is zero, an errno, or negative with errno set.
func check(name string, status uintptr, errno syscall.Errno) error {
	switch code := int32(status); {
	case code == 0:
		return nil
	case code > 0:
		errno = syscall.Errno(code)
	}
	return fmt.Errorf("%s: %w", name, errno)
}

// destroy frees a handle, unless it is none. That fails only for an object that is
// still in use, or whose device is gone.
func destroy[T ~uintptr](name string, handle T) {
	if handle != 0 {
		_, _ = call(name, uintptr(handle))
	}
}
