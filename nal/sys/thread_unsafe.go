package sys

import (
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Operations of futex(2) on a word private to the process.
const (
	futexWait = 0 | 128
	futexWake = 1 | 128
)

// timeout returns the time left until deadline, in ts, or nil for Never.
func timeout(deadline Time, ts *unix.Timespec) *unix.Timespec {
	if deadline == Never {
		return nil
	}
	*ts = unix.NsecToTimespec(int64(max(deadline-Now(), 0)))
	return ts
}

// SleepOn blocks the thread while word holds value, until WakeOne, the deadline
// or a signal. Unlike Go's own primitives it involves no second thread, which a
// caller from C, locked to its thread, would otherwise need.
func SleepOn(word *atomic.Uint32, value uint32, deadline Time) {
	var ts unix.Timespec
	deadline = min(deadline, Now()+time.Hour) // with no timeout, SA_RESTART would hide a signal
	_, _, _ = unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), futexWait, uintptr(value),
		uintptr(unsafe.Pointer(timeout(deadline, &ts))), 0, 0)
}

// WakeOne wakes a thread that sleeps on word.
func WakeOne(word *atomic.Uint32) {
	_, _, _ = unix.RawSyscall(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), futexWake, 1)
}

// Yield offers the core to another thread.
func Yield() { _, _, _ = unix.Syscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }

// Preemptions returns how often this thread has lost its core while it could have run.
func Preemptions() int64 {
	var usage unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_THREAD, &usage) // it cannot fail with these arguments
	return usage.Nivcsw
}

// Pause blocks the thread for about d.
func Pause(d time.Duration) {
	ts := unix.NsecToTimespec(int64(d))
	_ = unix.Nanosleep(&ts, nil) // a signal only shortens the pause
}

// BecomeService prepares the calling thread, locked to its goroutine for good, to
// run short bursts of work beside the host's threads. Each step is best effort.
func BecomeService(name string) {
	// The host's handlers are not ours to run. Faults must still reach Go.
	var blocked unix.Sigset_t
	blocked.Val[0] = ^uint64(0)
	const threadCancel, threadSetID = 32, 33 // glibc's own; setuid waits for every thread to take the second
	for _, s := range []unix.Signal{
		unix.SIGSEGV, unix.SIGBUS, unix.SIGFPE, unix.SIGILL, unix.SIGTRAP, unix.SIGURG, threadCancel, threadSetID,
	} {
		blocked.Val[0] &^= 1 << (s - 1)
	}
	_ = unix.PthreadSigmask(unix.SIG_BLOCK, &blocked, nil)

	if text, err := unix.BytePtrFromString(name); err == nil {
		_, _, _ = unix.RawSyscall(unix.SYS_PRCTL, unix.PR_SET_NAME, uintptr(unsafe.Pointer(text)), 0)
	}

	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(50*time.Microsecond), 0, 0, 0) // Linux's default, not the runtime's

	// From Linux 6.12 a thread that asks for a short slice preempts one that is computing.
	if attr, err := unix.SchedGetAttr(0, 0); err == nil && attr.Policy == unix.SCHED_NORMAL {
		attr.Runtime = uint64(100 * time.Microsecond)
		_ = unix.SchedSetAttr(0, attr, 0)
	}
}
