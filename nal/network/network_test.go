package network

import (
	"errors"
	"fmt"
	"net"
	"strings"
	"syscall"
	"testing"
	"time"

	"portals/nal"
	"portals/nal/naltest"
	"portals/nal/sys"
)

type member struct {
	*naltest.Process
	*Network
}

func join(t *testing.T, j *naltest.Job, pid uint32, environ ...string) (member, error) {
	poller, err := sys.NewPoller()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(poller.Close)
	p := j.NewProcess(0, poller, environ...)
	n, err := Open(&p.Host, loopback, pid)
	if err == nil {
		t.Cleanup(n.Close)
	}
	return member{p, n}, err
}

func mustJoin(t *testing.T, j *naltest.Job, nals string) member {
	m, err := join(t, j, AnyPID, "PTL_NALS="+nals)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func put(t *testing.T, j *naltest.Job, from, to member) *naltest.Op {
	op := j.NewOp(nal.KindPut, 8, nal.FlagRespond)
	from.To(to.Host.Addr).Send(&op.Msg)
	for deadline := sys.Now() + time.Minute; op.Completions == 0; sys.Yield() {
		if sys.Now() > deadline {
			t.Fatal("the put never completed")
		}
		for _, m := range []member{from, to} {
			m.Host.Poller.Check()
			for _, transport := range m.Transports() {
				transport.Poll()
				transport.Tick(sys.Now())
				transport.Flush()
			}
		}
	}
	return op
}

func TestAPeerGetsTheBestNALThatBothHave(t *testing.T) {
	for theirs, want := range map[string]string{"udp,tcp,shm": "shm", "udp,tcp": "tcp", "udp": "udp"} {
		j := &naltest.Job{T: t}
		a, b := mustJoin(t, j, "shm,tcp,udp"), mustJoin(t, j, theirs)
		j.Succeeded(put(t, j, a, b))
		if got := a.Existing(b.Host.Addr).NAL(); got != want || a.Log.Len() > 0 {
			t.Errorf("a peer with %s got %s; log: %s", theirs, got, &a.Log)
		}
	}
}

func TestWithNoNALInCommonTheOperationFailsAndSaysWhy(t *testing.T) {
	j := &naltest.Job{T: t}
	a, b := mustJoin(t, j, "shm,tcp"), mustJoin(t, j, "udp")
	if op := put(t, j, a, b); op.Result.Fail != nal.Undeliverable || !strings.Contains(a.Log.String(), "no process listens") {
		t.Errorf("verdict %d; log: %s", op.Result.Fail, &a.Log)
	}
}

func TestAPidIsGrantedOnlyIfEveryNALHasIt(t *testing.T) {
	j := &naltest.Job{T: t}
	holder, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = holder.Close() }()
	port := uint32(holder.LocalAddr().(*net.UDPAddr).Port)
	if _, err := join(t, j, port, "PTL_NALS=shm,udp"); !errors.Is(err, syscall.EADDRINUSE) {
		t.Errorf("by number: %v", err)
	}
	if _, err := join(t, j, AnyPID, "PTL_NALS=shm,udp", fmt.Sprint("PTL_PORT_RANGE=", port)); !errors.Is(err, ErrNoPorts) {
		t.Errorf("from a range: %v", err)
	}
	if _, err := join(t, j, port, "PTL_NALS=shm"); err != nil {
		t.Errorf("the failures left something behind: %v", err)
	}
}

func TestTheDefaultInterfaceIsTheOneAPersonWouldPick(t *testing.T) {
	docker, eth0, eth1, ib0 := Iface{Name: "docker0"}, Iface{Name: "eth0"}, Iface{Name: "eth1"}, Iface{Name: "ib0"}
	unplugged := Iface{Name: "ib0", unplugged: true}
	const viaEth1 = "Iface\tDestination\neth0\t0002A8C0\t00000000\t0001\t0\t0\t0\t00FFFFFF\neth1\t00000000\t0102A8C0\t0003\t0\t0\t0\t00000000\n"
	for _, c := range []struct {
		usable []Iface
		routes string
		want   Iface
	}{
		{[]Iface{loopback, docker, eth0, eth1, ib0}, viaEth1, ib0},
		{[]Iface{loopback, docker, eth0, eth1}, viaEth1, eth1},
		{[]Iface{loopback, docker, eth0, eth1}, "", eth0},
		{[]Iface{loopback, unplugged, eth0}, "", eth0},
		{[]Iface{loopback, docker, unplugged}, "", unplugged},
		{[]Iface{loopback, docker}, "", loopback},
		{nil, "", loopback},
	} {
		if got := preferred(c.usable, c.routes, func(name string) bool { return name == "ib0" }); got != c.want {
			t.Errorf("of %v, got %v", c.usable, got)
		}
	}
	if _, err := Choose([]string{"lo", "missing0"}, 1); !errors.Is(err, ErrNoIface) || !strings.Contains(err.Error(), "are: lo") {
		t.Errorf("a missing interface: %v", err)
	}
}
