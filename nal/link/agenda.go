package link

import (
	"container/heap"

	"portals/nal/sys"
)

// agenda holds the links that have a timer running, as a heap by when they need a
// tick. So a Tick costs nothing for the peers that have nothing due.
type agenda []*Link

// appointment is a link's place on the agenda.
type appointment struct {
	due   sys.Time
	place int // counting from one; zero if it has none
}

func (a agenda) Len() int           { return len(a) }
func (a agenda) Less(i, j int) bool { return a[i].due < a[j].due }

func (a agenda) Swap(i, j int) {
	a[i], a[j] = a[j], a[i]
	a[i].place, a[j].place = i+1, j+1
}

func (a *agenda) Push(x any) {
	l, _ := x.(*Link)
	*a = append(*a, l)
	l.place = len(*a)
}

func (a *agenda) Pop() any {
	last := len(*a) - 1
	l := (*a)[last]
	(*a)[last], *a, l.place = nil, (*a)[:last], 0
	return l
}

// next returns when the first link is due.
func (a agenda) next() sys.Time {
	if len(a) == 0 {
		return sys.Never
	}
	return a[0].due
}

// takeDue moves the links that are due by now to the end of list.
func (a *agenda) takeDue(list []*Link, now sys.Time) []*Link {
	for a.next() <= now {
		list = append(list, (*a)[0])
		heap.Pop(a)
	}
	return list
}

// wake asks for the link's tick by the given time. Each tick must ask again.
func (l *Link) wake(at sys.Time) {
	switch {
	case l.place == 0:
		l.due = at
		heap.Push(&l.e.agenda, l)
	case at < l.due:
		l.due = at
		heap.Fix(&l.e.agenda, l.place-1)
	default:
		return
	}
	l.e.wake(at)
}

// wake asks for a Tick by the given time.
func (e *Endpoint) wake(at sys.Time) {
	if at < e.due {
		e.due = at
		e.host.Poller.Stir()
	}
}
