package match

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
)

const maskedItems = 5000

// masked is the pattern that takes only keyOf(id), with one of so many masks.
func masked(id, masks int) Pattern {
	return Pattern{keyOf(id), Key{Bits: uint64(uint32(id%masks) * 0x9e3779b1)}}
}

func keyOf(id int) Key { return Key{Bits: uint64(id) << 32, Source: 1} }

func always(*thing) bool { return true }

func longestChain(t *table[thing]) (longest int) {
	for _, b := range t.buckets {
		length := 0
		for n := b.head; n != nil; n = b.after(n) {
			length++
		}
		longest = max(longest, length)
	}
	return longest
}

func TestPostedMasksShareTables(t *testing.T) {
	var posted Posted[thing]
	// An entry that takes any bits must not spoil the sharing.
	posted.Append(&newThing(-1, Pattern{Key{Source: 2}, Key{Bits: math.MaxUint64}}).item)
	for id := range maskedItems {
		posted.Append(&newThing(id, masked(id, 1000)).item)
		if id == 10 {
			posted.Append(&newThing(-1, Pattern{Key{Source: 2}, Key{Bits: math.MaxUint64 - 1}}).item)
		}
	}
	for _, id := range rand.Perm(maskedItems) {
		if x := posted.Find(keyOf(id), always); x == nil || x.id != id {
			t.Fatalf("entry %d was found as %v", id, x)
		}
	}
	if tables := len(posted.byIgnore); tables > 2*ownTables {
		t.Errorf("a search probes %d tables", tables)
	}
}

func TestPostedMasksThatShareBadlyGetTheirOwnTables(t *testing.T) {
	const masks = 20
	var posted Posted[thing]
	for id := range maskedItems { // each mask ignores one of the bits that tell the others apart
		posted.Append(&newThing(id, Pattern{Key{Bits: uint64(id)}, Key{Bits: 1 << (id % masks)}}).item)
	}
	if x := posted.Find(Key{Bits: math.MaxUint64}, always); x != nil {
		t.Fatalf("found %v", x)
	}
	for table := posted.first; table != nil; table = table.next {
		if length := longestChain(table); length > walkLimit+1 {
			t.Errorf("the table for %v has a chain of %d", table.ignore, length)
		}
	}
}

func TestUnexpectedSearchesWithManyMasksDoNotWalk(t *testing.T) {
	for name, pattern := range map[string]func(id int) Pattern{
		"that share": func(id int) Pattern { return masked(id, 1000) },
		"that do not": func(id int) Pattern { // as many as get a view, each ignoring part of the id
			return Pattern{keyOf(id), Key{Bits: 0xff << (32 + id%maxViews)}}
		},
	} {
		var unexpected Unexpected[thing]
		for id := range maskedItems {
			unexpected.Append(&newThing(id, Pattern{Key: keyOf(id)}).item)
		}
		passed := 0
		for _, id := range rand.Perm(maskedItems) {
			p, found := pattern(id), false
			unexpected.wasted = 0
			unexpected.Each(&p, func(x *thing) bool { found = x.id == id; return !found })
			if passed += unexpected.wasted; !found {
				t.Fatalf("masks %s: header %d was not found", name, id)
			}
		}
		if passed > maskedItems*walkLimit {
			t.Errorf("masks %s: %d searches passed %d headers", name, maskedItems, passed)
		}
	}
}

func TestViewsThatAreNoLongerUsedMakeRoom(t *testing.T) {
	var unexpected Unexpected[thing]
	for id := range 100 {
		unexpected.Append(&newThing(id, Pattern{Key: keyOf(id)}).item)
	}
	search := func(mask uint64) (passed int) {
		before := unexpected.wasted
		unexpected.Each(&Pattern{Key{Source: 2}, Key{Bits: math.MaxUint64 - mask}}, always)
		return unexpected.wasted - before
	}
	for mask := range uint64(maxViews) {
		search(mask)
	}
	if search(maxViews) == 0 {
		t.Fatal("there was room for one more view")
	}
	for range wasteLimit + 1 {
		search(maxViews)
	}
	if passed := search(maxViews); passed != 0 {
		t.Errorf("a search still passes %d headers", passed)
	}
}

// The worst masks are random over all 64 bits, so that none can share a table.
func BenchmarkWorstMasks(b *testing.B) {
	const items = 10_000
	for _, masks := range []int{1, 8, 16, 100, items} {
		random, things := rand.New(rand.NewPCG(1, 2)), make([]*thing, items)
		for id := range things {
			things[id] = newThing(id, Pattern{Key{Bits: random.Uint64()}, Key{Bits: random.Uint64()}})
			things[id].item.Ignore = things[id%masks].item.Ignore
		}
		run := func(name string, add, take func(x *thing)) {
			b.Run(fmt.Sprint(name, "/", masks), func(b *testing.B) {
				for _, x := range things {
					x.item = Item[thing]{Value: x, Pattern: x.item.Pattern}
					add(x)
				}
				step := func() { x := things[random.IntN(items)]; take(x); add(x) }
				for range 100 {
					step()
				}
				for b.Loop() {
					step()
				}
			})
		}
		var posted Posted[thing]
		run("posted", func(x *thing) { posted.Append(&x.item) }, func(x *thing) {
			posted.Remove(&posted.Find(x.item.Key, func(y *thing) bool { return y == x }).item)
		})
		var unexpected Unexpected[thing]
		run("headers", func(x *thing) { unexpected.Append(&x.item) }, func(x *thing) {
			unexpected.Each(&x.item.Pattern, func(y *thing) bool { return y != x })
			unexpected.Remove(&x.item)
		})
	}
}
