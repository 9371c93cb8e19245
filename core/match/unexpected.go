package match

import "portals/nal/mem"

const (
	// maxViews bounds the tables, and so the memory and time that each item costs.
	maxViews = 8
	// After this many searches that found no table, all are dropped to make room.
	missLimit = 64
)

// Unexpected is a list of keys. Every item is in the plain chain, and in a table
// for each Ignore that has been searched for since it arrived. The zero value is empty.
type Unexpected[T any] struct {
	list[T]
	views  []*table[T]
	misses int
	nodes  mem.Pool[node[T]]
}

// Each visits the items that p takes, oldest first, until visit returns false.
// visit may remove the item that it is given.
func (u *Unexpected[T]) Each(p *Pattern, visit func(*T) bool) {
	n := u.plain.head
	for walked := 0; n != nil; walked++ {
		if walked == walkLimit {
			if t := u.view(p.Ignore); t != nil {
				visitFrom(t.lookup(p.Key), n.item.serial, visit)
				return
			}
		}
		it := n.item
		if n = u.plain.after(n); p.Takes(it.Key) && !visit(it.Value) {
			return
		}
	}
}

func visitFrom[T any](c chain[T], serial uint64, visit func(*T) bool) {
	if c.head == nil {
		return
	}
	for n, last := c.head, c.head.prev; ; {
		it, next, isLast := n.item, n.next, n == last
		if it.serial >= serial && !visit(it.Value) || isLast {
			return
		}
		n = next
	}
}

// view returns an up-to-date table for ignore, or nil if there are too many others.
// The list is not empty.
func (u *Unexpected[T]) view(ignore Key) *table[T] {
	var t *table[T]
	for _, v := range u.views {
		if v.ignore == ignore {
			t = v
		}
	}
	if t == nil {
		if len(u.views) == maxViews {
			if u.misses++; u.misses < missLimit {
				return nil
			}
			u.dropViews()
		}
		t = new(table[T])
		t.reset(ignore, 0)
		u.views = append(u.views, t)
	}
	var oldest *node[T] // of those that t lacks
	for n := u.plain.head.prev; n.item.serial > t.serial && oldest != u.plain.head; n = n.prev {
		oldest = n
	}
	for ; oldest != nil; oldest = u.plain.after(oldest) {
		n := u.nodes.Get()
		n.item, n.sibling, oldest.sibling = oldest.item, oldest.sibling, n
		t.add(n)
	}
	t.serial = u.serial
	return t
}

func (u *Unexpected[T]) dropViews() {
	u.views, u.misses = nil, 0
	for n := u.plain.head; n != nil; n = u.plain.after(n) {
		n.sibling = nil
	}
}

// Remove takes it off the list.
func (u *Unexpected[T]) Remove(it *Item[T]) {
	u.count--
	u.plain.remove(&it.home)
	for n := it.home.sibling; n != nil; n = n.sibling {
		n.table.remove(n)
		u.nodes.Put(n)
	}
	it.home.sibling = nil
}
