package mem

import (
	"bytes"
	"math"
	"os"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

func TestFaultsInPiecesAreReported(t *testing.T) {
	page, b := os.Getpagesize(), mapPages(t, 8)
	if err := unix.Mprotect(b[4*page:], unix.PROT_NONE); err != nil {
		t.Fatal(err)
	}
	flat := make([]byte, 2*minString)
	for _, n := range []uint64{1, 2, 3, 4, 7, 8, 9, 16, 17, 100, minString} {
		for _, base := range []uintptr{Of(b[4*page+1-int(n):]).Base(), 0, 1 << 62, uintptr(math.MaxUint64 - n)} {
			r, ok := Gather([]Segment{{Of(b).Base(), 5}, {base, n}})
			if !ok || r.Load(flat) || r.Store(flat) || !r.Slice(0, 5).Load(flat) {
				t.Errorf("the fault in %d bytes at %#x was missed, or came early", n, base)
			}
		}
	}
}

func TestRecycledVectorsAreReusedAndOthersLeftAlone(t *testing.T) {
	b := mapPages(t, 2)
	text, array := b[:copy(b, "abcdefgh")], unsafe.Slice((*Segment)(unsafe.Pointer(&b[64])), 8)
	var vectors Vectors
	backwards := func(count int) Region {
		for i := range count {
			array[i] = Segment{Of(text[count-1-i:]).Base(), 1}
		}
		r, _ := vectors.GatherAt(uintptr(unsafe.Pointer(&array[0])), count)
		return r
	}
	kept, loaded := backwards(3), make([]byte, len(text))
	if n := testing.AllocsPerRun(10, func() {
		for count := range len(text) + 1 {
			r := backwards(count)
			if !r.Load(loaded) || !bytes.HasSuffix([]byte("hgfedcba"), loaded[:count]) {
				t.Errorf("%d pieces gave %q", count, loaded[:count])
			}
			vectors.Recycle(&r)
			vectors.Recycle(&r) // as for a spare entry whose append is refused
		}
	}); n > 0 {
		t.Errorf("%v allocations", n)
	}
	first, second := backwards(2), backwards(4)
	for want, r := range map[string]Region{"cba": kept, "ba": first, "dcba": second} {
		if !r.Load(loaded) || string(loaded[:r.Len()]) != want {
			t.Errorf("got %q, want %q", loaded[:r.Len()], want)
		}
	}
}
