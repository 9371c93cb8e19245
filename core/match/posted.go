package match

import "portals/nal/mem"

// Posted is a list of patterns. Each item is either in the table for its own
// Ignore or, if younger than all of those, in the plain chain. The zero value is empty.
type Posted[T any] struct {
	list[T]
	first, last *table[T]
	absent      Key // with knownAbsent, a key that no table takes: the same one tends to come again
	knownAbsent bool
	byIgnore    map[Key]*table[T]
	spare       mem.Pool[table[T]]
}

// Oldest returns the oldest item outside the tables if that takes k and they are known
// not to, or else nil. Where it finds anything, it is a quicker Find.
func (p *Posted[T]) Oldest(k Key) *T {
	if n := p.plain.head; n != nil && (p.first == nil || p.knownAbsent && p.absent == k) && n.item.Takes(k) {
		return n.item.Value
	}
	return nil
}

// Find returns the oldest item that takes k and is accepted, or nil.
func (p *Posted[T]) Find(k Key, accept func(*T) bool) *T {
	var best *Item[T]
	absent := true
	for t := p.first; t != nil && (best == nil || t.serial < best.serial); t = t.next {
		c := t.lookup(k)
		absent = absent && c.head == nil
		for n := c.head; n != nil && (best == nil || n.item.serial < best.serial); n = c.after(n) {
			if accept(n.item.Value) {
				best = n.item
			}
		}
	}
	if best != nil {
		return best.Value
	}
	p.absent, p.knownAbsent = k, absent
	passed, n := 0, p.plain.head
	for ; n != nil && (!n.item.Takes(k) || !accept(n.item.Value)); n = p.plain.after(n) {
		passed++
	}
	if passed > walkLimit {
		p.index(passed)
	}
	if n == nil {
		return nil
	}
	return n.item.Value
}

// index moves the oldest count items of the plain chain into tables.
func (p *Posted[T]) index(count int) {
	var t *table[T]
	p.knownAbsent = false
	for range count {
		n := p.plain.head
		if t == nil || t.ignore != n.item.Ignore {
			t = p.tableFor(n.item)
		}
		p.plain.remove(n)
		t.add(n)
	}
}

func (p *Posted[T]) tableFor(it *Item[T]) *table[T] {
	t := p.byIgnore[it.Ignore]
	if t != nil {
		return t
	}
	if p.byIgnore == nil {
		p.byIgnore = make(map[Key]*table[T])
	}
	t = p.spare.Get()
	t.reset(it.Ignore, it.serial)
	p.byIgnore[it.Ignore] = t
	if t.prev, t.next = p.last, nil; p.last != nil {
		p.last.next = t
	} else {
		p.first = t
	}
	p.last = t
	return t
}

// Remove takes it off the list.
func (p *Posted[T]) Remove(it *Item[T]) {
	if p.count--; it.home.table == nil {
		p.plain.remove(&it.home)
	} else {
		p.removeIndexed(it)
	}
}

func (p *Posted[T]) removeIndexed(it *Item[T]) {
	t := it.home.table
	if t.remove(&it.home); t.used > 0 {
		return
	}
	delete(p.byIgnore, t.ignore)
	if t.prev != nil {
		t.prev.next = t.next
	} else {
		p.first = t.next
	}
	if t.next != nil {
		t.next.prev = t.prev
	} else {
		p.last = t.prev
	}
	p.spare.Put(t)
}
