package naltest

import (
	"errors"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	"portals/nal"
	"portals/nal/sys"
)

// Loopback runs processes on a real transport at 127.0.0.1, all in one thread.
type Loopback struct {
	Job
	open  nal.Opener
	nodes []*Node
}

// Node is a process of a Loopback.
type Node struct {
	*Process
	Transport nal.Transport
	Stopped   bool // it makes no progress

	job *Loopback
}

// NewLoopback returns a job with no processes, which ends with the test.
func NewLoopback(t testing.TB, open nal.Opener) *Loopback {
	j := &Loopback{T: t, open: open}
	t.Cleanup(func() {
		for len(j.nodes) > 0 {
			j.nodes[0].Close()
		}
	})
	return j
}

// Add starts a process at a free port.
func (j *Loopback) Add(environ ...string) *Node {
	for {
		const first, count = 10000, 10000 // below the ports that the kernel hands out
		n, err := j.AddAt(nal.MakeAddr(0x7f000001, first+rand.Uint32N(count)), environ...)
		if err == nil {
			return n
		}
		if !errors.Is(err, syscall.EADDRINUSE) {
			j.T.Fatal(err)
		}
	}
}

// AddAt starts a process at addr.
func (j *Loopback) AddAt(addr nal.Addr, environ ...string) (*Node, error) {
	poller, err := sys.NewPoller()
	if err != nil {
		return nil, err
	}
	n := &Node{Process: j.NewProcess(addr, poller, environ...), job: j}
	if n.Transport, err = j.open(&n.Host); err != nil {
		poller.Close()
		return nil, err
	}
	j.nodes = append(j.nodes, n)
	return n, nil
}

// Close ends the process in good order.
func (n *Node) Close() {
	for s := range n.Host.Sessions {
		s.Cancel(func(nal.Flags) bool { return true })
	}
	n.Transport.Close()
	n.Host.Poller.Close()
	n.job.nodes = slices.DeleteFunc(n.job.nodes, func(m *Node) bool { return m == n })
}

// Send starts op as the engine would.
func (n *Node) Send(to nal.Addr, op *Op) *Op {
	s, err := n.Transport.Connect(to)
	if err != nil {
		n.job.T.Fatal(err)
	}
	s.Send(&op.Msg)
	n.Transport.Flush()
	return op
}

// Put sends a put that wants a response.
func (n *Node) Put(to nal.Addr, length int) *Op {
	return n.Send(to, n.job.NewOp(nal.KindPut, length, nal.FlagRespond))
}

// Step is one round of the progress loop, and reports whether it found work.
func (n *Node) Step() bool {
	found := n.Transport.Poll()
	n.Transport.Flush()
	n.Transport.Tick(sys.Now())
	found = n.Host.Poller.Check() || found
	n.Transport.Flush()
	return found
}

// RunUntil makes progress until done.
func (j *Loopback) RunUntil(done func() bool) {
	j.T.Helper()
	for deadline := sys.Now() + time.Minute; !done(); {
		if sys.Now() > deadline {
			j.T.Fatalf("stuck with %d operations open", j.Open)
		}
		found := false
		for _, n := range j.nodes {
			found = !n.Stopped && n.Step() || found
		}
		if !found {
			sys.Pause(20 * time.Microsecond)
		}
	}
}

// Finish runs until every operation has completed and nothing is unsent.
func (j *Loopback) Finish() {
	j.T.Helper()
	j.RunUntil(func() bool {
		return j.Open == 0 && !slices.ContainsFunc(j.nodes, func(n *Node) bool { return !n.Stopped && n.Transport.Unsent() })
	})
}
