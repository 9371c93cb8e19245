package verbs

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"portals/nal"
	"portals/nal/link"
	"portals/nal/sys"
	"portals/nal/verbs/ibv"
)

const (
	resolveTimeout = 2 * time.Second
	// A host without RDMA says nothing. If there is another NAL to try, a first
	// connection waits this long, which allows for one lost request, or a quarter of
	// PTL_TIMEOUT. The host's other processes are then passed over for silentTime.
	answerTimeout = 6 * time.Second
	silentTime    = time.Minute

	// The device gives up on a packet after retries times 4.096 µs << ackTimeout, about
	// half a second, and the link reconnects. Soft-RoCE takes seven retries for no limit.
	ackTimeout = 14
	retries    = 6
	// It waits for a receive buffer for ever, trying every 0.64 ms.
	rnrRetries = 7
	rnrTimer   = 12

	// Reasons for a rejection, from the InfiniBand specification, section 12.6.7.2.
	rejectNoService = 8
	rejectInvalid   = 12 // from here to rejectConsumer, the path does not suit the peer
	rejectConsumer  = 28
)

// A request, a reply and a rejection start with mark. The first two go on with the
// number and the key of the sender's datagram queue pair.
var mark = []byte("Ptl4")

var (
	le = binary.LittleEndian

	errSilent    = fmt.Errorf("%w: the host does not answer over RDMA", nal.ErrUnreachable)
	errStranger  = fmt.Errorf("%w: what answers at that RDMA port is not a Portals process", nal.ErrUnreachable)
	errExhausted = errors.New("the peer cannot make a queue pair; its log says why, and ulimit -l may be too low there")
)

// unreachable is a failure that passes a new peer on to the next NAL. For a link
// that has been up, it is one to try again.
func unreachable(cause error) error {
	if !errors.Is(cause, nal.ErrUnreachable) {
		cause = fmt.Errorf("%w: %w", nal.ErrUnreachable, cause)
	}
	return &link.Refusal{Cause: cause}
}

func (t *transport) newPipe(id ibv.ID) *pipe {
	p := &pipe{t: t, id: id, deadline: sys.Never}
	t.byID[id] = p
	return p
}

func (t *transport) dial(c *link.Conn) (link.Pipe, error) {
	now := sys.Now()
	if t.events == 0 {
		return nil, &link.Refusal{Cause: errDeviceLost, Final: true}
	}
	if now < t.silent[c.Peer().NID()] {
		return nil, unreachable(errSilent)
	}
	id, err := t.events.NewID()
	if err != nil {
		return nil, unreachable(err)
	}
	if err := id.ResolveAddr(t.host.Addr.IP(), addrPort(c.Peer()), resolveTimeout); err != nil {
		id.Close()
		return nil, unreachable(err)
	}
	p := t.newPipe(id)
	p.conn = c
	if t.host.Settings.HasFallback(name) {
		t.setDeadline(p, now+min(answerTimeout, t.host.Settings.Timeout/4))
	}
	return p, nil
}

func (p *pipe) unanswered() {
	t, nid := p.t, p.conn.Peer().NID()
	if until, known := t.silent[nid]; !known || until != 0 {
		t.silent[nid] = sys.Now() + silentTime
		t.host.Log.Info("passing over a host", "nal", name, "peer", p.conn.Peer(), "reason", errSilent)
	}
	p.fail(unreachable(errSilent))
}

// readEvents acts on the connection manager's news.
func (t *transport) readEvents() {
	for t.events != 0 {
		e, ok := t.events.Next()
		if !ok {
			return
		}
		switch p := t.byID[e.ID]; {
		case e.Kind == ibv.DeviceRemoval:
			t.lose()
		case e.Kind == ibv.ConnectRequest:
			t.accept(e)
		case p == nil, e.Kind == ibv.Established:
		case p.state == connecting:
			if err := p.advance(e); err != nil {
				p.fail(err)
			}
		case p.state == up && !p.conn.Proven():
			// The reason may be waiting among the completions.
			t.later(func() { p.fail(errors.New(e.Kind.String())) })
		default:
			p.fail(errors.New(e.Kind.String()))
		}
	}
}

// advance takes a connection that is being dialled one step further.
func (p *pipe) advance(e ibv.Event) error {
	var err error
	switch e.Kind {
	case ibv.AddrResolved:
		p.t.hangUpParked()
		err = p.id.ResolveRoute(resolveTimeout)
	case ibv.RouteResolved:
		if err = p.prepare(); err == nil {
			err = p.id.Connect(p.proposal())
		}
	case ibv.ConnectResponse:
		if err = p.start(e.Data); err == nil {
			err = p.id.Establish()
		}
		if err == nil {
			p.conn.Writable()
		}
	case ibv.Rejected:
		p.t.silent[p.conn.Peer().NID()] = 0
		return rejection(e)
	case ibv.AddrError, ibv.RouteError, ibv.Unreachable:
		err = fmt.Errorf("no RDMA route leads there (%v: %w)", e.Kind, unix.Errno(-e.Status))
	default:
		return errors.New(e.Kind.String())
	}
	if err != nil {
		return unreachable(err)
	}
	return nil
}

func rejection(e ibv.Event) error {
	switch {
	case e.Status == rejectNoService:
		cause := fmt.Errorf("%w: no process listens there (%w)", nal.ErrUnreachable, unix.ECONNREFUSED)
		return &link.Refusal{Cause: cause, Final: true}
	case bytes.HasPrefix(e.Data, mark):
		return unreachable(errExhausted)
	}
	cause := fmt.Errorf("the peer rejected the connection for reason %d", e.Status)
	if e.Status >= rejectInvalid && e.Status != rejectConsumer {
		return unreachable(cause)
	}
	return cause // it is busy, or is closing
}

// hangUpParked ends the connections that were cut off, now that there is a path.
// Sooner, the peer would not have heard, and a message that Soft-RoCE cannot route
// leaves the device deaf to connections for good (seen on Linux 6.1).
func (t *transport) hangUpParked() {
	for _, id := range t.parked {
		id.Close()
	}
	t.parked = nil
}

func (t *transport) accept(request ibv.Event) {
	t.hangUpParked()
	p := t.newPipe(request.ID)
	err := errStranger
	if bytes.HasPrefix(request.Data, mark) {
		err = p.prepare()
	}
	if err != nil {
		t.host.Stats[nal.PeersRefused]++
		_ = p.id.Reject(mark) // otherwise closing rejects it
	} else if err = p.start(request.Data); err == nil {
		err = p.id.Accept(p.proposal())
	}
	if err != nil {
		t.host.Log.Debug("refusing a connection", "nal", name, "reason", err)
		p.stop()
		return
	}
	p.conn = t.Accept(p)
}

// prepare makes the queue pair, and whatever all of them share.
func (p *pipe) prepare() error {
	t := p.t
	attr, mask, err := p.id.QPAttr(ibv.StateInit)
	if err != nil {
		return err
	}
	if err = t.open(); err == nil && t.q.datagrams == nil {
		err = t.q.openDatagrams(attr)
	}
	if err == nil {
		err = p.create(t.q, ibv.Reliable)
	}
	if err != nil {
		err = explain(err)
		t.warn("cannot make a connection", err)
		return err
	}
	t.byQP[p.number] = p
	t.host.Poller.Stir() // with no queue pairs, a sleeper armed nothing
	attr.Access = 0
	return p.qp.Modify(attr, mask|ibv.SetAccess)
}

// proposal returns this end's half of the connection.
func (p *pipe) proposal() (ibv.ConnParam, []byte) {
	d := p.q.datagrams
	param := ibv.ConnParam{
		MaxReads: maxRDMAs, MaxReadsServed: maxRDMAs, Retries: retries, RNRRetries: rnrRetries, SRQ: 1, QP: p.number,
	}
	return param, le.AppendUint32(le.AppendUint32(bytes.Clone(mark), d.number), d.key)
}

// parseProposal returns the number and the key of the peer's datagram queue pair.
func parseProposal(proposal []byte) (qp, key uint32, err error) {
	rest, ok := bytes.CutPrefix(proposal, mark)
	if !ok || len(rest) < 8 {
		return 0, 0, errStranger
	}
	return le.Uint32(rest), le.Uint32(rest[4:]), nil
}

// start makes the queue pair ready to receive and send, given the peer's proposal.
func (p *pipe) start(proposal []byte) (err error) {
	if p.remoteQP, p.remoteKey, err = parseProposal(proposal); err != nil {
		return err
	}
	for _, state := range []uint32{ibv.StateRTR, ibv.StateRTS} {
		attr, mask, err := p.id.QPAttr(state)
		if err != nil {
			return err
		}
		if state == ibv.StateRTR {
			p.address, p.mtu = attr.AH, 256<<(attr.PathMTU-ibv.MTU256)
		}
		attr.MaxReads, attr.MaxReadsServed = maxRDMAs, maxRDMAs
		attr.Timeout, attr.Retries, attr.RNRRetries, attr.MinRNRTimer = ackTimeout, retries, rnrRetries, rnrTimer
		if err := p.qp.Modify(attr, mask); err != nil {
			return err
		}
	}
	p.state, p.deadline = up, sys.Never
	return nil
}
