package core

import (
	"time"

	"portals/nal/sys"
)

const (
	// An application that polls within promptReturn of getting a stranded message was waiting for it.
	promptReturn = 100 * time.Microsecond

	// The bounds of a vigil, in wake-ups. One that an application does not need
	// costs it about 10 µs for each, and the tick that follows one costs a millisecond.
	shortestVigil = 8
	longestVigil  = 512
)

// vigil adapts the progress thread to applications that poll and then spin on plain
// memory, as OpenSHMEM's do. What they wait for is stranded until the next tick. If
// they poll again as soon as it is delivered, the thread stays armed through their
// polls, for twice as many wake-ups each time that this recurs.
type vigil struct {
	length, left int
	expectedBy   sys.Time // zero unless a stranded message has just been delivered
}

// stranded notes that a tick found messages waiting.
func (v *vigil) stranded(now sys.Time) { v.expectedBy = now + promptReturn }

// deadline is when the thread must wake to see whether the application came back promptly.
func (v *vigil) deadline() sys.Time {
	if v.expectedBy == 0 {
		return sys.Never
	}
	return v.expectedBy
}

// stays reports whether the thread goes on driving, given whether the application has polled.
func (v *vigil) stays(polled bool, now sys.Time) bool {
	switch {
	case v.expectedBy == 0, !polled && now < v.expectedBy:
	case !polled:
		*v = vigil{}
	case now < v.expectedBy+promptReturn:
		v.length = min(max(2*v.length, shortestVigil), longestVigil)
		v.left, v.expectedBy = v.length, 0
	default: // the thread woke too late to tell
		v.expectedBy = 0
	}
	if polled && v.left > 0 {
		v.left--
		return true
	}
	return !polled
}
