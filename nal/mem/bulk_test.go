package mem

import (
	"bytes"
	"math/rand/v2"
	"os"
	"testing"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"
)

var stores = map[string]func(Region, []byte) bool{"Store": Region.Store, "StoreCold": Region.StoreCold}

func noise(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}

func TestLongStoresAtAnyAlignment(t *testing.T) {
	from, to := noise(8*minBypass), mapPages(t, 16)
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.SampledFrom([]int{minBypass, minString, 6 * minBypass}).Draw(t, "about") + rapid.IntRange(-130, 130).Draw(t, "more")
		src, at := from[rapid.IntRange(0, 130).Draw(t, "from"):], rapid.IntRange(0, 130).Draw(t, "to")
		cut, gap := rapid.IntRange(0, n).Draw(t, "cut"), rapid.IntRange(0, 70).Draw(t, "gap")
		first, second := to[at:][:cut], to[at+cut+gap:][:n-cut]
		dst, _ := Gather(Of(second).AppendSegments(Of(first).AppendSegments(nil)))
		want := make([]byte, len(to))
		copy(want[at:], src[:cut])
		copy(want[at+cut+gap:], src[cut:n])
		for name, store := range stores {
			if clear(to); !store(dst, src) || !bytes.Equal(to, want) {
				t.Fatalf("%s failed, or wrote the wrong bytes", name)
			}
		}
	})
}

func TestLongStoresMayOverlap(t *testing.T) {
	const n = 4 * minBypass
	b := mapPages(t, 16)
	for _, shift := range []int{-n, 1 - n, -64, -1, 0, 1, 64, n - 1, n} {
		want := noise(len(b))
		copy(b, want)
		copy(want[n+shift:], want[n:][:n])
		if !Of(b[n+shift:][:n]).Store(b[n:]) || !bytes.Equal(b, want) {
			t.Errorf("moving by %d bytes went wrong", shift)
		}
	}
}

func TestFaultsInLongStoresAreReported(t *testing.T) {
	const n = 4 * minBypass
	page, b, sound := os.Getpagesize(), mapPages(t, 17), noise(n)
	hole := 8 * page
	if err := unix.Mprotect(b[hole:][:page], unix.PROT_NONE); err != nil {
		t.Fatal(err)
	}
	for place, bad := range map[string]Region{
		"the first byte": Of(b[hole+page-1:][:n]),
		"the last half":  Of(b[hole-n/2:][:n]),
		"the last byte":  Of(b[hole+1-n:][:n]),
		"null":           At(0, n),
		"not canonical":  At(1<<62, n),
	} {
		bad.Prefetch() // which must not fault
		for name, store := range stores {
			if store(bad, sound) || store(Of(sound), Segment{bad.Base(), n}.Bytes()) {
				t.Errorf("%s missed a fault at %s", name, place)
			}
		}
	}
}
