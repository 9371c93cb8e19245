package match

// Serial orders the items of one list: an older one's is lower.
func (it *Item[T]) Serial() uint64 { return it.serial }

// First returns up to most of the oldest items.
func (u *Unexpected[T]) First(most int) (items []*T) {
	for n := u.plain.head; n != nil && len(items) < most; n = u.plain.after(n) {
		items = append(items, n.item.Value)
	}
	return items
}
