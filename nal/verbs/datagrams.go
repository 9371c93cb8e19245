package verbs

import (
	"math/rand/v2"
	"net/netip"

	"portals/nal"
	"portals/nal/link"
	"portals/nal/sys"
	"portals/nal/verbs/ibv"
)

// route is how datagrams reach a connection's peer.
type route struct {
	address             ibv.AHAttr
	ah                  ibv.AH // made for the first one
	mtu                 int
	remoteQP, remoteKey uint32
}

// datagrams is the queue pair for unreliable puts, and their link.Wire.
type datagrams struct {
	sendQueue
	mux     *link.Mux
	key     uint32
	place   ibv.QPAttr // the port and partition
	stalled bool       // it has said that it is Full
	broken  bool       // it awaits a reset
}

// openDatagrams makes the queue pair at the port that place names.
func (q *queues) openDatagrams(place *ibv.QPAttr) error {
	// A key with the top bit set is for the privileged.
	d := &datagrams{key: rand.Uint32() >> 1, place: ibv.QPAttr{Port: place.Port, PKeyIndex: place.PKeyIndex}}
	if err := d.create(q, ibv.Datagram); err != nil {
		return err
	}
	if err := d.start(); err != nil {
		d.qp.Close()
		return err
	}
	d.mux, q.datagrams = link.NewMux(q.t.Endpoint, d), d
	return nil
}

func (d *datagrams) start() error {
	attr := d.place
	attr.QKey = d.key
	for _, step := range [][2]uint32{
		{ibv.StateInit, ibv.SetPKeyIndex | ibv.SetPort | ibv.SetQKey}, {ibv.StateRTR, 0}, {ibv.StateRTS, ibv.SetSendPSN},
	} {
		attr.State = step[0]
		if err := d.qp.Modify(&attr, ibv.SetState|step[1]); err != nil {
			return err
		}
	}
	return nil
}

// Full is link.Wire's.
func (d *datagrams) Full() bool {
	full := d.broken || !d.hasRoom(false) || !d.q.sendPool.available()
	d.stalled = d.stalled || full
	return full
}

// MTU is link.Wire's.
func (d *datagrams) MTU(to netip.AddrPort) int { return d.q.t.attached[to].mtu }

// Send is link.Wire's, for one datagram to an attached peer.
func (d *datagrams) Send(to netip.AddrPort, datagram []byte, _ int) {
	q := d.q
	p := q.t.attached[to]
	if p.ah == 0 {
		var err error
		if p.ah, err = q.pd.NewAH(&p.address); err != nil {
			q.t.host.Stats[nal.DropNoReceiver]++
			return
		}
	}
	b := q.sendPool.get()
	wr := d.add(ibv.OpSend, b.sge(copy(b.bytes, datagram)), work{buffer: b})
	wr.Remote, wr.Key, wr.QKey = uint64(p.ah), p.remoteQP, p.remoteKey
	if d.post() != nil {
		d.failed(&ibv.Completion{})
	}
}

func (d *datagrams) received(b []byte) {
	d.mux.ReceiveLoose(b[min(ibv.RoutingHeader, len(b)):], sys.Now())
}

// failed counts a datagram that was not sent or received. That stops the queue
// pair, which starts again under the same number.
func (d *datagrams) failed(c *ibv.Completion) {
	t := d.q.t
	if c.ID&receiveBit != 0 {
		t.host.Stats[nal.DropDamaged]++
	} else {
		t.host.Stats[nal.DropNoReceiver]++
	}
	if d.broken {
		return
	}
	d.broken = true
	_ = d.qp.Modify(&ibv.QPAttr{State: ibv.StateError}, ibv.SetState) // the reset shows any trouble
	t.later(func() {
		if t.q == nil {
			return
		}
		if d.qp.Modify(&ibv.QPAttr{State: ibv.StateReset}, ibv.SetState) != nil || d.start() != nil {
			t.lose()
			return
		}
		d.retire(d.posted)
		d.broken = false
		d.q.feedStarved()
	})
}
