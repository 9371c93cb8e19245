package shm

import (
	"testing"

	"portals/nal/sys"
)

// share runs spells of one message in which each way takes the time given, and
// returns the share of them that were piped.
func share(c *chooser, length uint64, times [2]sys.Time, waited bool) float64 {
	const spells = 20 * trialEvery
	count := 0
	for i := range spells {
		w := c.choose(length, func() sys.Time { return 0 })
		took := times[w]
		if i%10 == 0 {
			took *= 50 // an interruption
		}
		c.waited = waited
		c.finish(took)
		count += int(w)
	}
	return float64(count) / spells
}

func TestTheFasterWayIsFoundAndFollowed(t *testing.T) {
	for _, length := range []uint64{40_000, 1 << 20, 1 << 30} {
		var c chooser
		for _, phase := range []struct {
			name          string
			times         [2]sys.Time
			waited, piped bool
		}{
			{"piping is faster", [2]sys.Time{1500, 1000}, true, true},
			{"the cores move apart", [2]sys.Time{1500, 3000}, true, false},
			{"they are level", [2]sys.Time{1000, 990}, true, false},
			{"they move together", [2]sys.Time{1500, 1000}, true, true},
			{"the initiator computes", [2]sys.Time{1500, 1000}, false, false},
		} {
			if got := share(&c, length, phase.times, phase.waited); phase.piped && got < 0.9 || !phase.piped && got > 0.1 {
				t.Errorf("%d bytes, %s: %.2f were piped", length, phase.name, got)
			}
		}
	}
}
