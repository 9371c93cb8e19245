package shm

import (
	"sync/atomic"
	"unsafe"

	"portals/nal"
)

const (
	cacheLine = 64
	// apart keeps two words out of the pair of lines that CPUs fetch together.
	apart = 2 * cacheLine

	ringSlots  = 256 // a power of two, below 1<<16
	inlineSize = 16  // payload that fits in a slot

	sizeBits = 17 // enough for blockSize
	sizeMask = 1<<sizeBits - 1
)

// slot holds one frame. Only the sender writes it, stamp last.
type slot struct {
	header [nal.HeaderSize]byte
	stamp  uint32           // the ring's lap, above sizeBits of the payload's length
	inline [inlineSize]byte // the payload, or the offset of a longer one in the sender's pool
}

// lap returns the high part of the stamp of frame number n.
func lap(n uint32) uint32 { return (n/ringSlots + 1) << sizeBits }

// Reasons to ring a side's doorbell, in side.wake.
const (
	wakeForFrames = 1 << iota
	wakeForRoom   // frames have been read, or a claimed chunk has been copied
)

// side is one process's half of a connection.
type side struct {
	// wake is set by this side before it stops polling, and cleared by the peer as it rings.
	wake atomic.Uint32
	_    [apart - 4]byte
	// read is how many of the peer's frames this side has finished with.
	read atomic.Uint32
	_    [apart - 4]byte
	// ring holds this side's frames.
	ring [ringSlots]slot
	// claims are for the long messages that this side initiates. Both write them.
	claims [nal.MaxLong]struct {
		claim
		_ [cacheLine - 8]byte
	}
}

// segment is the memory that two processes share. The one that connects is side 0.
type segment [2]side

const segmentSize = int(unsafe.Sizeof(segment{}))

var _ [0]struct{} = [unsafe.Sizeof(slot{}) - cacheLine]struct{}{} // a slot is exactly one line

func segmentAt(mapping []byte) *segment { return (*segment)(unsafe.Pointer(&mapping[:segmentSize][0])) }

func presenceIn(pool []byte) *uint32 { return (*uint32)(unsafe.Pointer(&pool[presenceAt])) }
