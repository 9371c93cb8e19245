package link

import (
	"encoding/binary"
	"hash/crc32"

	"portals/nal"
)

const (
	// headSize is the length of a frame without its payload.
	headSize = 64

	// maxCopied is the longest payload that is copied at both ends.
	maxCopied = 64 << 10
	// maxLent is the longest payload of a data frame without a checksum. A short
	// message may have to wait for a few of them.
	maxLent = 512 << 10
)

var _ [0]struct{} = [headSize - 20 - nal.HeaderSize]struct{}{}

// The link's own flags.
const (
	flagBare   = 1 << iota // nothing for the session
	flagAsk                // acknowledge at once
	flagSummed             // sum is the payload's checksum
	flagBye                // the sender has closed
	flagVoid               // the data's source became inaccessible, so the payload means nothing
)

var (
	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

func checksum(b []byte) uint32 { return crc32.Update(0, castagnoli, b) }

// envelope is what the link adds to a nal.Header.
type envelope struct {
	seq    uint32 // where the frame starts in its stream, modulo 2^32
	ack    uint32 // how much of the other stream has been delivered, likewise
	length uint32 // of the payload
	sum    uint32
	flags  uint8
}

func (v *envelope) encode(b *[headSize]byte, h *nal.Header) {
	le.PutUint32(b[4:], v.seq)
	le.PutUint32(b[8:], v.ack)
	le.PutUint32(b[12:], v.length<<8|uint32(v.flags))
	le.PutUint32(b[16:], v.sum)
	h.Encode((*[nal.HeaderSize]byte)(b[20:]))
	le.PutUint32(b[0:], checksum(b[4:]))
}

// decode undoes encode, and reports false if b is damaged.
func (v *envelope) decode(b *[headSize]byte, h *nal.Header) bool {
	if le.Uint32(b[0:]) != checksum(b[4:]) {
		return false
	}
	v.seq, v.ack, v.sum = le.Uint32(b[4:]), le.Uint32(b[8:]), le.Uint32(b[16:])
	v.length, v.flags = le.Uint32(b[12:])>>8, b[12]
	h.Decode((*[nal.HeaderSize]byte)(b[20:]))
	return true
}

// inPlace reports whether the payload can go to its destination as it arrives.
func (v *envelope) inPlace(h *nal.Header) bool {
	return h.Kind.IsData() && v.flags&(flagSummed|flagBare) == 0
}
