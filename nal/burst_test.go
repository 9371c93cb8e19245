package nal

import (
	"testing"

	"portals/nal/mem"
)

func TestOnlyWhatOverflowsTheCacheIsCold(t *testing.T) {
	const size = CacheSize / 8
	for name, c := range map[string]struct {
		count, stride, overlapping int
		cold                       bool
	}{
		"a burst that fits":        {8, size, 8, false},
		"a longer one":             {9, size, 9, true},
		"one buffer over and over": {64, 0, 64, false},
		"a few, far apart":         {2, 1 << 30, 2, false},
		"one at a time":            {64, size, 1, false},
	} {
		var f burst
		for i := range c.count {
			f.count = min(f.count, c.overlapping-1)
			f.add(mem.At(uintptr(1<<40-i*c.stride), size))
		}
		if f.cold() != c.cold {
			t.Errorf("%s: cold is not %v", name, c.cold)
		}
	}
}
