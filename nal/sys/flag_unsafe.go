package sys

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// Flag is an eventfd: a descriptor that is readable from Raise until Lower.
type Flag int

// NewFlag returns a lowered flag.
func NewFlag() (Flag, error) {
	fd, err := Own(unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK))
	return Flag(fd), err
}

// Raise makes f readable.
func (f Flag) Raise() { f.transfer(unix.SYS_WRITE) }

// Lower makes f unreadable.
func (f Flag) Lower() { f.transfer(unix.SYS_READ) }

// transfer never blocks, and fails only when f is already as wanted.
func (f Flag) transfer(call uintptr) {
	count := uint64(1)
	_, _, _ = unix.RawSyscall(call, uintptr(f), uintptr(unsafe.Pointer(&count)), unsafe.Sizeof(count))
}

// Close frees f.
func (f Flag) Close() { Close(int(f)) }
