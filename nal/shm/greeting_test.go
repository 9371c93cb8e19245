package shm

import (
	"testing"

	"golang.org/x/sys/unix"

	"portals/nal"
	"portals/nal/naltest"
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
