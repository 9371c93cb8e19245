package shm

import (
	"math"
	"math/bits"

	"portals/nal"
	"portals/nal/sys"
)

// A long message can be copied once, by system call, or twice, through the pool.
// Between cores that share a cache, two copies can be twice as fast; between
// cores that do not, they can be slower. Threads and virtual CPUs move, so
// the target times both ways now and then, and uses the better.

// way is how a long message moves.
type way uint8

const (
	direct way = iota
	piped
	untold // see distance.suggests
)

const (
	// maxPiped is the length up to which piping is the first guess.
	maxPiped = 128 << 10
	// A trial gives the other way two spells. The gap between trials is firstGap spells
	// after each change of mind, which noise may have caused, and grows to maxGap.
	trialSpells = 2
	firstGap    = 2
	maxGap      = 128
	// pipedMargin is how much faster piping must be, since it needs both processes.
	pipedMargin = 1.1

	sizeClasses = 7 // by powers of two, from 64 KiB
	// coldClass is for spells of more than nal.CacheSize, which memory bounds whatever
	// the length of their messages.
	coldClass = sizeClasses
)

// chooser picks the way for the messages that one peer initiates. It judges by
// spells: stretches during which some long message is in flight.
type chooser struct {
	records *[coldClass + 1]record // nil until the first spell

	// The current spell, if bytes is not zero, or else the last.
	bytes  uint64
	start  sys.Time
	size   int // the size class of its first message
	class  int // that, or coldClass
	way    way
	waited bool // the initiator has been seen waiting in the library
	mixed  bool // its messages differ in size class or way, so it proves nothing
}

// record is what is known about one class.
type record struct {
	costs   [2][2]float64 // for each way, the time per byte of its last two spells
	favored way
	spells  int // since the last trial or change of mind
	gap     int // spells between trials, beyond firstGap
}

func sizeClass(length uint64) int { return min(max(bits.Len64(length-1)-17, 0), sizeClasses-1) }

// cost is the better of two samples, so that one interruption does not count against a way.
func (r *record) cost(w way) float64 { return min(r.costs[w][0], r.costs[w][1]) }

// next returns the way for the next spell.
func (r *record) next(length uint64) way {
	if r.spells == 0 && r.cost(direct) == 0 && length <= maxPiped {
		r.favored = piped
	}
	if r.spells >= firstGap+r.gap {
		return 1 - r.favored
	}
	return r.favored
}

// learn takes the cost of a spell. A suggested way goes ahead of the times, unless it is ruled out.
func (r *record) learn(w way, cost float64, suggested way) {
	r.costs[w][0], r.costs[w][1] = cost, r.costs[w][0]
	if r.spells++; r.spells == firstGap+r.gap+trialSpells {
		r.spells, r.gap = 0, min(4*(firstGap+r.gap), maxGap)
	}
	best, d, p := direct, r.cost(direct), r.cost(piped)
	if p*pipedMargin < d {
		best = piped
	}
	if suggested != untold && !math.IsInf(r.cost(suggested), 1) {
		best = suggested
	}
	if d > 0 && p > 0 && best != r.favored {
		r.favored, r.spells, r.gap = best, 0, 0
	}
}

// choose returns the way for a message that has just matched. A spell is expected to
// be cold if the last one of that size class was.
func (c *chooser) choose(length uint64, now func() sys.Time) way {
	if c.records == nil {
		c.records = new([coldClass + 1]record)
	}
	size := sizeClass(length)
	if c.bytes == 0 {
		if length > nal.CacheSize {
			c.class = coldClass
		} else if size != c.size {
			c.class = size
		}
		c.start, c.size, c.way, c.waited, c.mixed = now(), size, c.records[c.class].next(length), false, false
	}
	if c.bytes += length; size != c.size {
		c.mixed = true
		return c.records[size].next(length)
	}
	return c.way
}

// finish ends the spell. Piping for an initiator that was not waiting took its core
// from its computation, which no speed makes up for.
func (c *chooser) finish(now sys.Time, suggest func(cold bool) way) {
	cost := float64(max(now-c.start, 1)) / float64(c.bytes)
	if c.way == piped && !c.waited {
		cost = math.Inf(1)
	}
	class := c.size
	if c.bytes > nal.CacheSize {
		class = coldClass
	}
	if !c.mixed {
		c.records[class].learn(c.way, cost, suggest(class == coldClass))
	}
	c.bytes, c.class = 0, class
}
