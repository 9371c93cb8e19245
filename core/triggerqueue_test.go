package core

import (
	"cmp"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestTriggersLeaveInThresholdThenPostingOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var q triggerQueue
		var model []*trigger
		for serial, step := range rapid.SliceOfN(rapid.IntRange(-20, 60), 100, 400).Draw(t, "steps") {
			if step >= 0 {
				posted := &trigger{threshold: uint64(step), serial: uint64(serial)}
				q.push(posted)
				model = append(model, posted)
				continue
			}
			slices.SortStableFunc(model, func(a, b *trigger) int { return cmp.Compare(a.threshold, b.threshold) })
			count := uint64(-3 * step)
			var want *trigger
			if len(model) > 0 && model[0].threshold <= count {
				want, model = model[0], model[1:]
			}
			if got := q.pop(count); got != want || q.empty() != (len(model) == 0) {
				t.Fatalf("at count %d, popped %v, want %v", count, got, want)
			}
		}
	})
}
