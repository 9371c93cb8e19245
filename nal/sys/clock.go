// Package sys holds the operating-system plumbing that the NALs and the progress
// loop share: the clock, descriptors, mappings, futexes and the poller.
package sys

import (
	"math"
	"time"
)

// Time is a reading of the monotonic clock.
type Time = time.Duration

// Never is later than any reading.
const Never Time = math.MaxInt64

var origin = time.Now()

// Now reads the monotonic clock.
func Now() Time { return time.Since(origin) }

// Throttle keeps a stream of failures from flooding the log. The zero value is ready.
type Throttle struct{ quietUntil Time }

// Allows reports true at most once a second.
func (t *Throttle) Allows(now Time) bool {
	if now < t.quietUntil {
		return false
	}
	t.quietUntil = now + time.Second
	return true
}
