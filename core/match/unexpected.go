package match

import "portals/nal/mem"

const (
	// maxViews bounds the tables, and so the memory and time that each item costs.
	maxViews = 8
	// Once searches have passed as many items in vain as this many walks of the whole
	// list would, all tables are dropped to make room. Building one costs about ten walks.
	wasteLimit = 256
)

// Unexpected is a list of keys. Every item is in the plain chain, and in each view
// that has been searched since it arrived. The zero value is empty.
type Unexpected[T any] struct {
	list[T]
	views  []*table[T] // for one Ignore each
	wide   *table[T]   // the view for the shared mask, or nil
	wasted int
	nodes  mem.Pool[node[T]]
}

// Each visits the items that p takes, oldest first, until visit returns false.
// visit may remove the item that it is given.
func (u *Unexpected[T]) Each(p *Pattern, visit func(*T) bool) {
	n := u.plain.head
	for walked := 0; n != nil; walked++ {
		if walked == walkLimit || len(u.views) > 0 && u.views[0].serial == u.serial && u.views[0].ignore == p.Ignore {
			u.visitFrom(u.candidates(p), n.item.serial, p, visit)
			return
		}
		it := n.item
		if n = u.plain.after(n); p.Takes(it.Key) && !visit(it.Value) {
			return
		}
	}
}

// visitFrom is Each for the items of c from serial on.
func (u *Unexpected[T]) visitFrom(c chain[T], serial uint64, p *Pattern, visit func(*T) bool) {
	if c.head == nil {
		return
	}
	for n, last := c.head, c.head.prev; ; {
		it, next, isLast := n.item, n.next, n == last
		if !p.Takes(it.Key) {
			u.wasted++
		} else if it.serial >= serial && !visit(it.Value) {
			return
		}
		if isLast {
			return
		}
		n = next
	}
}

// candidates returns a chain that holds every item that p takes. The list is not empty.
func (u *Unexpected[T]) candidates(p *Pattern) chain[T] {
	for _, v := range u.views {
		if v.ignore == p.Ignore {
			return u.lookup(v, p.Key)
		}
	}
	if u.wasted > wasteLimit*u.count {
		u.dropViews()
	}
	if len(u.views) >= ownTables {
		c := u.plain
		if u.share(p.Ignore) {
			c = u.lookup(u.wide, p.Key)
		}
		if len(u.views) == maxViews || !c.crowded() {
			return c
		}
	}
	u.views = append(u.views, newView[T](p.Ignore))
	return u.lookup(u.views[len(u.views)-1], p.Key)
}

func newView[T any](ignore Key) *table[T] {
	t := new(table[T])
	t.reset(ignore, 0)
	return t
}

// share makes u.wide a view that covers ignore, if it can.
func (u *Unexpected[T]) share(ignore Key) bool {
	wider, ok := u.shared.widened(ignore)
	if ok && (u.wide == nil || wider != u.shared) {
		if old := u.wide; old != nil {
			u.forget(func(t *table[T]) bool { return t == old })
		}
		u.shared, u.wide = wider, newView[T](wider)
	}
	return ok
}

// lookup brings the view t up to date, and returns its chain for k.
func (u *Unexpected[T]) lookup(t *table[T], k Key) chain[T] {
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
	return t.lookup(k)
}

func (u *Unexpected[T]) dropViews() {
	u.forget(func(*table[T]) bool { return true })
	u.views, u.wide, u.shared, u.wasted = nil, nil, Key{}, 0
}

// forget takes from every item its nodes in the views that are going.
func (u *Unexpected[T]) forget(going func(*table[T]) bool) {
	for home := u.plain.head; home != nil; home = u.plain.after(home) {
		for link := &home.sibling; *link != nil; {
			if n := *link; going(n.table) {
				*link, n.table = n.sibling, nil
				u.nodes.Put(n)
			} else {
				link = &n.sibling
			}
		}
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
