package shm

import (
	"errors"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"portals/nal"
	"portals/nal/naltest"
	"portals/nal/sys"
)

// A process that must put off its greeting, for descriptors in flight, reads frames and rings meanwhile.
func TestAFrameFindsItsGreetingBehindDoorbells(t *testing.T) {
	j := naltest.NewLoopback(t, Open)
	a, b := j.Add(), j.Add()
	op := a.Send(b.Host.Addr, j.NewOp(nal.KindGet, 100, nal.FlagRespond))
	a.Stopped = true
	j.RunUntil(func() bool { return op.Landed })
	a.Stopped = false

	target := connTo(b, a)
	_, err := unix.Read(connTo(a, b).fd, make([]byte, greetingSize))
	for i := 0; i < 3 && err == nil; i++ {
		_, err = unix.Write(target.fd, doorbell)
	}
	if err == nil {
		err = target.introduce()
	}
	if err != nil {
		t.Fatal(err)
	}
	j.Finish()
	j.Succeeded(op)
}

// limitFlight holds the test to a ulimit -n, which for descriptors in flight privilege would lift.
func limitFlight(t *testing.T, files uint64) {
	runtime.LockOSThread() // for good: capabilities are the thread's, which ends with the test
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var sets [2]unix.CapUserData
	var before unix.Rlimit
	err := errors.Join(unix.Capget(&header, &sets[0]), unix.Getrlimit(unix.RLIMIT_NOFILE, &before))
	sets[0].Effective &^= 1<<unix.CAP_SYS_ADMIN | 1<<unix.CAP_SYS_RESOURCE
	err = errors.Join(err, unix.Capset(&header, &sets[0]), unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: files, Max: before.Max}))
	t.Cleanup(func() { _ = unix.Setrlimit(unix.RLIMIT_NOFILE, &before) })
	if err != nil {
		t.Fatal(err)
	}
}

const fewFiles = 256

func TestGreetingsToAStoppedPeerDoNotHoldUpOthers(t *testing.T) {
	limitFlight(t, fewFiles)
	j := naltest.NewLoopback(t, Open)
	stopped, a, b := j.Add(), j.Add("PTL_NALS=shm"), j.Add()
	stopped.Stopped = true
	for range fewFiles { // each stands for a process that has tried it
		visitor := j.Add()
		if _, err := visitor.Transport.Connect(stopped.Host.Addr); err != nil {
			t.Fatal(err)
		}
		visitor.Close()
	}
	late, other := a.Put(stopped.Host.Addr, 100), a.Put(b.Host.Addr, 100)
	j.RunUntil(func() bool { return other.Completions > 0 })
	stopped.Stopped = false
	j.Finish()
	j.Succeeded(late, other)
}

func TestAGreetingThatCannotLeaveGivesWayToTheNextNALOrWaits(t *testing.T) {
	limitFlight(t, fewFiles)
	j := naltest.NewLoopback(t, Open)
	flexible, insistent := j.Add("PTL_NALS=shm,tcp", "PTL_TIMEOUT=0.2"), j.Add("PTL_NALS=shm", "PTL_TIMEOUT=0.2")
	b := j.Add()
	unread, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer sys.Close(unread[0])
	const batch = 200
	rights := unix.UnixRights(slices.Repeat([]int{transport(b).pool.fd}, batch)...)
	for sent := 0; sent <= fewFiles; { // the user's other processes may have some in flight for a while
		if err := unix.Sendmsg(unread[0], doorbell, rights, nil, 0); err == nil {
			sent += batch
		} else if !errors.Is(err, unix.ETOOMANYREFS) {
			t.Fatal(err)
		}
	}

	passedOn, kept := flexible.Put(b.Host.Addr, 100), insistent.Put(b.Host.Addr, 100)
	j.RunUntil(func() bool {
		return passedOn.Completions > 0 && strings.Contains(insistent.Log.String(), "raise ulimit -n")
	})
	if !errors.Is(flexible.Causes[0], nal.ErrUnreachable) || passedOn.Matches+kept.Completions > 0 {
		t.Errorf("causes %v, %d matches, and %d completions", flexible.Causes, passedOn.Matches, kept.Completions)
	}
	sys.Close(unread[1])
	j.Finish()
	j.Succeeded(kept)
}
