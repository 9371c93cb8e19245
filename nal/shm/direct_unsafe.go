package shm

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"portals/nal/mem"
)

// copyAcross reads remote, in process pid, into local, or writes it from local.
// Neither list is empty or longer than IOV_MAX.
func copyAcross(pid int, local, remote []mem.Segment, write bool) (uint64, error) {
	call := uintptr(unix.SYS_PROCESS_VM_READV)
	if write {
		call = unix.SYS_PROCESS_VM_WRITEV
	}
	n, _, errno := unix.RawSyscall6(call, uintptr(pid), uintptr(unsafe.Pointer(&local[0])), uintptr(len(local)),
		uintptr(unsafe.Pointer(&remote[0])), uintptr(len(remote)), 0)
	if errno != 0 {
		return 0, errno
	}
	return uint64(n), nil
}
