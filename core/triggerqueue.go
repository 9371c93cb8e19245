package core

import "container/heap"

// triggerQueue holds a counter's triggers. Those posted in threshold order, as most
// are, cost O(1), and the rest O(log n).
type triggerQueue struct {
	run   []*trigger // sorted
	first int        // run[:first] have been popped
	rest  triggerHeap
}

func (t *trigger) before(u *trigger) bool {
	return t.threshold < u.threshold || t.threshold == u.threshold && t.serial < u.serial
}

func (q *triggerQueue) empty() bool { return len(q.run)+len(q.rest) == 0 }

func (q *triggerQueue) push(t *trigger) {
	if len(q.run) == 0 || q.run[len(q.run)-1].before(t) {
		q.run = append(q.run, t)
	} else {
		heap.Push(&q.rest, t)
	}
}

// pop removes the first trigger if its threshold is at most count, or returns nil.
func (q *triggerQueue) pop(count uint64) *trigger {
	if len(q.rest) > 0 && (len(q.run) == 0 || q.rest[0].before(q.run[q.first])) {
		if q.rest[0].threshold > count {
			return nil
		}
		return heap.Pop(&q.rest).(*trigger)
	}
	if len(q.run) == 0 || q.run[q.first].threshold > count {
		return nil
	}
	t := q.run[q.first]
	if q.first++; 2*q.first >= len(q.run) {
		q.run, q.first = q.run[:copy(q.run, q.run[q.first:])], 0
	}
	return t
}

// triggerHeap implements heap.Interface.
type triggerHeap []*trigger

func (h triggerHeap) Len() int           { return len(h) }
func (h triggerHeap) Less(i, j int) bool { return h[i].before(h[j]) }
func (h triggerHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *triggerHeap) Push(t any)        { *h = append(*h, t.(*trigger)) }

func (h *triggerHeap) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	*h = (*h)[:last]
	return t
}
