package udp

import (
	"encoding/binary"
	"net/netip"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The socket never blocks, so these calls need not tell Go's scheduler.

const (
	inboxSlots  = 8
	outboxSlots = 64
	slotSize    = 64 << 10 // a datagram, or those that the kernel has merged
)

// mmsghdr is struct mmsghdr.
type mmsghdr struct {
	unix.Msghdr
	length uint32
}

// control is a control message with room for an int, or for a sock_extended_err
// and the address after it.
type control struct {
	unix.Cmsghdr
	data [32]byte
}

func portBytes(a *unix.RawSockaddrInet4) []byte { return (*[2]byte)(unsafe.Pointer(&a.Port))[:] }

// inbox is where datagrams are read to.
type inbox struct {
	headers  [inboxSlots]mmsghdr
	vectors  [inboxSlots]unix.Iovec
	names    [inboxSlots]unix.RawSockaddrInet4
	controls [inboxSlots]control
	bytes    []byte
}

func newInbox() *inbox {
	in := &inbox{bytes: make([]byte, inboxSlots*slotSize)}
	for i := range in.headers {
		in.vectors[i].Base = &in.bytes[i*slotSize]
		in.vectors[i].SetLen(slotSize)
		h := &in.headers[i]
		h.Name, h.Iov, h.Control = (*byte)(unsafe.Pointer(&in.names[i])), &in.vectors[i], (*byte)(unsafe.Pointer(&in.controls[i]))
		h.SetIovlen(1)
	}
	return in
}

// receive reads up to most messages, and returns how many.
func (in *inbox) receive(fd, most int, flags uintptr) (int, unix.Errno) {
	for i := range most {
		in.headers[i].Namelen = unix.SizeofSockaddrInet4
		in.headers[i].SetControllen(int(unsafe.Sizeof(control{})))
	}
	if most == 1 { // a cheaper call to spin on
		n, _, errno := syscall.RawSyscall(unix.SYS_RECVMSG, uintptr(fd), uintptr(unsafe.Pointer(&in.headers[0].Msghdr)), flags)
		if errno != 0 {
			return 0, errno
		}
		in.headers[0].length = uint32(n)
		return 1, 0
	}
	n, _, errno := syscall.RawSyscall6(unix.SYS_RECVMMSG, uintptr(fd), uintptr(unsafe.Pointer(&in.headers)), uintptr(most), flags, 0, 0)
	if errno != 0 {
		return 0, errno
	}
	return int(n), 0
}

// attached returns the data of message i's control message, if it is of that type.
func (in *inbox) attached(i int, level, kind int32) []byte {
	if c := &in.controls[i]; in.headers[i].Controllen > 0 && c.Level == level && c.Type == kind {
		return c.data[:]
	}
	return nil
}

// message is datagrams from one sender, of size bytes each but for the last.
type message struct {
	from  netip.AddrPort
	bytes []byte
	size  int
}

// message returns one that receive read.
func (in *inbox) message(i int) message {
	name := &in.names[i]
	b := in.bytes[i*slotSize:][:in.headers[i].length]
	size := len(b)
	if data := in.attached(i, unix.IPPROTO_UDP, unix.UDP_GRO); data != nil {
		size = max(int(binary.NativeEndian.Uint32(data)), 1)
	}
	return message{netip.AddrPortFrom(netip.AddrFrom4(name.Addr), binary.BigEndian.Uint16(portBytes(name))), b, size}
}

// receiveError reads one error, and the start of the datagram that met it.
func (in *inbox) receiveError(fd int) (quote []byte, errno unix.Errno, ok bool) {
	if n, _ := in.receive(fd, 1, unix.MSG_ERRQUEUE); n == 0 {
		return nil, 0, false
	}
	if data := in.attached(0, unix.IPPROTO_IP, unix.IP_RECVERR); data != nil {
		errno = unix.Errno(binary.NativeEndian.Uint32(data))
	}
	return in.bytes[:in.headers[0].length], errno, true
}

// outbox describes datagrams to the kernel.
type outbox struct {
	segments bool // the kernel cuts a buffer into datagrams itself
	name     unix.RawSockaddrInet4
	control  control
	headers  [outboxSlots]mmsghdr
	vectors  [outboxSlots]unix.Iovec
}

// send sends the first of the datagrams in b, or more, and returns their bytes.
func (out *outbox) send(fd int, to netip.AddrPort, b []byte, size int) (int, unix.Errno) {
	out.name.Family, out.name.Addr = unix.AF_INET, to.Addr().As4()
	binary.BigEndian.PutUint16(portBytes(&out.name), to.Port())
	if len(b) <= size {
		_, _, errno := syscall.RawSyscall6(unix.SYS_SENDTO, uintptr(fd), uintptr(unsafe.Pointer(&b[0])), uintptr(len(b)), 0,
			uintptr(unsafe.Pointer(&out.name)), unix.SizeofSockaddrInet4)
		return len(b), errno
	}
	each := size
	if out.segments {
		each = len(b)
	}
	count := min((len(b)+each-1)/each, outboxSlots)
	for i := range count {
		out.vectors[i].Base = &b[i*each]
		out.vectors[i].SetLen(min(each, len(b)-i*each))
		h := &out.headers[i]
		h.Msghdr = unix.Msghdr{Name: (*byte)(unsafe.Pointer(&out.name)), Namelen: unix.SizeofSockaddrInet4, Iov: &out.vectors[i]}
		h.SetIovlen(1)
	}
	if out.segments {
		out.control.Level, out.control.Type = unix.IPPROTO_UDP, unix.UDP_SEGMENT
		out.control.SetLen(unix.CmsgLen(2))
		binary.NativeEndian.PutUint16(out.control.data[:], uint16(size))
		out.headers[0].Control = (*byte)(unsafe.Pointer(&out.control))
		out.headers[0].SetControllen(unix.CmsgSpace(2))
	}
	n, _, errno := syscall.RawSyscall6(unix.SYS_SENDMMSG, uintptr(fd), uintptr(unsafe.Pointer(&out.headers)), uintptr(count), 0, 0, 0)
	return min(int(n)*each, len(b)), errno
}
