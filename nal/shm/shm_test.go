package shm

import (
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"portals/nal"
	"portals/nal/naltest"
	"portals/nal/sys"
)

func transport(n *naltest.Node) *Transport { return n.Transport.(*Transport) }

// pair returns two processes that have met.
func pair(t *testing.T) (j *naltest.Loopback, a, b *naltest.Node) {
	j = naltest.NewLoopback(t, Open)
	a, b = j.Add(), j.Add()
	a.Put(b.Host.Addr, 100)
	j.Finish()
	return j, a, b
}

func connTo(from, to *naltest.Node) *conn { return transport(from).byPeer[to.Host.Addr] }

func all(nal.Flags) bool { return true }

func TestMixedTraffic(t *testing.T) {
	for name, denied := range map[string][2]bool{
		"direct": {}, "one denied": {true, false}, "both denied": {true, true},
	} {
		t.Run(name, func(t *testing.T) {
			j, a, b := pair(t)
			connTo(a, b).denied, connTo(b, a).denied = denied[0], denied[1]
			a.Room = 700_001
			random := rand.New(rand.NewPCG(1, 2))
			for range 3000 {
				from, to := a, b
				if random.IntN(2) == 0 {
					from, to = b, a
				}
				length := random.IntN(1 << random.IntN(21))
				from.Send(to.Host.Addr, j.NewOp(nal.Kind(random.IntN(2)), length, nal.FlagRespond))
				if random.IntN(500) == 0 {
					from.Step()
				}
			}
			j.Finish()
			// A piped get ends at its target only after it has at its initiator.
			j.RunUntil(func() bool { return !connTo(a, b).session.Serving() && !connTo(b, a).session.Serving() })
			j.Succeeded(j.Ops...)
			for i, n := range []*naltest.Node{a, b} {
				if direct := n.Host.Stats[nal.BytesDirect]; (direct == 0) != denied[i] {
					t.Errorf("process %d, denied %v, had %d bytes moved directly", i, denied[i], direct)
				}
			}
		})
	}
}

func TestDenialInMidTransferFallsBack(t *testing.T) {
	j, a, b := pair(t)
	op := a.Put(b.Host.Addr, 4<<20)
	b.Step()
	a.Step()
	connTo(b, a).denied = true
	j.Finish()
	j.Succeeded(op)
	if streamed := b.Host.Stats[nal.BytesStreamed]; streamed != op.Length {
		t.Errorf("%d bytes were streamed, want %d", streamed, op.Length)
	}
}

func TestEitherProcessCanCopyAlone(t *testing.T) {
	j, a, b := pair(t)
	first := a.Put(b.Host.Addr, 4<<20)
	a.Stopped = true
	j.RunUntil(func() bool { return first.Landed })
	a.Stopped = false
	j.Finish()

	second := a.Put(b.Host.Addr, 4<<20)
	b.Step()
	b.Stopped = true
	k := connTo(b, a).copies[0]
	j.RunUntil(func() bool { return k.claim.state().left(k.units) == 0 })
	b.Stopped = false
	j.Finish()
	j.Succeeded(first, second)
}

func TestCancelWaitsForAClaimedChunk(t *testing.T) {
	j, a, b := pair(t)
	op := a.Put(b.Host.Addr, 4<<20)
	b.Step()
	target := connTo(b, a)
	k := target.copies[0]
	k.claim.take(target.end(), k.units, 1) // and then the target is stopped
	session := connTo(a, b).session
	if session.Cancel(all) || op.Completions > 0 {
		t.Fatal("the buffer was given back while the target was copying from it")
	}
	k.claim.done(target.end(), 0)
	if _, n := k.claim.take(target.end(), k.units, 1); n > 0 {
		t.Fatal("the target could claim more after the cancellation")
	}
	if !session.Cancel(all) || op.Result.Fail != nal.Undeliverable {
		t.Fatal("the operation did not fail once the copy was over")
	}
	after := a.Put(b.Host.Addr, 1<<20)
	j.Finish()
	if j.Succeeded(after); op.Landed {
		t.Error("the cancelled put succeeded at the target")
	}
}

func TestWhatWasWrittenOutlivesItsSender(t *testing.T) {
	j := naltest.NewLoopback(t, Open)
	a, b := j.Add(), j.Add()
	for length := range 200 {
		a.Send(b.Host.Addr, j.NewOp(nal.KindPut, length, 0))
	}
	a.Close() // before b has even accepted
	j.RunUntil(func() bool { return len(b.Causes) > 0 })
	j.Succeeded(j.Ops...)
	if len(transport(b).conns) != 0 {
		t.Error("the connection was not freed")
	}
}

func TestClosingRousesThePeer(t *testing.T) {
	_, a, b := pair(t)
	alarm := []unix.PollFd{{Fd: int32(transport(b).Alarm()), Events: unix.POLLIN}}
	if sys.Doze(alarm, 0) {
		t.Fatal("the alarm was sounding already")
	}
	if a.Close(); !sys.Doze(alarm, 0) {
		t.Error("a progress thread on standby would not hear of it until its next tick")
	}
}

func TestScribblingCostsOnlyTheLink(t *testing.T) {
	for seed := range uint64(100) {
		j, a, b := pair(t)
		pending := b.Put(a.Host.Addr, 1<<20)
		c, random := connTo(a, b), rand.New(rand.NewPCG(seed, 0))
		s := &c.mine.ring[c.written%ringSlots]
		for i := range s.header {
			s.header[i] = byte(random.Uint32())
		}
		s.header[40] = byte(nal.KindGrant) + byte(random.IntN(2))*byte(nal.KindResponse-nal.KindGrant) // the stand-in engine trusts requests
		binary.LittleEndian.PutUint32(s.inline[:], random.Uint32())
		s.stamp = lap(c.written) | random.Uint32N(1<<random.IntN(17))
		a.Stopped = true
		j.RunUntil(func() bool { return len(b.Causes) > 0 })
		if !errors.Is(b.Causes[0], nal.ErrProtocol) || pending.Completions != 1 || pending.Result.Fail != nal.Undeliverable {
			t.Fatalf("seed %d: cause %v, and %d completions", seed, b.Causes[0], pending.Completions)
		}
		a.Close()
		other := j.Add()
		op := other.Put(b.Host.Addr, 1000)
		j.Finish()
		j.Succeeded(op)
		b.Close()
		other.Close()
	}
}

func TestAnotherWireVersionIsRefusedBothWays(t *testing.T) {
	j := naltest.NewLoopback(t, Open)
	b := j.Add()
	fd, err := newSocket(unix.SOCK_SEQPACKET)
	if err != nil {
		t.Fatal(err)
	}
	defer sys.Close(fd)
	if err := unix.Connect(fd, socketName(b.Host.Addr, "")); err != nil {
		t.Fatal(err)
	}
	if _, err := unix.Write(fd, binary.LittleEndian.AppendUint32([]byte(magic), 99)); err != nil {
		t.Fatal(err)
	}
	j.RunUntil(func() bool { return b.Host.Stats[nal.PeersRefused] == 1 })
	if !strings.Contains(b.Log.String(), "wire version 99") {
		t.Errorf("the log does not name the version: %s", &b.Log)
	}
	answer := make([]byte, 100)
	n, _ := unix.Read(fd, answer)
	if addr, err := parseGreeting(answer[:max(n, 0)]); err != nil || addr != b.Host.Addr {
		t.Errorf("the refused process was not told our version: %v", err)
	}
}

func TestIdlePeersAreNeitherPolledNorGivenMemory(t *testing.T) {
	j := naltest.NewLoopback(t, Open)
	hub := j.Add()
	var peers []*naltest.Node
	for range 100 {
		peer := j.Add()
		peers = append(peers, peer)
		for range 10 {
			hub.Put(peer.Host.Addr, 20_000)
		}
		j.Finish()
	}
	j.RunUntil(func() bool { return len(transport(hub).active) <= alwaysPolled })
	if touched := transport(hub).pool.touched; touched > firstSweep {
		t.Errorf("%d blocks were touched for one busy peer at a time", touched)
	}
	for _, peer := range peers { // each must get through by its doorbell
		peer.Put(hub.Host.Addr, 8)
	}
	j.Finish()
	j.Succeeded(j.Ops...)
}

func TestStalledPeersLeaveRoomForOthers(t *testing.T) {
	j := naltest.NewLoopback(t, Open)
	hub := j.Add()
	for range poolBlocks/maxHeld + 10 {
		peer := j.Add()
		peer.Stopped = true
		for range 2 * maxHeld {
			hub.Put(peer.Host.Addr, blockSize/2)
		}
	}
	op := hub.Put(j.Add().Host.Addr, 10_000)
	j.RunUntil(func() bool { return op.Completions > 0 })
	j.Succeeded(op)
}
