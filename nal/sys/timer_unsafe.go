package sys

import (
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Timer is a timerfd: a descriptor that is readable from its expiry until it is set again.
type Timer int

// NewTimer returns a timer that is not running.
func NewTimer() (Timer, error) {
	fd, err := Own(unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC|unix.TFD_NONBLOCK))
	return Timer(fd), err
}

// Set makes t expire after d, which is positive, and not before. Any thread may call it.
func (t Timer) Set(d time.Duration) {
	spec := unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d))}
	_, _, _ = unix.RawSyscall6(unix.SYS_TIMERFD_SETTIME, uintptr(t), 0, uintptr(unsafe.Pointer(&spec)), 0, 0, 0)
}

// Close frees t.
func (t Timer) Close() { Close(int(t)) }
