package match

import (
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

type thing struct {
	item Item[thing]
	id   int
}

func newThing(id int, p Pattern) *thing {
	x := &thing{id: id}
	x.item.Value, x.item.Pattern = x, p
	return x
}

// takes is the specification's rule, one bit at a time.
func takes(p Pattern, k Key) bool {
	for bit := uint64(1); bit != 0; bit <<= 1 {
		if p.Ignore.Bits&bit == 0 && p.Key.Bits&bit != k.Bits&bit ||
			p.Ignore.Source&bit == 0 && p.Key.Source&bit != k.Source&bit {
			return false
		}
	}
	return true
}

var (
	keys = rapid.Custom(func(t *rapid.T) Key {
		return Key{rapid.Uint64Range(0, 63).Draw(t, "bits"), rapid.SampledFrom([]uint64{0, 1, 1 << 32, 1<<32 | 1}).Draw(t, "source")}
	})
	// Mostly exact, so that searches go deep, with more masks than there are views.
	patterns = rapid.Custom(func(t *rapid.T) Pattern {
		return Pattern{keys.Draw(t, "key"), Key{
			rapid.SampledFrom([]uint64{0, 0, 0, 0, 0, 0, 0, 0, 1, 2, 4, 48, math.MaxUint64}).Draw(t, "ignore"),
			rapid.SampledFrom([]uint64{0, 0, 0, math.MaxUint32, math.MaxUint32 << 32, math.MaxUint64}).Draw(t, "any"),
		}}
	})
)

func without(list []*thing, x *thing) []*thing {
	return slices.DeleteFunc(list, func(y *thing) bool { return x == y })
}

func TestPostedAgreesWithAListWalker(t *testing.T) {
	indexed := 0
	rapid.Check(t, func(t *rapid.T) {
		var posted Posted[thing]
		var k Key
		var plain []*thing
		for id := range 600 {
			switch step := rapid.IntRange(0, 9).Draw(t, "step"); {
			case step < 5:
				x := newThing(id, patterns.Draw(t, "pattern"))
				posted.Append(&x.item)
				plain = append(plain, x)
			case step < 9:
				if step%2 == 0 { // otherwise the same key again
					k = keys.Draw(t, "key")
				}
				refused := rapid.IntRange(0, 5).Draw(t, "refused")
				accept := func(x *thing) bool { return x.id%5 != refused }
				var want *thing
				if i := slices.IndexFunc(plain, func(x *thing) bool { return takes(x.item.Pattern, k) && accept(x) }); i >= 0 {
					want = plain[i]
				}
				if got := posted.Oldest(k); got != nil && got != plain[slices.IndexFunc(plain, func(x *thing) bool { return takes(x.item.Pattern, k) })] {
					t.Fatalf("%v is not the oldest that takes %v", got, k)
				}
				if got := posted.Find(k, accept); got != want {
					t.Fatalf("found %v, want %v", got, want)
				}
				if want != nil && step < 8 {
					posted.Remove(&want.item)
					plain = without(plain, want)
				}
			case len(plain) > 0:
				x := rapid.SampledFrom(plain).Draw(t, "unlinked")
				posted.Remove(&x.item)
				plain = without(plain, x)
			}
			if posted.Len() != len(plain) {
				t.Fatalf("length %d, want %d", posted.Len(), len(plain))
			}
		}
		indexed += len(posted.byIgnore)
		for _, x := range plain {
			posted.Remove(&x.item)
		}
		if posted.first != nil || posted.last != nil || len(posted.byIgnore) > 0 {
			t.Fatal("an empty list still has tables")
		}
	})
	if indexed == 0 {
		t.Error("no run reached the tables")
	}
}

func TestUnexpectedAgreesWithAListWalker(t *testing.T) {
	indexed := 0
	rapid.Check(t, func(t *rapid.T) {
		var unexpected Unexpected[thing]
		var plain []*thing
		for id := range 600 {
			if rapid.IntRange(0, 9).Draw(t, "step") < 5 {
				x := newThing(id, Pattern{Key: keys.Draw(t, "key")})
				unexpected.Append(&x.item)
				plain = append(plain, x)
				continue
			}
			p, most := patterns.Draw(t, "pattern"), rapid.SampledFrom([]int{1, 1, 1, 3, 1000}).Draw(t, "most")
			remove := rapid.Bool().Draw(t, "remove")
			var got, want []*thing
			for _, x := range plain {
				if takes(p, x.item.Key) && len(want) < most {
					want = append(want, x)
				}
			}
			unexpected.Each(&p, func(x *thing) bool {
				if got = append(got, x); remove {
					unexpected.Remove(&x.item)
					plain = without(plain, x)
				}
				return len(got) < most
			})
			if !slices.Equal(got, want) || unexpected.Len() != len(plain) {
				t.Fatalf("visited %v of %d, want %v of %d", got, unexpected.Len(), want, len(plain))
			}
		}
		indexed += len(unexpected.views)
	})
	if indexed == 0 {
		t.Error("no run reached the tables")
	}
}

// Counting the items looked at shows that a search is flat, without timing it.
func TestSearchesDoNotWalkLongLists(t *testing.T) {
	const length = 100_000
	var posted Posted[thing]
	var unexpected Unexpected[thing]
	for id := range length {
		k := Key{Bits: uint64(id), Source: 1}
		posted.Append(&newThing(id, Pattern{k, Key{Source: uint64(id % 2 * math.MaxUint32)}}).item)
		unexpected.Append(&newThing(id, Pattern{Key: k}).item)
	}
	for id := length - 1; id >= walkLimit; id-- {
		k := Key{Bits: uint64(id), Source: 1}
		x := posted.Find(k, func(*thing) bool { return true })
		if x.id != id || id < length-1 && x.item.home.table == nil {
			t.Fatalf("entry %d was found as %d, or by walking", id, x.id)
		}
		posted.Remove(&x.item)
		unexpected.Each(&Pattern{Key: k}, func(x *thing) bool {
			if x.id != id || x.item.home.sibling == nil {
				t.Fatalf("header %d was found as %d, or by walking", id, x.id)
			}
			unexpected.Remove(&x.item)
			return false
		})
	}
	if posted.Len() != walkLimit || unexpected.Len() != walkLimit {
		t.Errorf("%d entries and %d headers are left, want %d", posted.Len(), unexpected.Len(), walkLimit)
	}
}

func TestTrafficInOrderNeverHashes(t *testing.T) {
	var posted Posted[thing]
	for id := range 1000 {
		posted.Append(&newThing(id, Pattern{Key: Key{Bits: uint64(id)}}).item)
	}
	for id := range 1000 {
		posted.Remove(&posted.Find(Key{Bits: uint64(id)}, func(*thing) bool { return true }).item)
	}
	if posted.byIgnore != nil {
		t.Error("a table was made")
	}
}
