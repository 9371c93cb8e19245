package link

import (
	"errors"
	"fmt"

	"portals/nal"
	"portals/nal/mem"
)

// These cost a connection, after which the frame is sent again.
var (
	errDamaged    = errors.New("a frame was damaged or out of sequence")
	errReceiveCap = errors.New("too much memory is taken by frames that have partly arrived")
)

var errBye = errors.New("the peer has closed its interface")

// partialFrame is the frame that is arriving. It is dropped with its connection.
type partialFrame struct {
	envelope
	header  nal.Header
	open    bool // the head has been decoded
	got     int  // bytes of the head, or once open, of the payload
	faulted bool // the destination is inaccessible, or the source was
	head    [headSize]byte
	payload *block // for one that is not read in place, and came in pieces
}

func (l *Link) dropPartial() {
	f := &l.partial
	f.open, f.got, f.faulted = false, 0, false
	if f.payload != nil {
		l.e.holding -= cap(f.payload.bytes)
		l.e.blocks.put(f.payload)
		f.payload = nil
	}
}

// receive takes the next bytes of the peer's stream.
func (c *Conn) receive(b []byte) {
	l := c.link
	f := &l.partial
	for len(b) > 0 && c.state == attached {
		if !f.open {
			var head []byte
			if f.got == 0 && len(b) >= headSize {
				head, b = b, b[headSize:]
			} else {
				n := copy(f.head[f.got:], b)
				if f.got += n; f.got < headSize {
					break
				}
				head, b = f.head[:], b[n:]
			}
			if !c.openFrame((*[headSize]byte)(head)) {
				return
			}
		}
		n := min(len(b), int(f.length)-f.got)
		switch {
		case f.inPlace(&f.header):
			if dst := c.Landing(); dst.Len() > 0 && !dst.Slice(0, uint64(n)).Store(b) {
				f.faulted = true
			}
			c.landed(n)
		case n == int(f.length):
			c.deliver(b[:n])
		default:
			c.collect(b[:n])
		}
		b = b[n:]
	}
}

// openFrame checks a frame's head, and acts on its acknowledgement.
func (c *Conn) openFrame(head *[headSize]byte) bool {
	l := c.link
	f := &l.partial
	if !f.decode(head, &f.header) || f.seq != uint32(l.received) {
		c.damaged()
		return false
	}
	// A frame that is being sent again carries an old acknowledgement.
	acked := l.log.start + uint64(max(int32(f.ack-uint32(l.log.start)), 0))
	if f.length > maxLent || f.length > maxCopied && !f.inPlace(&f.header) || acked > c.sent {
		l.fail(fmt.Errorf("%w: a frame is too long, or acknowledges what was never sent", nal.ErrProtocol))
		return false
	}
	if acked > l.log.start {
		l.log.trim(acked)
	}
	if l.log.belies(&f.header) { // the session would hand back a buffer that may yet be sent
		l.fail(fmt.Errorf("%w: a frame answers data that it does not acknowledge", nal.ErrProtocol))
		return false
	}
	if f.open, f.got = true, 0; f.flags&flagVoid != 0 {
		f.faulted = c.Landing().Len() > 0
	}
	return c.state == attached
}

func (c *Conn) damaged() {
	c.e.host.Stats[nal.DropDamaged]++
	c.link.heard = c.link.heard && !c.link.barren
	c.Break(errDamaged)
}

// collect keeps a piece of a payload that must be delivered whole.
func (c *Conn) collect(b []byte) {
	f := &c.link.partial
	if f.payload == nil {
		_, size := c.e.blocks.list(int(f.length))
		if !c.e.hold(size, 0) {
			c.Break(errReceiveCap)
			return
		}
		f.payload = c.e.blocks.get(size)
	}
	f.payload.bytes = append(f.payload.bytes, b...)
	if f.got += len(b); f.got == int(f.length) {
		c.deliver(f.payload.bytes)
	}
}

// accept counts the frame as received. That precedes its delivery, so that any
// answer acknowledges it: the answer tells the peer that its buffer is free.
func (l *Link) accept() {
	f := &l.partial
	l.received += headSize + uint64(f.length)
	l.barren = false
	if f.flags&flagBare == 0 {
		l.taken = l.received
	}
	if f.flags&(flagBare|flagAsk) != flagBare {
		l.ackOwed = true
		l.ackAsked = l.ackAsked || f.flags&flagAsk != 0
	}
}

func (c *Conn) deliver(payload []byte) {
	l := c.link
	f := &l.partial
	if f.flags&flagSummed != 0 && checksum(payload) != f.sum {
		c.damaged()
		return
	}
	if f.flags&flagBare != 0 {
		c.extend(&f.header)
	} else if c.refusesLate(&f.header) {
		return
	}
	l.accept()
	var err error
	if f.flags&flagBare == 0 {
		err = l.session.Receive(&f.header, payload)
	} else if f.flags&flagBye != 0 {
		err = errBye
	}
	l.dropPartial()
	if err != nil {
		l.fail(err)
	}
}

// Landing returns where the next bytes of the stream belong, if they can be read
// straight into the user's memory. The carrier may put some there and call Landed,
// before it lets go of the engine's lock.
func (c *Conn) Landing() mem.Region {
	if c.state != attached {
		return mem.Region{}
	}
	f := &c.link.partial
	if !f.open || f.faulted || !f.inPlace(&f.header) {
		return mem.Region{}
	}
	dst, wanted, err := c.link.session.Destination(&f.header, uint64(f.length))
	if err != nil {
		c.link.fail(err)
	}
	if !wanted {
		return mem.Region{}
	}
	return dst.Slice(uint64(f.got), dst.Len()-uint64(f.got))
}

// Landed says that n bytes have been put at the start of Landing, and that rest
// followed them.
func (c *Conn) Landed(n int, rest []byte) {
	c.link.heard = true
	c.landed(n)
	c.receive(rest)
	c.settle()
}

// LandingFault says that Landing cannot be written. The bytes go to Receive instead.
func (c *Conn) LandingFault() { c.link.partial.faulted = true }

// ExpectsBulk reports whether data frames may be on their way, so that reading far
// ahead would cost a copy.
func (c *Conn) ExpectsBulk() bool { return c.state == attached && c.link.session.AwaitsData() }

func (c *Conn) landed(n int) {
	if c.state != attached {
		return
	}
	l := c.link
	f := &l.partial
	if f.got += n; f.got == int(f.length) && !c.refusesLate(&f.header) {
		stored := !f.faulted
		l.accept()
		l.dropPartial()
		l.session.Landed(&f.header, uint64(f.length), stored)
	}
}

// settle follows each batch of received bytes.
func (c *Conn) settle() {
	if c.state != attached {
		return
	}
	l := c.link
	c.renew()
	l.proceed()
	l.answering = l.written
	// Behind a slow link one frame can take longer than the peer would wait in silence.
	l.ackOwed = l.ackOwed || l.partial.open
	if l.ackOwed && l.ack == off {
		l.start(&l.ack)
	}
	l.listen()
}
