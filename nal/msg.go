package nal

import "portals/nal/mem"

// Msg is a request on its way. From Session.Send until Sink.Complete it belongs
// to the session, as do Source (until Sink.Sent) and Sink.
type Msg struct {
	Header
	Source mem.Region // the payload
	Sink   mem.Region // where fetched data goes
	Owner  any        // for the Sink's own use

	next *Msg
}

// msgWeight is roughly the memory that a queued Msg and its owner take.
const msgWeight = 256

// weight bounds the memory that queueing m may cost: a short source may be a copy.
func (m *Msg) weight() uint64 {
	if m.Length > Ordered {
		return msgWeight
	}
	return msgWeight + m.Length
}

// msgQueue is a FIFO of messages.
type msgQueue struct {
	head, tail *Msg
	weight     uint64
}

func (q *msgQueue) push(m *Msg) {
	m.next = nil
	if q.head == nil {
		q.head = m
	} else {
		q.tail.next = m
	}
	q.tail = m
	q.weight += m.weight()
}

func (q *msgQueue) pop() *Msg {
	m := q.head
	q.head = m.next
	q.weight -= m.weight()
	return m
}

// extract removes the chosen messages, and returns them in order.
func (q *msgQueue) extract(chosen func(*Msg) bool) (removed []*Msg) {
	var kept msgQueue
	for q.head != nil {
		if m := q.pop(); chosen(m) {
			removed = append(removed, m)
		} else {
			kept.push(m)
		}
	}
	*q = kept
	return removed
}
