package verbs

import (
	"errors"

	"golang.org/x/sys/unix"

	"portals/nal/verbs/ibv"
)

const (
	// depth is how many requests one queue pair may have outstanding.
	depth = 64
	// maxInline makes a request fill four cache lines on ConnectX.
	maxInline = 220
	// A run of inline requests asks for one completion in signalEvery.
	signalEvery = 16
)

// work is what a request holds until it is known to be done.
type work struct {
	buffer *buffer
	move   *move
}

// sendQueue is the sending side of a queue pair. Requests are numbered from one, and
// a completion vouches for those before it. Each takes one of the shared
// descriptors, which keeps the completion queue from overflowing.
type sendQueue struct {
	q      *queues
	qp     ibv.QP
	number uint32
	inline int

	posted, signalled, retired uint64
	holding                    bool // a request since the last signalled one holds something
	works                      [depth]work
}

func (s *sendQueue) create(q *queues, kind uint32) (err error) {
	for s.q = q; ; q.inline /= 2 { // no query tells the limit
		attr := ibv.QPInitAttr{
			SendCQ: q.cq, RecvCQ: q.cq, SRQ: q.ring.srq,
			MaxSendWR: depth, MaxSendSGE: 1, MaxInline: q.inline, Type: kind,
		}
		if s.qp, err = q.pd.NewQP(&attr); err == nil {
			s.number, s.inline = s.qp.Number(), int(q.inline)
			return nil
		}
		if q.inline == 0 || !errors.Is(err, unix.EINVAL) {
			return err
		}
	}
}

// awaiting reports whether a completion is on its way.
func (s *sendQueue) awaiting() bool { return s.signalled > s.retired }

// hasRoom reports whether a request may be added. The last quarter of the
// descriptors is for replies, and for queue pairs that would otherwise stand still.
func (s *sendQueue) hasRoom(reply bool) bool {
	q := s.q
	return s.posted-s.retired < depth && len(q.path.Sends()) < ibv.Batch &&
		(q.spare > q.total/4 || q.spare > 0 && (reply || !s.awaiting() && len(q.path.Sends()) == 0))
}

// add adds a request to the batch that post ends.
func (s *sendQueue) add(opcode uint32, sge ibv.SGE, w work) *ibv.SendWR {
	s.posted++
	s.q.spare--
	s.works[s.posted%depth] = w
	s.holding = s.holding || w != work{}
	wr := s.q.path.AddSend(sge)
	wr.ID, wr.Opcode = s.posted, opcode
	return wr
}

// post posts the batch, if there is one. It asks for a completion only at the end,
// and only if something depends on that, or if an idle queue pair would otherwise
// keep descriptors that are scarce.
func (s *sendQueue) post() error {
	q := s.q
	batch := q.path.Sends()
	if len(batch) == 0 {
		return nil
	}
	if s.holding || s.posted-s.signalled >= signalEvery || q.spare < q.total/2 {
		batch[len(batch)-1].Flags |= ibv.Signalled
		s.signalled, s.holding = s.posted, false
	}
	return q.path.PostSends(s.qp)
}

// retire frees what the requests up to a number hold.
func (s *sendQueue) retire(number uint64) {
	for s.retired < number {
		s.retired++
		s.q.spare++
		w := &s.works[s.retired%depth]
		if w.buffer != nil {
			s.q.sendPool.put(w.buffer)
		}
		if w.move != nil {
			w.move.outstanding--
		}
		*w = work{}
	}
}
