package core

import (
	"time"

	"portals/nal/sys"
)

// reviewInterval keeps a review of some 12 µs below a thousandth of the time.
const reviewInterval = 50 * time.Millisecond

// reviewing is the state of the engine's periodic look at its host process.
type reviewing struct {
	reviewer   func()
	nextReview sys.Time
}

// ReviewWith has f called under the lock about every reviewInterval, while any
// thread drives the transports. It comes before Init.
func (e *Engine) ReviewWith(f func()) { e.reviewer = f }

func (e *Engine) review() {
	if e.nextReview = e.now + reviewInterval; e.reviewer != nil {
		e.reviewer()
	}
}
