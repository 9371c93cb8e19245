package sys

import (
	"errors"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Unsignalled runs f, which writes to a file or a pipe, or makes a file longer. A broken
// pipe or ulimit -f is then only an error, with no SIGPIPE or SIGXFSZ to end the host.
func Unsignalled(f func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var raised, mask, pending unix.Sigset_t
	raised.Val[0] = 1<<(unix.SIGPIPE-1) | 1<<(unix.SIGXFSZ-1)
	_ = unix.PthreadSigmask(unix.SIG_BLOCK, &raised, &mask) // it fails only for a bad first argument
	defer func() { _ = unix.PthreadSigmask(unix.SIG_SETMASK, &mask, nil) }()
	const setSize = 8 // the kernel's
	_, _, _ = unix.RawSyscall(unix.SYS_RT_SIGPENDING, uintptr(unsafe.Pointer(&pending)), setSize, 0)
	raised.Val[0] &^= pending.Val[0] // those are the host's

	err := f()
	if errors.Is(err, unix.EPIPE) || errors.Is(err, unix.EFBIG) {
		_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGTIMEDWAIT, uintptr(unsafe.Pointer(&raised)), 0,
			uintptr(unsafe.Pointer(new(unix.Timespec))), setSize, 0, 0)
	}
	return err
}

// StandardError writes to descriptor 2 on a host's behalf. os.Stderr would end the
// process at a broken pipe.
type StandardError struct{}

func (StandardError) Write(b []byte) (written int, err error) {
	err = Unsignalled(func() error {
		for written < len(b) {
			n, err := unix.Write(unix.Stderr, b[written:])
			if err != nil && !errors.Is(err, unix.EINTR) {
				return err
			}
			written += max(n, 0)
		}
		return nil
	})
	return written, err
}
