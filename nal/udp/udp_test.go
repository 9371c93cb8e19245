package udp

import (
	"bytes"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"portals/nal/naltest"
	"portals/nal/sys"
)

// exchange gives two transports, and a function that waits for n bytes at the second.
func exchange(t *testing.T) (from *naltest.Node, to netip.AddrPort, receive func(n int) [][]byte) {
	j := naltest.NewLoopback(t, Open)
	from, peer := j.Add(), j.Add()
	in := peer.Transport.(*transport)
	return from, netip.AddrPortFrom(peer.Host.Addr.IP(), uint16(peer.Host.Addr.PID())), func(n int) (datagrams [][]byte) {
		for deadline := sys.Now() + time.Minute; n > 0 && sys.Now() < deadline; {
			count, _ := in.in.receive(in.fd, inboxSlots, 0)
			for i := range count {
				m := in.in.message(i)
				datagrams = slices.AppendSeq(datagrams, slices.Chunk(slices.Clone(m.bytes), m.size))
				n -= len(m.bytes)
			}
		}
		return datagrams
	}
}

func TestATrainArrivesAsItsDatagramsWithOrWithoutGSO(t *testing.T) {
	const size = 1000
	train := make([]byte, 40*size+7)
	for i := range train {
		train[i] = byte(i / 3)
	}
	for _, gso := range []bool{true, false} {
		from, to, receive := exchange(t)
		out := from.Transport.(*transport)
		out.out.segments = out.out.segments && gso
		out.Send(to, train, size)
		if got := receive(len(train)); !slices.EqualFunc(got, slices.Collect(slices.Chunk(train, size)), bytes.Equal) {
			t.Errorf("with GSO %v, %d datagrams arrived, or the wrong ones", gso, len(got))
		}
	}
}

func TestWhatFoundNoRoomLeavesWhenThereIs(t *testing.T) {
	from, to, receive := exchange(t)
	out := from.Transport.(*transport)
	out.wait(to, []byte("later"), 5) // loopback never runs out by itself
	if !out.Full() {
		t.Fatal("the wire is not full")
	}
	from.Step()
	if got := receive(5); out.Full() || len(got) != 1 || string(got[0]) != "later" {
		t.Errorf("got %q", got)
	}
}

func TestACrowdThatGreetsAtOnceNeedsNoSecondTry(t *testing.T) {
	j := naltest.NewLoopback(t, Open)
	server := j.Add()
	var crowd []*naltest.Node
	for range 200 {
		crowd = append(crowd, j.Add("PTL_LOG_LEVEL=debug", "PTL_TIMEOUT=1h"))
	}
	for _, n := range crowd {
		n.Put(server.Host.Addr, 8)
		n.Step()
	}
	j.Finish()
	j.Succeeded(j.Ops...)
	for _, n := range crowd {
		if strings.Contains(n.Log.String(), "lost a connection") {
			t.Fatal(n.Log.String())
		}
	}
}
