package inet

import (
	"time"

	"golang.org/x/sys/unix"

	"portals/nal/sys"
)

const (
	// hotPolls is about a millisecond of empty polls.
	hotPolls = 4000
	// detachAfter reads in a row pay for taking a socket out of epoll and putting it back.
	detachAfter = 32
	// retryAttach is how soon to look again at a socket that epoll will not take back.
	retryAttach = time.Millisecond
)

// Watch decides how a socket is found to be ready. A cold one is left to epoll. One
// that has just been used is hot, and is read at every poll, which saves a system
// call. One that stays hot leaves epoll, which saves each arriving packet a wake-up.
type Watch struct {
	poller   *sys.Poller
	fd       int
	handler  sys.Handler
	events   uint32
	polls    int // until it is cold
	streak   int // reads since it was last cold, or armed
	detached bool
}

// Start watches fd for input.
func (w *Watch) Start(p *sys.Poller, fd int, h sys.Handler) error {
	*w = Watch{poller: p, fd: fd, handler: h, events: unix.EPOLLIN}
	return p.Add(fd, w.events, h)
}

// Stop precedes closing the socket.
func (w *Watch) Stop() {
	w.poller.Remove(w.fd)
	w.polls, w.detached = 0, false
}

// Hot reports whether the socket is read at every poll.
func (w *Watch) Hot() bool { return w.polls > 0 }

// Due is called at each poll, and reports whether to read.
func (w *Watch) Due() bool {
	if w.polls == 0 {
		return false
	}
	if w.polls--; w.polls == 0 {
		w.Attach()
	}
	return true
}

// Found says that a read found something. From now on Due is called at each poll,
// and Arm before sleep, until Attach has succeeded.
func (w *Watch) Found() {
	w.polls = hotPolls
	if w.streak++; w.streak >= detachAfter && !w.detached && w.events == unix.EPOLLIN && !w.poller.Unattended {
		w.detached = true
		w.poller.Remove(w.fd)
		w.poller.Stir()
	}
}

// Attach sees to it that epoll watches the socket. If it cannot, the socket stays hot.
func (w *Watch) Attach() bool {
	if w.streak = 0; w.detached {
		if w.detached = w.poller.Add(w.fd, w.events, w.handler) != nil; w.detached {
			w.polls = hotPolls
		}
	}
	return !w.detached
}

// Arm is nal.Transport's.
func (w *Watch) Arm() sys.Time {
	if w.Attach() {
		return sys.Never
	}
	return sys.Now() + retryAttach
}

// AwaitRoom says whether the handler is also to be told when the socket is writable.
func (w *Watch) AwaitRoom(wanted bool) {
	if w.events = unix.EPOLLIN; wanted {
		w.events |= unix.EPOLLOUT
	}
	if w.detached {
		w.Attach()
	} else {
		w.poller.Change(w.fd, w.events)
	}
}
