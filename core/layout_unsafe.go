package core

import "unsafe"

const eventSize = int(unsafe.Sizeof(Event{}))

var _ [0]struct{} = [unsafe.Sizeof(Op{}) - unsafe.Sizeof(Append{})]struct{}{} // either fills a command

func eventsIn(memory []byte) []Event {
	return unsafe.Slice((*Event)(unsafe.Pointer(&memory[0])), len(memory)/eventSize)
}

func (o *Op) asAppend() *Append { return (*Append)(unsafe.Pointer(o)) }

func (o *Op) alone() []Op { return unsafe.Slice(o, 1) }
