package verbs

import (
	"errors"

	"golang.org/x/sys/unix"

	"portals/nal/mem"
	"portals/nal/sys"
	"portals/nal/verbs/ibv"
)

// bufferSize is the most in one send. It holds the longest datagram and its routing header.
const bufferSize = 8 << 10

// buffer is registered memory that no peer can address.
type buffer struct {
	bytes []byte
	key   uint32
	index int
}

func (b *buffer) sge(length int) ibv.SGE {
	return ibv.SGE{Addr: uint64(mem.Of(b.bytes).Start()), Length: uint32(length), Key: b.key}
}

type slab struct {
	memory []byte
	region ibv.MR
}

// pool holds buffers, and grows a slab at a time up to a cap.
type pool struct {
	pd      ibv.PD
	access  uint32
	perSlab int
	most    int // slabs
	slabs   []slab
	all     []*buffer
	free    []*buffer
}

var errCapped = errors.New("the pool is as large as it may be")

// open registers the first slab. The rest take at most a quarter of what may be locked.
func (p *pool) open(pd ibv.PD, perSlab int, access uint32) error {
	most := min(max(lockLimit()/4/uint64(perSlab*bufferSize), 1), maxSlabs)
	*p = pool{pd: pd, access: access, perSlab: perSlab, most: int(most)}
	return p.grow()
}

func (p *pool) canGrow() bool { return len(p.slabs) < p.most }

// grow adds a slab. After one failure it does not try again.
func (p *pool) grow() error {
	if !p.canGrow() {
		return errCapped
	}
	var region ibv.MR
	memory, err := sys.Map(-1, p.perSlab*bufferSize, sys.ReadWrite)
	if err == nil {
		err = unix.Madvise(memory, unix.MADV_DONTFORK) // copy-on-write would leave the device with the child's pages
	}
	if err == nil {
		base := mem.Of(memory).Start()
		region, err = p.pd.Register(mem.Segment{Base: base, Len: uint64(len(memory))}, uint64(base), p.access)
	}
	if err != nil {
		sys.Unmap(memory)
		p.most = len(p.slabs)
		return err
	}
	p.slabs = append(p.slabs, slab{memory, region})
	for i := range p.perSlab {
		b := &buffer{memory[i*bufferSize:][:bufferSize], region.LocalKey(), len(p.all)}
		p.all, p.free = append(p.all, b), append(p.free, b)
	}
	return nil
}

// available reports whether get may be called.
func (p *pool) available() bool { return len(p.free) > 0 || p.grow() == nil }

func (p *pool) get() *buffer {
	last := len(p.free) - 1
	b := p.free[last]
	p.free = p.free[:last]
	return b
}

func (p *pool) put(b *buffer) { p.free = append(p.free, b) }

func (p *pool) close() {
	for _, s := range p.slabs {
		s.region.Close()
		sys.Unmap(s.memory)
	}
}

// ring is the shared receive queue. Its free buffers are those not posted. When it
// is empty, senders' devices wait and try again.
type ring struct {
	pool
	srq  ibv.SRQ
	path *ibv.Path
}

func (r *ring) open(pd ibv.PD, path *ibv.Path, perSlab int) (err error) {
	r.path = path
	if err := r.pool.open(pd, perSlab, ibv.LocalWrite); err != nil {
		return err
	}
	if r.srq, err = pd.NewSRQ(r.most * perSlab); err != nil {
		return err
	}
	return r.fill()
}

// lowWater is both the queue's limit, and how many used buffers make a batch.
func (r *ring) lowWater() int { return max(r.perSlab/4, 1) }

func (r *ring) post() error {
	for len(r.free) > 0 {
		for range min(len(r.free), ibv.Batch) {
			b := r.get()
			r.path.AddRecv(receiveBit|uint64(b.index), b.sge(bufferSize))
		}
		if err := r.path.PostRecvs(r.srq); err != nil {
			return err
		}
	}
	return nil
}

// fill posts every free buffer, and asks to be told if that is too few.
func (r *ring) fill() error {
	err := r.post()
	if err == nil && r.canGrow() {
		_ = r.srq.SetLimit(r.lowWater()) // on a device without limits, the ring keeps its size
	}
	return err
}

// refill answers the limit event.
func (r *ring) refill() error {
	_ = r.grow() // the buffers that there are will do
	return r.fill()
}

func (r *ring) buffer(c *ibv.Completion) *buffer { return r.all[c.ID&^receiveBit] }

// bytes returns what was received, which is valid until recycle.
func (r *ring) bytes(c *ibv.Completion) []byte { return r.buffer(c).bytes[:c.Length] }

func (r *ring) recycle(c *ibv.Completion) error {
	if r.put(r.buffer(c)); len(r.free) < r.lowWater() {
		return nil
	}
	return r.post()
}

func (r *ring) close() {
	r.srq.Close()
	r.pool.close()
}
