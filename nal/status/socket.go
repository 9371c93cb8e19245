package status

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"portals/nal"
	"portals/nal/sys"
)

// Each interface has an abstract datagram socket, whose name holds the uid, the
// process and the address. Any datagram from the same uid is answered with a memfd
// that holds the Report, so the process never waits for a reader. If that cannot be
// made, the answer is the reason.

func namePrefix() string { return fmt.Sprintf("@portals/status/%d/", os.Geteuid()) }

func bind(name string, flags int) (int, error) {
	fd, err := sys.Own(unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|flags, 0))
	if err != nil {
		return -1, err
	}
	if err = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_PASSCRED, 1); err == nil {
		err = unix.Bind(fd, &unix.SockaddrUnix{Name: name})
	}
	if err != nil {
		sys.Close(fd)
		return -1, err
	}
	return fd, nil
}

// datagram is what has been received, and who the kernel says sent it.
type datagram struct {
	text  string
	from  unix.Sockaddr
	ours  bool
	files []int
}

// receive takes one datagram. The kernel closes any descriptors that find no room.
func receive(fd, room int) (d datagram, err error) {
	text, control := make([]byte, 256), make([]byte, unix.CmsgSpace(unix.SizeofUcred)+room)
	n, controls, _, from, err := unix.Recvmsg(fd, text, control, unix.MSG_CMSG_CLOEXEC)
	if err != nil {
		return d, err
	}
	d.text, d.from = string(text[:n]), from
	messages, err := unix.ParseSocketControlMessage(control[:controls])
	for _, m := range messages {
		if cred, err := unix.ParseUnixCredentials(&m); err == nil {
			d.ours = int(cred.Uid) == os.Getuid() || int(cred.Uid) == os.Geteuid()
		} else if files, err := unix.ParseUnixRights(&m); err == nil {
			d.files = append(d.files, files...)
		}
	}
	return d, err
}

// Serve answers questions about h, from its Poller, until stop is called. A process
// that cannot is only harder to inspect, so a failure is just logged.
func Serve(h *nal.Host, describe func() *Report) (stop func()) {
	fd, err := bind(fmt.Sprintf("%s%d/%v", namePrefix(), os.Getpid(), h.Addr), unix.SOCK_NONBLOCK)
	if err == nil {
		err = h.Poller.Add(fd, unix.EPOLLIN, func(uint32) {
			if d, err := receive(fd, 0); err == nil && d.ours && d.from != nil {
				answer(fd, d.from, describe())
			}
		})
	}
	if err != nil {
		h.Log.Info("portals stat will not see this process", "reason", err)
	}
	return func() {
		h.Poller.Remove(fd)
		sys.Close(fd)
	}
}

func answer(fd int, to unix.Sockaddr, r *Report) {
	name, _ := os.ReadFile("/proc/self/comm") // without it the program has no name
	r.Program = strings.TrimSuffix(string(name), "\n")
	file, err := unix.MemfdCreate("portals-status", unix.MFD_CLOEXEC)
	if err == nil {
		f := os.NewFile(uintptr(file), "the report")
		defer func() { _ = f.Close() }()
		err = sys.Unsignalled(func() error { return json.NewEncoder(f).Encode(r) })
	}
	if err == nil {
		err = unix.Sendmsg(fd, []byte{0}, unix.UnixRights(file), to, unix.MSG_NOSIGNAL)
	}
	if err != nil {
		_ = unix.Sendmsg(fd, []byte(err.Error()), nil, to, unix.MSG_NOSIGNAL) // the asker may have gone
	}
}

// Source is an interface that can be asked.
type Source struct {
	Process int
	Address string
}

// Sources lists this user's open interfaces in this network namespace.
func Sources() ([]Source, error) {
	sockets, err := os.ReadFile("/proc/net/unix")
	if err != nil {
		return nil, fmt.Errorf("listing sockets: %w", err)
	}
	var found []Source
	for line := range strings.Lines(string(sockets)) {
		_, name, _ := strings.Cut(strings.TrimSpace(line), " "+namePrefix())
		number, address, _ := strings.Cut(name, "/")
		process, err := strconv.Atoi(number)
		if a, err2 := nal.ParseAddr(address); err == nil && err2 == nil {
			found = append(found, Source{process, a.String()})
		}
	}
	slices.SortStableFunc(found, func(a, b Source) int { return a.Process - b.Process })
	return found, nil
}

// ErrGone says that a Source has closed.
var ErrGone = errors.New("it has closed its interface")

// Ask returns the source's Report.
func (s Source) Ask(patience time.Duration) (*Report, error) {
	fd, err := bind("", 0)
	if err != nil {
		return nil, err
	}
	defer sys.Close(fd)
	// Once connected, the socket takes datagrams from nobody else.
	if err = unix.Connect(fd, &unix.SockaddrUnix{Name: fmt.Sprintf("%s%d/%s", namePrefix(), s.Process, s.Address)}); err == nil {
		err = unix.Send(fd, []byte{0}, unix.MSG_DONTWAIT)
	}
	if errors.Is(err, unix.ECONNREFUSED) {
		return nil, ErrGone
	}
	ready := false
	for deadline := sys.Now() + patience; err == nil && !ready && sys.Now() < deadline; {
		ready = sys.Doze([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, deadline)
	}
	if !ready {
		return nil, errors.New("it does not answer; it may be stopped, or in a debugger")
	}
	d, err := receive(fd, unix.CmsgSpace(4))
	var f *os.File
	for _, file := range d.files {
		f = os.NewFile(uintptr(file), "the report")
		defer func(f *os.File) { _ = f.Close() }(f)
	}
	switch {
	case err != nil:
		return nil, err
	case !d.ours:
		return nil, errors.New("another user's process has taken its name")
	case f == nil:
		return nil, fmt.Errorf("it cannot make a report: %q", d.text)
	}
	r := new(Report)
	return r, json.NewDecoder(io.NewSectionReader(f, 0, math.MaxInt64)).Decode(r)
}
