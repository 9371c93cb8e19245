package core

import (
	"testing"
	"time"

	"portals/nal/sys"
)

// strand has the application poll so long after a stranded message, and returns
// for how many polls the thread stays.
func strand(v *vigil, after time.Duration) (polls int) {
	const start = time.Hour
	v.stranded(start)
	if start+after > v.deadline() {
		v.stays(false, v.deadline())
	}
	for v.stays(true, start+after) {
		polls++
	}
	return polls
}

func TestAVigilGrowsOnlyWhileTheApplicationWaitsForStrandedMessages(t *testing.T) {
	var v vigil
	if v.stays(true, 1) || !v.stays(false, 1) || v.deadline() != sys.Never {
		t.Fatal("with nothing stranded, the thread should stay exactly until the application polls")
	}
	for want := shortestVigil; want <= 4*longestVigil; want *= 2 {
		if got := strand(&v, promptReturn/2); got != min(want, longestVigil) {
			t.Fatalf("stayed for %d polls, not %d", got, min(want, longestVigil))
		}
	}
	if got := strand(&v, time.Millisecond); got != 0 {
		t.Errorf("stayed for %d polls of an application that was computing", got)
	}
	if got := strand(&v, promptReturn/2); got != shortestVigil {
		t.Errorf("began again at %d polls", got)
	}
}
