package ibv

import "unsafe"

// Batch is the most work requests or completions in one call.
const Batch = 32

// Path makes a context's calls on the data path, which allocate nothing. It holds
// their arguments, and is on the heap, where they do not move.
type Path struct {
	context *context

	sends      [Batch]SendWR
	sendSGEs   [Batch]SGE
	sendCount  int
	recvs      [Batch]RecvWR
	recvSGEs   [Batch]SGE
	recvCount  int
	refused    uintptr
	completion [Batch]Completion
}

// NewPath returns a Path for c's queues.
//
//go:noinline
func (c Context) NewPath() *Path { return &Path{context: c.c()} }

func address[T any](p *T) uintptr { return uintptr(unsafe.Pointer(p)) }

// Poll takes up to Batch completions, which are valid until the next Poll.
func (p *Path) Poll(cq CQ) []Completion {
	n, _ := p.context.pollCQ.invoke(uintptr(cq), Batch, address(&p.completion), 0, 0)
	return p.completion[:max(int32(n), 0)] // a queue that has failed says so in an event
}

// Notify asks for one notification, at the next completion.
func (p *Path) Notify(cq CQ) error {
	status, errno := p.context.notifyCQ.invoke(uintptr(cq), 0, 0, 0, 0)
	return check("ibv_req_notify_cq", status, errno)
}

// Sends returns the requests that have been added and not yet posted.
func (p *Path) Sends() []SendWR { return p.sends[:p.sendCount] }

// AddSend adds a request for the bytes in sge, if there are any, for the caller to
// fill in. There are fewer than Batch.
func (p *Path) AddSend(sge SGE) *SendWR {
	i := p.sendCount
	p.sendCount++
	p.sendSGEs[i] = sge
	p.sends[i] = SendWR{List: address(&p.sendSGEs[i]), Count: int32(min(sge.Length, 1))}
	if i > 0 {
		p.sends[i-1].Next = address(&p.sends[i])
	}
	return &p.sends[i]
}

// PostSends posts what has been added, which is something.
func (p *Path) PostSends(qp QP) error {
	p.sendCount = 0
	status, errno := p.context.postSend.invoke(uintptr(qp), address(&p.sends), address(&p.refused), 0, 0)
	return check("ibv_post_send", status, errno)
}

// AddRecv adds a request to receive into sge. There are fewer than Batch.
func (p *Path) AddRecv(id uint64, sge SGE) {
	i := p.recvCount
	p.recvCount++
	p.recvSGEs[i] = sge
	p.recvs[i] = RecvWR{ID: id, List: address(&p.recvSGEs[i]), Count: 1}
	if i > 0 {
		p.recvs[i-1].Next = address(&p.recvs[i])
	}
}

// PostRecvs posts what has been added, which is something.
func (p *Path) PostRecvs(srq SRQ) error {
	p.recvCount = 0
	status, errno := p.context.postSRQRecv.invoke(uintptr(srq), address(&p.recvs), address(&p.refused), 0, 0)
	return check("ibv_post_srq_recv", status, errno)
}
