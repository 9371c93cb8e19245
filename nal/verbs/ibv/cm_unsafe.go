package ibv

import (
	"encoding/binary"
	"net/netip"
	"runtime"
	"slices"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"portals/nal/mem"
)

// The handles of librdmacm.
type (
	EventChannel uintptr
	ID           uintptr
)

// EventKind is rdma_cm_event_type.
type EventKind uint32

func (k EventKind) String() string { return describe("rdma_event_str", uintptr(k)) }

// Event is news of an ID.
type Event struct {
	ID     ID // for ConnectRequest, a new one
	Kind   EventKind
	Status int    // for Rejected, the reason; otherwise zero or a negated errno
	Data   []byte // the peer's private data, perhaps padded
}

// NewEventChannel creates a channel for the events of IDs.
func NewEventChannel() (EventChannel, error) {
	return create[EventChannel]("rdma_create_event_channel")
}

// FD returns the descriptor that is readable while there is an Event.
func (ch EventChannel) FD() int { return int(mem.Pointer[eventChannel](uintptr(ch)).fd) }

// Close frees the channel, which has no IDs left.
func (ch EventChannel) Close() { destroy("rdma_destroy_event_channel", ch) }

// Next takes and acknowledges an event, and reports whether there was one.
func (ch EventChannel) Next() (Event, bool) {
	var at uintptr
	if status, _ := call("rdma_get_cm_event", uintptr(ch), uintptr(unsafe.Pointer(&at))); int32(status) != 0 {
		return Event{}, false
	}
	defer destroy("rdma_ack_cm_event", at)
	e := mem.Pointer[cmEvent](at)
	event := Event{ID: e.id, Kind: e.kind, Status: int(e.status)}
	if e.param.data != 0 {
		event.Data = slices.Clone(mem.Segment{Base: e.param.data, Len: uint64(e.param.length)}.Bytes())
	}
	return event, true
}

// NewID creates an ID for reliable connections.
func (ch EventChannel) NewID() (id ID, err error) {
	err = do("rdma_create_id", uintptr(ch), uintptr(unsafe.Pointer(&id)), 0, portSpaceTCP)
	return id, err
}

// Close frees the ID, and ends its connection.
func (id ID) Close() { destroy("rdma_destroy_id", id) }

// Context returns the device that the ID is bound to, if any. The whole process shares it.
func (id ID) Context() Context { return mem.Pointer[cmID](uintptr(id)).context }

func sockaddr(a netip.AddrPort) *unix.RawSockaddrInet4 {
	port := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, a.Port()))
	return &unix.RawSockaddrInet4{Family: unix.AF_INET, Port: port, Addr: a.Addr().As4()}
}

// Listen binds the ID and awaits ConnectRequests.
func (id ID) Listen(at netip.AddrPort, backlog int) error {
	if err := do("rdma_bind_addr", uintptr(id), uintptr(unsafe.Pointer(sockaddr(at)))); err != nil {
		return err
	}
	return do("rdma_listen", uintptr(id), uintptr(backlog))
}

// ResolveAddr leads to AddrResolved or AddrError.
func (id ID) ResolveAddr(from netip.Addr, to netip.AddrPort, timeout time.Duration) error {
	return do("rdma_resolve_addr", uintptr(id), uintptr(unsafe.Pointer(sockaddr(netip.AddrPortFrom(from, 0)))),
		uintptr(unsafe.Pointer(sockaddr(to))), uintptr(timeout.Milliseconds()))
}

// ResolveRoute leads to RouteResolved or RouteError.
func (id ID) ResolveRoute(timeout time.Duration) error {
	return do("rdma_resolve_route", uintptr(id), uintptr(timeout.Milliseconds()))
}

// QPAttr returns what takes the connection's queue pair to a state.
func (id ID) QPAttr(state uint32) (attr *QPAttr, mask uint32, err error) {
	attr = &QPAttr{State: state}
	err = do("rdma_init_qp_attr", uintptr(id), uintptr(unsafe.Pointer(attr)), uintptr(unsafe.Pointer(&mask)))
	return attr, mask, err
}

func (id ID) propose(name string, param ConnParam, data []byte) error {
	var pin runtime.Pinner
	defer pin.Unpin()
	pin.Pin(&data[0])
	param.data, param.length = address(&data[0]), uint8(len(data))
	return do(name, uintptr(id), uintptr(unsafe.Pointer(&param)))
}

// Connect leads to ConnectResponse, Rejected or Unreachable.
func (id ID) Connect(param ConnParam, data []byte) error {
	return id.propose("rdma_connect", param, data)
}

// Establish answers a ConnectResponse.
func (id ID) Establish() error { return do("rdma_establish", uintptr(id)) }

// Accept answers a ConnectRequest.
func (id ID) Accept(param ConnParam, data []byte) error {
	return id.propose("rdma_accept", param, data)
}

// Reject refuses a ConnectRequest.
func (id ID) Reject(data []byte) error {
	return do("rdma_reject", uintptr(id), uintptr(unsafe.Pointer(&data[0])), uintptr(len(data)))
}
