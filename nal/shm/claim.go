package shm

import "sync/atomic"

// claim shares out a long message between the two processes. One takes units from
// the front and the other from the back. Each marks itself busy from when it
// takes some until it has copied them, since a copy cannot be recalled.
type claim struct{ word atomic.Uint64 }

// claimUnit is the grain of a claim, in bytes.
const claimUnit = 8 << 10

// end is the front (0) or the back (1) of a message.
type end uint

// claimState is the value of a claim: the units taken from each end, a busy bit
// for each end, and whether no more may be taken.
type claimState uint64

const (
	countBits              = 30
	claimClosed claimState = 1 << (2*countBits + 2)
)

func (e end) other() end                { return 1 - e }
func (e end) busy() claimState          { return 1 << (2*countBits + e) }
func (e end) count(n uint64) claimState { return claimState(n) << (countBits * e) }
func (s claimState) taken(e end) uint64 { return uint64(s>>(countBits*e)) & (1<<countBits - 1) }
func (s claimState) busy(e end) bool    { return s&e.busy() != 0 }
func (s claimState) closed() bool       { return s&claimClosed != 0 }
func (c *claim) state() claimState      { return claimState(c.word.Load()) }

// left returns how many of a message's units can still be taken.
func (s claimState) left(units uint64) uint64 {
	if s.closed() {
		return 0
	}
	return units - min(s.taken(0)+s.taken(1), units)
}

// take claims up to most units at e. Unless n is zero, e is now busy.
func (c *claim) take(e end, units, most uint64) (first, n uint64) {
	for {
		s := c.state()
		if n = min(s.left(units), most); n == 0 {
			return 0, 0
		}
		if c.word.CompareAndSwap(uint64(s), uint64((s+e.count(n))|e.busy())) {
			if e == 0 {
				return s.taken(e), n
			}
			return units - s.taken(e) - n, n
		}
	}
}

// done ends e's busy spell, giving back the units that it has not copied.
func (c *claim) done(e end, uncopied uint64) { c.word.Add(-uint64(e.busy() + e.count(uncopied))) }

// close lets nobody take more.
func (c *claim) close() claimState { return claimState(c.word.Or(uint64(claimClosed))) }
