//go:build guest

package verbs

import (
	"errors"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"portals/nal"
	"portals/nal/mem"
	"portals/nal/naltest"
	"portals/nal/sys"
)

// The tests with this build tag change the network, and run only in tests/rdma-guest.

const (
	kib = 1 << 10
	mib = 1 << 20
)

var (
	nids   = [2]uint32{0xc6336401, 0xc6336402}
	ifaces = [2]string{"veth0", "veth1"}
)

func shell(t *testing.T, script string) string {
	t.Helper()
	out, err := exec.Command("sh", "-ec", "PATH=$PATH:/usr/sbin:/sbin; "+script).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v: %s", script, err, out)
	}
	return string(out)
}

// resources lists what the kernel holds for the devices' users.
func resources(t *testing.T) string { return shell(t, "rdma resource") }

// guest runs processes on the two devices, all in one thread.
type guest struct {
	*naltest.Loopback
	t *testing.T
}

var lastPID uint32 = 10000

// newGuest also checks, as the test ends, that it has left nothing in the kernel.
func newGuest(t *testing.T) *guest {
	if device, err := Check(ifaces[0]); device != "rxe0" {
		t.Fatalf("this is not tests/rdma-guest: %v", err)
	}
	g := &guest{t: t}
	t.Cleanup(func() {
		for line := range strings.Lines(resources(t)) {
			// The kernel has a queue pair of its own, and librdmacm keeps each device open.
			if !strings.Contains(line, " cq 1 qp 1 cm_id 0 mr 0 ") || !strings.Contains(line, " srq 0") {
				t.Errorf("left behind: %s", line)
			}
		}
	})
	g.Loopback = naltest.NewLoopback(t, func(h *nal.Host) (nal.Transport, error) {
		h.Iface = ifaces[h.Addr.NID()-nids[0]]
		return Open(h)
	})
	return g
}

func (g *guest) add(side int, environ ...string) *naltest.Node {
	lastPID++
	n, err := g.AddAt(nal.MakeAddr(nids[side], lastPID), append(environ, "PTL_NALS=verbs")...)
	if err != nil {
		g.t.Fatal(err)
	}
	return n
}

// pair returns two processes that are connected.
func (g *guest) pair(environ ...string) (a, b *naltest.Node) {
	a, b = g.add(0, environ...), g.add(1, environ...)
	g.complete(a.Put(b.Host.Addr, 0))
	return a, b
}

func (g *guest) complete(ops ...*naltest.Op) {
	g.t.Helper()
	g.Finish()
	g.Succeeded(ops...)
}

func (g *guest) wantFailure(n *naltest.Node, op *naltest.Op, cause error) {
	g.t.Helper()
	if g.Finish(); op.Result.Fail != nal.Undeliverable || op.Landed || !errors.Is(errors.Join(n.Causes...), cause) {
		g.t.Fatalf("verdict %d, landed %v, causes %v; want a failure for %v", op.Result.Fail, op.Landed, n.Causes, cause)
	}
}

func inside(n *naltest.Node) *transport { return n.Transport.(*transport) }

func pipeOf(from, to *naltest.Node) *pipe { return inside(from).attached[addrPort(to.Host.Addr)] }

// counter adds up one of the two devices' counters.
func counter(name string) (sum uint64) {
	for _, d := range Devices() {
		sum += d.Ports[0].Counters[name]
	}
	return sum
}

func mapped(t *testing.T, size int) []byte {
	b, err := sys.Map(-1, size, sys.ReadWrite)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { sys.Unmap(b) })
	return b
}

func protect(t *testing.T, b []byte, protection int) {
	if err := unix.Mprotect(b, protection); err != nil {
		t.Fatal(err)
	}
}

// scatter cuts b into pieces, whose order in the region is the reverse of that in b.
func scatter(b []byte, pieces int) mem.Region {
	var segments []mem.Segment
	for i := pieces; i > 0; i-- {
		segments = mem.Of(b[(i-1)*len(b)/pieces : i*len(b)/pieces]).AppendSegments(segments)
	}
	r, _ := mem.Gather(segments)
	return r
}
