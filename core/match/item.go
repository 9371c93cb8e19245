// Package match finds the oldest entry that takes a message, and the oldest
// messages that an entry takes.
//
// Both lists are walked while that is cheap, so traffic that arrives in order never
// hashes. Once a search has to pass more than a few items, they go into one hash
// table for each combination of ignored bits, and serial numbers decide between
// the tables. Where there are many combinations, most share one table, which
// ignores every bit that any of them does.
package match

import "math/bits"

// walkLimit is how many items a search passes before it turns to the tables.
const walkLimit = 8

const (
	// ownTables is how many masks get a table each before they share. MPI uses four.
	ownTables = 4
	// leastShared is how many match bits a shared table must still tell apart.
	leastShared = 16
)

// Key is what a message is matched by.
type Key struct{ Bits, Source uint64 }

func (k Key) without(ignore Key) Key { return Key{k.Bits &^ ignore.Bits, k.Source &^ ignore.Source} }

// widened returns the mask that ignores what either does, or false if a table with it would be useless.
func (k Key) widened(other Key) (Key, bool) {
	wider := Key{k.Bits | other.Bits, k.Source | other.Source}
	return wider, bits.OnesCount64(^wider.Bits) >= leastShared
}

// Pattern takes the keys that equal Key wherever Ignore is zero.
type Pattern struct{ Key, Ignore Key }

// Takes reports whether k fits p.
func (p *Pattern) Takes(k Key) bool {
	return (k.Bits^p.Key.Bits)&^p.Ignore.Bits|(k.Source^p.Key.Source)&^p.Ignore.Source == 0
}

// Item is a list's part of a T. The owner sets Value and Pattern before adding it.
type Item[T any] struct {
	Value *T
	Pattern
	serial uint64
	home   node[T]
}

// node is an item's place in a chain.
type node[T any] struct {
	prev, next *node[T]
	item       *Item[T]
	table      *table[T] // nil in a list's plain chain
	sibling    *node[T]  // the item's next node
}

// chain is a circular list of nodes, oldest first.
type chain[T any] struct{ head *node[T] }

func (c *chain[T]) push(n *node[T]) {
	head := c.head
	if head == nil {
		c.head, n.prev, n.next = n, n, n
		return
	}
	n.prev, n.next = head.prev, head
	n.prev.next, head.prev = n, n
}

func (c *chain[T]) remove(n *node[T]) {
	if n.next == n {
		c.head = nil
		return
	}
	n.prev.next, n.next.prev = n.next, n.prev
	if c.head == n {
		c.head = n.next
	}
}

// after returns the node that follows n, or nil.
func (c chain[T]) after(n *node[T]) *node[T] {
	if n.next == c.head {
		return nil
	}
	return n.next
}

// crowded reports whether c is too long to search.
func (c chain[T]) crowded() bool {
	n := c.head
	for length := 0; n != nil && length < walkLimit; length++ {
		n = c.after(n)
	}
	return n != nil
}

// list is what the two kinds of list share.
type list[T any] struct {
	plain  chain[T]
	serial uint64
	count  int
	shared Key // the mask of the table that others share
}

// Len returns the number of items.
func (l *list[T]) Len() int { return l.count }

// Append adds it as the youngest item.
func (l *list[T]) Append(it *Item[T]) {
	l.serial++
	l.count++
	it.serial, it.home.item = l.serial, it
	l.plain.push(&it.home)
}
