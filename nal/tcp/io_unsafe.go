package tcp

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"portals/nal/mem"
)

// The sockets never block, so these calls need not tell Go's scheduler.

func readable(fd int) bool {
	p, now := unix.PollFd{Fd: int32(fd), Events: unix.POLLIN}, unix.Timespec{}
	n, _, _ := syscall.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&p)), 1, uintptr(unsafe.Pointer(&now)), 0, 0, 0)
	return n != 0
}

func receive(fd int, b []byte) (int, unix.Errno) {
	n, _, errno := syscall.RawSyscall6(unix.SYS_RECVFROM, uintptr(fd), uintptr(unsafe.Pointer(&b[0])), uintptr(len(b)), 0, 0, 0)
	return int(n), errno
}

func receiveInto(fd int, list []mem.Segment) (int, unix.Errno) {
	return scattered(unix.SYS_RECVMSG, fd, list, 0)
}

func send(fd int, list []mem.Segment) (int, unix.Errno) {
	if len(list) > 1 {
		return scattered(unix.SYS_SENDMSG, fd, list, unix.MSG_NOSIGNAL)
	}
	n, _, errno := syscall.RawSyscall6(unix.SYS_SENDTO, uintptr(fd), list[0].Base, uintptr(list[0].Len), unix.MSG_NOSIGNAL, 0, 0)
	return int(n), errno
}

func scattered(call uintptr, fd int, list []mem.Segment, flags uintptr) (int, unix.Errno) {
	message := unix.Msghdr{Iov: (*unix.Iovec)(unsafe.Pointer(&list[0]))}
	message.SetIovlen(len(list))
	n, _, errno := syscall.RawSyscall(call, uintptr(fd), uintptr(unsafe.Pointer(&message)), flags)
	return int(n), errno
}
