package ibv

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"portals/nal/mem"
)

// The handles of libibverbs.
type (
	Context     uintptr
	PD          uintptr
	MR          uintptr
	CompChannel uintptr
	CQ          uintptr
	SRQ         uintptr
	QP          uintptr
	AH          uintptr
)

// Status is how a work request ended. Any but Success is an error.
type Status uint32

func (s Status) Error() string { return describe("ibv_wc_status_str", uintptr(s)) }

func describe(name string, code uintptr) string {
	text, _ := call(name, code)
	return unix.BytePtrToString(mem.Pointer[byte](text))
}

// ForkSafe reports whether registered memory stays this process's after a fork.
func ForkSafe() bool {
	status, _ := call("ibv_is_fork_initialized")
	return int32(status) != forkDisabled
}

func (c Context) c() *context     { return mem.Pointer[context](uintptr(c)) }
func (c Context) device() *device { return mem.Pointer[device](c.c().device) }

// Name returns the device's name.
func (c Context) Name() string { return unix.ByteSliceToString(c.device().name[:]) }

// SpeaksIB reports whether the device is InfiniBand or RoCE.
func (c Context) SpeaksIB() bool { return c.device().transport == transportIB }

// Reopen returns another context for the same device, with events of its own.
func (c Context) Reopen() (Context, error) { return create[Context]("ibv_open_device", c.c().device) }

// Close undoes Reopen.
func (c Context) Close() { destroy("ibv_close_device", c) }

// CommandFD returns the descriptor that keeps the context's objects alive.
func (c Context) CommandFD() int { return int(c.c().commandFD) }

// AsyncFD returns the descriptor that is readable while there is an AsyncEvent.
func (c Context) AsyncFD() int { return int(c.c().asyncFD) }

// NextEvent takes and acknowledges an asynchronous event.
func (c Context) NextEvent() (e AsyncEvent, err error) {
	if err = do("ibv_get_async_event", uintptr(c), uintptr(unsafe.Pointer(&e))); err == nil {
		_, _ = call("ibv_ack_async_event", uintptr(unsafe.Pointer(&e)))
	}
	return e, err
}

// NewPD allocates a protection domain.
func (c Context) NewPD() (PD, error) { return create[PD]("ibv_alloc_pd", uintptr(c)) }

// Close frees the domain.
func (pd PD) Close() { destroy("ibv_dealloc_pd", pd) }

// Register pins s. Work requests, local and remote, then know its start as address,
// which has the same offset in its page.
func (pd PD) Register(s mem.Segment, address uint64, access uint32) (MR, error) {
	return create[MR]("ibv_reg_mr_iova", uintptr(pd), s.Base, uintptr(s.Len), uintptr(address), uintptr(access))
}

// LocalKey returns the key for an SGE.
func (mr MR) LocalKey() uint32 { return mem.Pointer[memoryRegion](uintptr(mr)).lkey }

// RemoteKey returns the key for a peer.
func (mr MR) RemoteKey() uint32 { return mem.Pointer[memoryRegion](uintptr(mr)).rkey }

// Close unpins the memory, which the device then no longer touches.
func (mr MR) Close() { destroy("ibv_dereg_mr", mr) }

// NewCompChannel creates a completion channel.
func (c Context) NewCompChannel() (CompChannel, error) {
	return create[CompChannel]("ibv_create_comp_channel", uintptr(c))
}

// FD returns the descriptor that is readable once an armed queue has a completion.
func (ch CompChannel) FD() int { return int(mem.Pointer[compChannel](uintptr(ch)).fd) }

// Clear takes and acknowledges a notification, and reports whether there was one.
func (ch CompChannel) Clear() bool {
	var out [2]uintptr // the queue and its context
	if status, _ := call("ibv_get_cq_event", uintptr(ch), uintptr(unsafe.Pointer(&out[0])), uintptr(unsafe.Pointer(&out[1]))); int32(status) != 0 {
		return false
	}
	_, _ = call("ibv_ack_cq_events", out[0], 1)
	return true
}

// Close frees the channel.
func (ch CompChannel) Close() { destroy("ibv_destroy_comp_channel", ch) }

// NewCQ creates a completion queue.
func (c Context) NewCQ(size int, ch CompChannel) (CQ, error) {
	return create[CQ]("ibv_create_cq", uintptr(c), uintptr(size), 0, uintptr(ch), 0)
}

// Close frees the queue.
func (cq CQ) Close() { destroy("ibv_destroy_cq", cq) }

// NewSRQ creates a shared receive queue whose requests have one SGE.
func (pd PD) NewSRQ(size int) (SRQ, error) {
	attr := SRQInitAttr{Attr: SRQAttr{MaxWR: uint32(size), MaxSGE: 1}}
	return create[SRQ]("ibv_create_srq", uintptr(pd), uintptr(unsafe.Pointer(&attr)))
}

// SetLimit asks for one SRQLow event when fewer than n requests are left.
func (srq SRQ) SetLimit(n int) error {
	attr := SRQAttr{Limit: uint32(n)}
	return do("ibv_modify_srq", uintptr(srq), uintptr(unsafe.Pointer(&attr)), srqLimit)
}

// Close frees the queue.
func (srq SRQ) Close() { destroy("ibv_destroy_srq", srq) }

// NewQP creates a queue pair, and writes the limits granted back to attr.
func (pd PD) NewQP(attr *QPInitAttr) (QP, error) {
	return create[QP]("ibv_create_qp", uintptr(pd), uintptr(unsafe.Pointer(attr)))
}

// Number returns what peers and completions call the queue pair.
func (qp QP) Number() uint32 { return mem.Pointer[queuePair](uintptr(qp)).number }

// Modify sets the attributes in mask.
func (qp QP) Modify(attr *QPAttr, mask uint32) error {
	return do("ibv_modify_qp", uintptr(qp), uintptr(unsafe.Pointer(attr)), uintptr(mask))
}

// Close frees the queue pair.
func (qp QP) Close() { destroy("ibv_destroy_qp", qp) }

// NewAH creates an address handle.
func (pd PD) NewAH(attr *AHAttr) (AH, error) {
	return create[AH]("ibv_create_ah", uintptr(pd), uintptr(unsafe.Pointer(attr)))
}

// Close frees the handle.
func (ah AH) Close() { destroy("ibv_destroy_ah", ah) }
