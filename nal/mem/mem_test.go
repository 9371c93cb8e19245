package mem

import (
	"bytes"
	"math"
	"os"
	"testing"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"
)

func mapPages(t testing.TB, pages int) []byte {
	b, err := unix.Mmap(-1, 0, pages*os.Getpagesize(), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = unix.Munmap(b) })
	return b
}

// scatter returns a region over random pieces of memory, and the index of each of its bytes.
func scatter(t *rapid.T, memory []byte) (Region, []int) {
	var segments []Segment
	var places []int
	at := 0
	for _, n := range rapid.SliceOfN(rapid.IntRange(0, 20), 0, 12).Draw(t, "lengths") {
		at += rapid.IntRange(0, 5).Draw(t, "gap")
		segments = append(segments, Segment{Of(memory[at:]).Start(), uint64(n)})
		for ; n > 0; n, at = n-1, at+1 {
			places = append(places, at)
		}
	}
	r, ok := Gather(segments)
	if !ok || r.Len() != uint64(len(places)) {
		t.Fatalf("gathered %d bytes, want %d", r.Len(), len(places))
	}
	return r, places
}

func TestCopyBetweenDifferentlyCutRegions(t *testing.T) {
	from, to := mapPages(t, 1), mapPages(t, 1)
	for i := range from {
		from[i] = byte(i%255 + 1)
	}
	rapid.Check(t, func(t *rapid.T) {
		clear(to)
		src, srcPlaces := scatter(t, from)
		dst, dstPlaces := scatter(t, to)
		n := rapid.Uint64Range(0, min(src.Len(), dst.Len())).Draw(t, "n")
		srcAt, dstAt := rapid.Uint64Range(0, src.Len()-n).Draw(t, "from"), rapid.Uint64Range(0, dst.Len()-n).Draw(t, "to")
		want, loaded := make([]byte, len(to)), make([]byte, n)
		if !dst.Slice(dstAt, n).CopyFrom(src.Slice(srcAt, n)) || !dst.Slice(dstAt, n).Load(loaded) {
			t.Fatal("a copy faulted")
		}
		for i := range n {
			if want[dstPlaces[dstAt+i]] = from[srcPlaces[srcAt+i]]; loaded[i] != from[srcPlaces[srcAt+i]] {
				t.Fatalf("byte %d was loaded wrongly", i)
			}
		}
		if !bytes.Equal(to, want) {
			t.Fatal("the wrong bytes were written")
		}
	})
}

func TestFaultsAreReported(t *testing.T) {
	page, b := os.Getpagesize(), mapPages(t, 3)
	if unix.Mprotect(b[page:2*page], unix.PROT_READ) != nil || unix.Mprotect(b[2*page:], unix.PROT_NONE) != nil {
		t.Fatal("cannot protect the pages")
	}
	buffer := make([]byte, len(b))
	for name, c := range map[string]struct {
		r                  Region
		readable, writable bool
	}{
		"ordinary":            {Of(b[:page]), true, true},
		"into read-only":      {Of(b[page-1 : page+1]), true, false},
		"a word in a hole":    {Of(b[2*page:][:8]), false, false},
		"one byte too far":    {Of(b[page : 2*page+1]), false, false},
		"null":                {At(0, 100), false, false},
		"not canonical":       {At(1<<62, 100), false, false},
		"the very last bytes": {At(math.MaxUint64-100, 100), false, false},
		"empty and null":      {At(0, 0), true, true},
	} {
		if c.r.Load(buffer) != c.readable || c.r.Readable() != c.readable || c.r.Store(buffer) != c.writable {
			t.Errorf("%s: want readable %v and writable %v", name, c.readable, c.writable)
		}
	}
}

func TestGatherRefusesOverflow(t *testing.T) {
	for _, segments := range [][]Segment{{{1, math.MaxUint64}}, {{0, 1 << 63}, {0, 1 << 63}}} {
		if _, ok := Gather(segments); ok {
			t.Errorf("%v was accepted", segments)
		}
	}
}
