package shm

import (
	"encoding/binary"
	"fmt"
	"sync/atomic"

	"portals/nal"
	"portals/nal/mem"
)

const (
	// receiveBatch is the most frames that one poll takes from one peer.
	receiveBatch = 64

	// The reader reports its position after this many frames or bytes, and when idle.
	// The bytes also end a batch.
	reportFrames = ringSlots / 4
	reportBytes  = maxHeld / 4 * blockSize
)

// Write implements nal.Channel.
func (c *conn) Write(h *nal.Header, payload mem.Region) nal.Outcome {
	if c.written-c.peerRead >= ringSlots {
		if c.peerRead = c.peer.read.Load(); c.written-c.peerRead >= ringSlots {
			return c.full()
		}
	}
	if !c.greeted {
		return c.full()
	}
	s, size := &c.mine.ring[c.written%ringSlots], uint32(payload.Len())
	if size > inlineSize {
		offset, ok := c.allocate(size)
		if !ok {
			return c.full()
		}
		if !c.fill(c.t.pool.memory[offset:], payload) {
			c.forgo()
			return nal.Faulted
		}
		binary.LittleEndian.PutUint32(s.inline[:], offset)
	} else if size > 0 && !payload.Load(s.inline[:]) {
		return nal.Faulted
	}
	h.Encode(&s.header)
	mem.Publish32(&s.stamp, lap(c.written)|size)
	c.written++
	if !c.dirty {
		c.dirty = true
		c.t.dirty = append(c.t.dirty, c)
	}
	return nal.Written
}

// Recall implements nal.Channel. Write copies every payload.
func (c *conn) Recall() {}

// full has the session resumed when there may be room.
func (c *conn) full() nal.Outcome {
	if !c.blocked {
		c.blocked = true
		c.t.activate(c)
	}
	return nal.Full
}

// next returns the stamp of the peer's next frame, and whether that has arrived.
func (c *conn) next() (uint32, bool) {
	stamp := atomic.LoadUint32(&c.peer.ring[c.read%ringSlots].stamp)
	return stamp, stamp&^sizeMask == lap(c.read)
}

// receive hands up to most of the peer's frames to the session.
func (c *conn) receive(most uint32) error {
	for c.batchEnd = c.read + most; c.read != c.batchEnd; {
		stamp, arrived := c.next()
		if !arrived {
			break
		}
		s, size := &c.peer.ring[c.read%ringSlots], stamp&sizeMask
		c.header.Decode(&s.header)
		var err error
		if size <= inlineSize {
			err = c.session.Receive(&c.header, s.inline[:size])
		} else {
			err = c.receivePooled(binary.LittleEndian.Uint32(s.inline[:]), size)
		}
		if c.read++; err != nil {
			return err
		}
	}
	if c.read-c.reported >= reportFrames || c.unreported >= reportBytes {
		c.report()
	}
	return nil
}

func (c *conn) receivePooled(offset, size uint32) error {
	if c.peerPool == nil {
		if err := c.seekGreeting(); err != nil {
			return err
		}
	}
	if uint64(offset)+uint64(size) > uint64(len(c.peerPool)) {
		return fmt.Errorf("%w: a payload lies outside its pool", nal.ErrProtocol)
	}
	if c.unreported += size; c.unreported >= reportBytes {
		c.batchEnd = c.read + 1
	}
	return c.session.Receive(&c.header, c.peerPool[offset:][:size])
}

// report gives the frames read so far back to the peer.
func (c *conn) report() {
	c.reported, c.unreported = c.read, 0
	c.mine.read.Store(c.read)
	c.ring(wakeForRoom)
}
