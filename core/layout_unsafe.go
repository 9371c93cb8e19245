package core

import "unsafe"

const eventSize = int(unsafe.Sizeof(Event{}))

var _ [0]struct{} = [unsafe.Sizeof(Op{}) - unsafe.Sizeof(Append{})]struct{}{} // either fills a Command's body

func eventsIn(memory []byte) []Event {
	return unsafe.Slice((*Event)(unsafe.Pointer(&memory[0])), len(memory)/eventSize)
}

func (c *Command) append() *Append { return (*Append)(unsafe.Pointer(&c.Body)) }
