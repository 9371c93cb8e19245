// Package inet holds what the NALs that use IP sockets share.
package inet

import (
	"crypto/rand"
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"portals/nal"
	"portals/nal/key"
	"portals/nal/link"
	"portals/nal/sys"
)

// Base is the part of a nal.Transport that only gives a link.Endpoint the time.
type Base struct{ *link.Endpoint }

// NewBase fills in config's key, clock and randomness, and starts an endpoint.
func NewBase(h *nal.Host, config link.Config) Base {
	config.Key, config.Now = key.Loader(h.Settings), sys.Now
	config.Random = func(b []byte) { _, _ = rand.Read(b) } // it never fails
	return Base{link.NewEndpoint(h, config, sys.Now())}
}

// Flush is nal.Transport's.
func (b Base) Flush() {
	if b.Waiting() && !b.Extend() {
		b.Endpoint.Flush(sys.Now())
	}
}

// BeginPoll sends what has been held back.
func (b Base) BeginPoll() {
	if b.Polled() {
		b.Release(sys.Now())
	}
}

// Sockaddr returns where a listens. Its pid is a possible one.
func Sockaddr(a nal.Addr) *unix.SockaddrInet4 {
	port, _ := a.Port()
	return &unix.SockaddrInet4{Port: int(port), Addr: a.IP().As4()}
}

// Socket returns a non-blocking IPv4 socket of the given type.
func Socket(kind int) (int, error) {
	fd, err := sys.Own(unix.Socket(unix.AF_INET, kind|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0))
	if err != nil {
		return -1, Explain(err)
	}
	return fd, nil
}

// OutOfDescriptors reports whether err says so.
func OutOfDescriptors(err error) bool {
	return errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE)
}

// Explain adds the remedy to an error from making or binding a socket, and marks
// those that mean there is no such network here.
func Explain(err error) error {
	switch {
	case OutOfDescriptors(err):
		return fmt.Errorf("out of file descriptors (%w); raise the limit with ulimit -n", err)
	case errors.Is(err, unix.EAFNOSUPPORT), errors.Is(err, unix.EADDRNOTAVAIL),
		errors.Is(err, unix.EPERM), errors.Is(err, unix.EACCES):
		return fmt.Errorf("%w: %w", nal.ErrUnavailable, err)
	}
	return err
}

// Classify turns an error from the network into a cause for link.Conn.Break.
func Classify(errno unix.Errno) error {
	switch errno {
	case unix.ECONNREFUSED:
		return &link.Refusal{Cause: fmt.Errorf("%w: no process listens there (%w)", nal.ErrUnreachable, errno), Final: true}
	case unix.ENETUNREACH, unix.EHOSTUNREACH, unix.EINVAL, unix.EACCES:
		return &link.Refusal{Cause: fmt.Errorf("%w: no route leads there from this interface (%w)", nal.ErrUnreachable, errno)}
	}
	return errno
}
