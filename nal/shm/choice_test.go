package shm

import (
	"math"
	"testing"

	"portals/nal"
	"portals/nal/sys"
)

// share runs spells of count messages in which each way takes the time given, and
// returns the share of them that were piped.
func share(c *chooser, length uint64, count int, times [2]sys.Time, waited bool) float64 {
	const spells = 20 * maxGap
	sum := 0
	for i := range spells {
		var w way
		for range count {
			w = c.choose(length, func() sys.Time { return 0 })
		}
		took := times[w]
		if i%10 == 0 {
			took *= 50 // an interruption
		}
		c.waited = waited
		c.finish(took, func(bool) way { return untold })
		sum += int(w)
	}
	return float64(sum) / spells
}

func TestTheFasterWayIsFoundAndFollowed(t *testing.T) {
	for _, length := range []uint64{80_000, 1 << 20, 1 << 30} {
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
			if got := share(&c, length, 1, phase.times, phase.waited); phase.piped && got < 0.9 || !phase.piped && got > 0.1 {
				t.Errorf("%d bytes, %s: %.2f were piped", length, phase.name, got)
			}
		}
	}
}

func TestBurstsBeyondTheCacheAreJudgedApart(t *testing.T) {
	var c chooser
	for range 3 {
		lone := share(&c, 1<<20, 1, [2]sys.Time{1000, 2000}, true)
		burst := share(&c, 1<<20, 64, [2]sys.Time{400_000, 200_000}, true)
		if lone > 0.03 || burst < 0.97 {
			t.Errorf("%.2f of the lone messages were piped, and %.2f of the bursts", lone, burst)
		}
	}
}

func TestAMistakeIsSoonPutRight(t *testing.T) {
	var r record
	spell := func(pipedCost float64) {
		w := r.next(1 << 20)
		r.learn(w, [2]float64{2, pipedCost}[w], untold)
	}
	for range 10 * maxGap {
		spell(1)
	}
	for r.favored == piped {
		spell(50)
	}
	for range firstGap + trialSpells {
		spell(1)
	}
	if r.favored != piped {
		t.Error("a passing disturbance still decides the way")
	}
}

func TestATargetThatComputesDoesNotPipe(t *testing.T) {
	for computes, stat := range map[bool]nal.Stat{false: nal.BytesStreamed, true: nal.BytesDirect} {
		j, a, b := pair(t)
		b.Host.Poller.Unattended = computes
		op := a.Put(b.Host.Addr, maxPiped)
		j.Finish()
		if j.Succeeded(op); b.Host.Stats[stat] != maxPiped {
			t.Errorf("computing %v: the message went the wrong way", computes)
		}
	}
}

func TestASuggestionOverrulesTimesButNotAComputingInitiator(t *testing.T) {
	var r record
	for _, phase := range []struct {
		pipedCost       float64
		suggested, want way
	}{{3, piped, piped}, {1, direct, direct}, {math.Inf(1), piped, direct}} {
		for range 3 * maxGap {
			w := r.next(1 << 20)
			r.learn(w, [2]float64{2, phase.pipedCost}[w], phase.suggested)
		}
		if r.favored != phase.want {
			t.Errorf("%+v: way %d is favored", phase, r.favored)
		}
	}
}
