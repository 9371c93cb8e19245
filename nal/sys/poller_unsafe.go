package sys

import (
	"fmt"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Handler is told that its descriptor may be ready, with epoll's event bits. It
// must tolerate being told so wrongly.
type Handler func(events uint32)

// Ready is a batch of readiness reports, owned by one thread.
type Ready struct {
	events [64]unix.EpollEvent
	count  int
}

// Poller is the one epoll set on which an engine sleeps. Descriptors are level
// triggered. All methods but Wait need the engine's lock.
type Poller struct {
	// Unattended is set during the progress thread's polls, as against the application's.
	Unattended bool

	fd       int
	kick     Flag
	handlers []Handler // by descriptor
	ready    Ready
	stirred  bool
}

// NewPoller returns an empty poller.
func NewPoller() (*Poller, error) {
	fd, err := Own(unix.EpollCreate1(unix.EPOLL_CLOEXEC))
	if err != nil {
		return nil, fmt.Errorf("creating an epoll set: %w", err)
	}
	p := &Poller{fd: fd}
	if p.kick, err = NewFlag(); err == nil {
		// Only Finish lowers the flag, so that a Check cannot swallow a sleeper's kick.
		err = p.Add(int(p.kick), unix.EPOLLIN, nil)
	}
	if err != nil {
		p.Close()
		return nil, fmt.Errorf("creating an eventfd: %w", err)
	}
	return p, nil
}

// Close frees the poller. Nobody is in Wait.
func (p *Poller) Close() {
	p.kick.Close()
	Close(p.fd)
}

func (p *Poller) control(op, fd int, events uint32) error {
	return unix.EpollCtl(p.fd, op, fd, &unix.EpollEvent{Events: events, Fd: int32(fd)})
}

// Add watches fd for events.
func (p *Poller) Add(fd int, events uint32, h Handler) error {
	if err := p.control(unix.EPOLL_CTL_ADD, fd, events); err != nil {
		return fmt.Errorf("watching a descriptor: %w", err)
	}
	for len(p.handlers) <= fd {
		p.handlers = append(p.handlers, nil)
	}
	p.handlers[fd] = h
	return nil
}

// Change replaces the events for which an added descriptor is watched.
func (p *Poller) Change(fd int, events uint32) {
	_ = p.control(unix.EPOLL_CTL_MOD, fd, events) // fails only for one that was not added
}

// Remove stops watching fd, if it is watched. It precedes closing fd.
func (p *Poller) Remove(fd int) {
	if fd >= 0 && fd < len(p.handlers) && p.handlers[fd] != nil {
		p.handlers[fd] = nil
		_ = p.control(unix.EPOLL_CTL_DEL, fd, 0) // as in Change
	}
}

// Check runs the handlers of the descriptors that are ready now, and reports
// whether there were any. Handlers do not call it.
func (p *Poller) Check() bool {
	r := &p.ready
	n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(p.fd),
		uintptr(unsafe.Pointer(&r.events)), uintptr(len(r.events)), 0, 0, 0)
	if errno != 0 {
		return false
	}
	r.count = int(n)
	return p.dispatch(r)
}

// Wait blocks, without the lock, until a descriptor is ready, Kick, a signal or
// the deadline, rounded up to a millisecond. One thread waits at a time, and then
// calls Finish.
func (p *Poller) Wait(r *Ready, deadline Time) {
	const longest = time.Hour // the timeout is an int of milliseconds
	ms := -1
	if deadline != Never {
		ms = int((min(max(deadline-Now(), 0), longest) + time.Millisecond - 1) / time.Millisecond)
	}
	n, _ := unix.EpollWait(p.fd, r.events[:], ms) // EINTR is an early return
	r.count = max(n, 0)
}

// Finish runs the handlers for what Wait found, and reports whether there were any.
func (p *Poller) Finish(r *Ready) bool {
	for _, e := range r.events[:r.count] {
		if Flag(e.Fd) == p.kick {
			p.kick.Lower()
		}
	}
	return p.dispatch(r)
}

func (p *Poller) dispatch(r *Ready) (found bool) {
	for _, e := range r.events[:r.count] {
		if h := p.handlers[e.Fd]; h != nil {
			h(e.Events)
			found = true
		}
	}
	return found
}

// Kick ends the current or next Wait.
func (p *Poller) Kick() { p.kick.Raise() }

// Stir records that something has happened which a thread in Wait would not be
// woken for: new work, or an earlier deadline. It is only a store; the engine
// kicks the sleeper, if there is one, when it next lets go of its lock.
func (p *Poller) Stir() { p.stirred = true }

// TakeStirred reports whether Stir has been called since it last was.
func (p *Poller) TakeStirred() bool {
	was := p.stirred
	p.stirred = false
	return was
}

// Doze blocks until one of fds is readable, a signal or the deadline, and reports
// whether one is. It needs no lock.
func Doze(fds []unix.PollFd, deadline Time) bool {
	var ts unix.Timespec
	n, _ := unix.Ppoll(fds, timeout(deadline, &ts), nil) // EINTR is an early return
	return n > 0
}
