package mem

// poolLimit is the most objects that a Pool keeps after a burst.
const poolLimit = 1 << 16

// Pool is a stack of objects for reuse, which saves the steady state from
// allocating. Unlike sync.Pool it is for one lock's holder. The zero value is empty.
type Pool[T any] struct{ free []*T }

// Get returns an object as it was Put, or a new one.
func (p *Pool[T]) Get() *T {
	last := len(p.free) - 1
	if last < 0 {
		return new(T)
	}
	x := p.free[last]
	p.free = p.free[:last]
	return x
}

// Put keeps x for a later Get.
func (p *Pool[T]) Put(x *T) {
	if len(p.free) < poolLimit {
		p.free = append(p.free, x)
	}
}

// Drop leaves the spare objects to the collector.
func (p *Pool[T]) Drop() { p.free = nil }
