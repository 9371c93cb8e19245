package core

import (
	"runtime"
	"runtime/metrics"

	"portals/nal/sys"
)

// The Go runtime ends the process if the system refuses it memory. So before the engine
// takes on objects that it must keep, it asks whether the system has room for them.
const (
	// objectSize stands for any one entry, descriptor, counter, trigger or header.
	objectSize = 512
	// segmentSize is what an iovec adds.
	segmentSize = 24
	// grant is how much is taken between two questions, which cost a few microseconds each.
	grant = 4 << 20
	// headroom is kept for one of the runtime's arenas, its threads' stacks and messages
	// in flight. Half the heap is kept besides, for tables that double.
	headroom = 128 << 20
	// A heap below smallHeap is never refused, and an event queue leaves it smallHeadroom.
	smallHeap, smallHeadroom = 8 << 20, 48 << 20

	// fewObjects fit in the headroom, so that a process which has freed the rest can go on.
	fewObjects = 1024

	heapClass = "/memory/classes/heap/"
)

var errMemory = Errorf(NoSpace, "the system would refuse the engine more memory: free some objects, or raise ulimit -d or ulimit -v")

// allowance is the memory that the engine may take before it asks again.
type allowance struct {
	left      int64
	granted   bool  // since the last collection that a refusal brought on
	survivors int32 // the objects in use at that collection
	heap      [3]metrics.Sample
}

// afford returns an error if there may be no memory for size more bytes.
func (e *Engine) afford(size int64) error {
	if e.allowance.left -= size; e.allowance.left >= 0 {
		return nil
	}
	return e.renewAllowance(size)
}

func (e *Engine) renewAllowance(size int64) error {
	a := &e.allowance
	room, objects := a.hasRoom(size), e.objects()
	if !room && (a.granted || objects < a.survivors-a.survivors/8) { // there may be garbage
		e.entryPool.Drop()
		e.deliveryPool.Drop()
		e.opPool.Drop()
		e.triggerPool.Drop()
		runtime.GC()
		a.granted, a.survivors, room = false, objects, a.hasRoom(size)
	}
	if room {
		a.left, a.granted = grant, true
		return nil
	}
	if a.left = 0; objects < fewObjects && size <= objectSize {
		return nil
	}
	return errMemory
}

func (e *Engine) objects() (count int32) {
	for _, n := range e.nis {
		if n != nil {
			count += n.entries + n.headers + n.mds + n.counters + n.triggers
		}
	}
	return count
}

// hasRoom reports whether the heap can grow by size bytes, and keep its headroom.
func (a *allowance) hasRoom(size int64) bool {
	heap := a.heap[:]
	heap[0].Name, heap[1].Name, heap[2].Name = heapClass+"objects:bytes", heapClass+"free:bytes", heapClass+"released:bytes"
	metrics.Read(heap)
	used, idle := int64(heap[0].Value.Uint64()), int64(heap[1].Value.Uint64()+heap[2].Value.Uint64())
	if used+size < smallHeap {
		return true
	}
	if size > grant { // what is idle may be in pieces
		idle = 0
	}
	wanted := size + headroom + used/2 - idle
	return wanted <= 0 || sys.CanMap(int(wanted))
}
