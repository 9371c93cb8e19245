package sys

import (
	"errors"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// StandardError writes to descriptor 2 on a host's behalf. If that is a broken pipe,
// os.Stderr would end the process, and so would the SIGPIPE of a plain write.
type StandardError struct{}

func (StandardError) Write(b []byte) (written int, err error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var pipe, mask, pending unix.Sigset_t
	pipe.Val[0] = 1 << (unix.SIGPIPE - 1)
	_ = unix.PthreadSigmask(unix.SIG_BLOCK, &pipe, &mask) // it fails only for a bad first argument
	defer func() { _ = unix.PthreadSigmask(unix.SIG_SETMASK, &mask, nil) }()
	const setSize = 8 // the kernel's
	_, _, _ = unix.RawSyscall(unix.SYS_RT_SIGPENDING, uintptr(unsafe.Pointer(&pending)), setSize, 0)

	for written < len(b) && (err == nil || errors.Is(err, unix.EINTR)) {
		var n int
		n, err = unix.Write(unix.Stderr, b[written:])
		written += max(n, 0)
	}
	if errors.Is(err, unix.EPIPE) && pending.Val[0]&pipe.Val[0] == 0 { // one that was pending is the host's
		_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGTIMEDWAIT, uintptr(unsafe.Pointer(&pipe)), 0,
			uintptr(unsafe.Pointer(new(unix.Timespec))), setSize, 0, 0)
	}
	return written, err
}
