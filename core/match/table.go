package match

import "math/bits"

// table chains the items whose keys are equal outside ignore. It is open-addressed
// with linear probing: a lookup takes a few nanoseconds, a third of a Go map's.
type table[T any] struct {
	ignore  Key
	buckets []bucket[T] // a power of two of them, at most half in use
	used    int

	serial     uint64    // Posted: no item is older. Unexpected: every item up to here is in.
	prev, next *table[T] // Posted: in order of serial
}

type bucket[T any] struct {
	key Key
	chain[T]
}

// keptBuckets is the largest table that is reused rather than freed.
const keptBuckets = 1 << 14

// reset readies an empty or new table.
func (t *table[T]) reset(ignore Key, serial uint64) {
	t.ignore, t.serial = ignore, serial
	if t.buckets == nil || len(t.buckets) > keptBuckets {
		t.buckets = make([]bucket[T], 2)
	}
}

// home is Fibonacci hashing, under which keys that count up do not collide.
func (t *table[T]) home(k Key) int {
	x := k.Bits + k.Source*0xe7037ed1a0b428db
	home, _ := bits.Mul64((x+x>>32)*0x9e3779b97f4a7c15, uint64(len(t.buckets)))
	return int(home)
}

// find returns the bucket that holds k, or the empty one where it would go.
func (t *table[T]) find(k Key) int {
	for i := t.home(k); ; i = (i + 1) & (len(t.buckets) - 1) {
		if b := &t.buckets[i]; b.head == nil || b.key == k {
			return i
		}
	}
}

// lookup returns the chain of the items that equal k outside t.ignore.
func (t *table[T]) lookup(k Key) chain[T] { return t.buckets[t.find(k.without(t.ignore))].chain }

func (t *table[T]) add(n *node[T]) {
	if 2*t.used >= len(t.buckets) {
		old := t.buckets
		t.buckets = make([]bucket[T], 2*len(old))
		for _, b := range old {
			if b.head != nil {
				t.buckets[t.find(b.key)] = b
			}
		}
	}
	k := n.item.Key.without(t.ignore)
	b := &t.buckets[t.find(k)]
	if b.head == nil {
		b.key = k
		t.used++
	}
	n.table = t
	b.push(n)
}

func (t *table[T]) remove(n *node[T]) {
	hole := t.find(n.item.Key.without(t.ignore))
	n.table = nil
	if t.buckets[hole].remove(n); t.buckets[hole].head != nil {
		return
	}
	t.used--
	// Move back each later bucket that the hole would cut off from its home.
	mask := len(t.buckets) - 1
	for i := (hole + 1) & mask; t.buckets[i].head != nil; i = (i + 1) & mask {
		if (i-t.home(t.buckets[i].key))&mask >= (i-hole)&mask {
			t.buckets[hole], t.buckets[i].head = t.buckets[i], nil
			hole = i
		}
	}
}
