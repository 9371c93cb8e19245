package shm

import (
	"bytes"
	"math/rand/v2"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"portals/nal/mem"
	"portals/nal/sys"
)

func TestDistanceFollowsMostLoadsAndIgnoresOurOwnCache(t *testing.T) {
	var d distance
	for _, step := range []struct {
		load  time.Duration
		times int
		far   bool
	}{
		{time.Millisecond, 1, false}, // an interruption
		{130, farVotes, true},
		{130, 1000, true},
		{5, 1000, true},
		{40, farVotes - 1, true},
		{40, 1, false},
		{40, 1000, false},
		{130, farVotes + 1, true},
	} {
		for range step.times {
			d.vote(step.load)
		}
		if d.far() != step.far {
			t.Fatalf("after %d loads of %v, far is %v", step.times, step.load, d.far())
		}
	}
}

func TestAFarPeersPayloadsAreCopiedWholeOrFault(t *testing.T) {
	source, err := sys.Map(-1, 2*blockSize, sys.ReadWrite)
	if err != nil {
		t.Fatal(err)
	}
	defer sys.Unmap(source)
	_, _ = rand.NewChaCha8([32]byte{}).Read(source)
	if err := unix.Mprotect(source[blockSize:], unix.PROT_NONE); err != nil {
		t.Fatal(err)
	}
	c, room := &conn{distance: 2 * farVotes}, make([]byte, blockSize+1)
	t.Cleanup(func() { clear(room) }) // which keeps it off the stack
	for _, length := range []int{inlineSize + 1, 4095, 4096, 4097, 20001, blockSize} {
		clear(room)
		want := source[blockSize-length : blockSize]
		if !c.fill(room, mem.Of(want)) || !bytes.Equal(room[:length], want) || room[length] != 0 {
			t.Errorf("%d bytes were not copied exactly", length)
		}
		if c.fill(room, mem.Of(source[blockSize-length/2:][:length])) {
			t.Errorf("%d bytes were copied from a hole", length)
		}
	}
}
