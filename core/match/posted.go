package match

import "portals/nal/mem"

// Posted is a list of patterns. Each item is either in a table that ignores at least what
// it does or, if younger than all of those, in the plain chain. The zero value is empty.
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
		for n := c.head; n != nil && (best == nil || n.item.serial < best.serial); n = c.after(n) {
			if !n.item.Takes(k) {
				continue
			}
			if absent = false; accept(n.item.Value) {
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

// tableFor returns a table for the oldest item of the plain chain.
func (p *Posted[T]) tableFor(it *Item[T]) *table[T] {
	if t := p.byIgnore[it.Ignore]; t != nil {
		return t
	}
	if len(p.byIgnore) >= ownTables && p.share(it) {
		t := p.byIgnore[p.shared]
		if t == nil {
			return p.addTable(p.shared, it.serial)
		}
		if !t.lookup(it.Key).crowded() {
			return t
		}
	}
	return p.addTable(it.Ignore, it.serial)
}

// share widens the shared mask to cover it, if it can. Each new mask means another
// table, so it then also covers the items that come next.
func (p *Posted[T]) share(it *Item[T]) bool {
	const lookAhead = 64
	wider, ok := p.shared.widened(it.Ignore)
	if !ok || wider == p.shared {
		return ok
	}
	p.shared = wider
	for n, seen := &it.home, 0; n != nil && seen < lookAhead; n, seen = p.plain.after(n), seen+1 {
		if wider, ok = p.shared.widened(n.item.Ignore); ok && p.byIgnore[n.item.Ignore] == nil {
			p.shared = wider
		}
	}
	return true
}

func (p *Posted[T]) addTable(ignore Key, serial uint64) *table[T] {
	if p.byIgnore == nil {
		p.byIgnore = make(map[Key]*table[T])
	}
	t := p.spare.Get()
	t.reset(ignore, serial)
	p.byIgnore[ignore] = t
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
	if delete(p.byIgnore, t.ignore); len(p.byIgnore) == 0 {
		p.shared = Key{}
	}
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
