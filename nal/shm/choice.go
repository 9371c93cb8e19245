package shm

import (
	"math"
	"math/bits"

	"portals/nal/sys"
)

// A long message can be copied once, by system call, or twice, through the pool.
// Between cores that share a cache, two copies can be half again as fast; between
// cores that do not, they can take twice as long. Threads and virtual CPUs move, so
// the target times both ways now and then, and uses the better.

// way is how a long message moves.
type way uint8

const (
	direct way = iota
	piped
)

const (
	// maxPiped is the length up to which piping is the first guess.
	maxPiped = 128 << 10
	// After firstTrial spells, and then every trialEvery, the other way gets two.
	firstTrial = 16
	trialEvery = 64
	// pipedMargin is how much faster piping must be, since it needs both processes.
	pipedMargin = 1.1

	sizeClasses = 8 // by powers of two, from 32 KiB
)

// chooser picks the way for the messages that one peer initiates. It judges by
// spells: stretches during which some long message is in flight.
type chooser struct {
	records *[sizeClasses]record // nil until the first spell

	// The current spell, if bytes is not zero.
	bytes  uint64
	start  sys.Time
	class  int
	way    way
	waited bool // the initiator has been seen waiting in the library
	mixed  bool // its messages are not all of one class, so it proves nothing
}

// record is what is known about one size class.
type record struct {
	spells int
	costs  [2][2]float64 // for each way, the time per byte of its last two spells
}

func sizeClass(length uint64) int { return min(max(bits.Len64(length-1)-16, 0), sizeClasses-1) }

// best returns the way for the next spell. The better of two samples stands for a
// way, so that one interruption does not count against it.
func (r *record) best(length uint64) way {
	w, d, p := direct, min(r.costs[direct][0], r.costs[direct][1]), min(r.costs[piped][0], r.costs[piped][1])
	if known := d > 0 && p > 0; known && p*pipedMargin < d || !known && length <= maxPiped {
		w = piped
	}
	if r.spells >= firstTrial && (r.spells-firstTrial)%trialEvery < 2 {
		return 1 - w
	}
	return w
}

// choose returns the way for a message that has just matched.
func (c *chooser) choose(length uint64, now func() sys.Time) way {
	if c.records == nil {
		c.records = new([sizeClasses]record)
	}
	class := sizeClass(length)
	if c.bytes == 0 {
		c.start, c.class, c.way, c.waited, c.mixed = now(), class, c.records[class].best(length), false, false
	}
	if c.bytes += length; class != c.class {
		c.mixed = true
		return c.records[class].best(length)
	}
	return c.way
}

// finish ends the spell. Piping for an initiator that was not waiting took its core
// from its computation, which no speed makes up for.
func (c *chooser) finish(now sys.Time) {
	cost := float64(max(now-c.start, 1)) / float64(c.bytes)
	if c.way == piped && !c.waited {
		cost = math.Inf(1)
	}
	if r := &c.records[c.class]; !c.mixed {
		r.costs[c.way][0], r.costs[c.way][1] = cost, r.costs[c.way][0]
		r.spells++
	}
	c.bytes = 0
}
