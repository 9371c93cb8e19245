package link

import (
	"crypto/aes"
	"crypto/cipher"
)

// The kinds of datagram, which is the first byte. The flow's id is at idAt in each.
const (
	kindSetup  = 0xa1 + iota // a set-up message follows the id
	kindReset                // there is no such flow; a checksum follows the id
	kindStream               // sealed: bytes of the stream, or none
	kindLoose                // sealed: a nal.Header and a payload, never sent again
)

const (
	idAt      = 4
	plainSize = 12 // the kind and the id
	resetSize = plainSize + sumSize
	sealSize  = 52 // the head of a sealed datagram
	tagSize   = 16
	overhead  = sealSize + tagSize

	// MaxDatagram is the most that IPv4 carries in a UDP datagram.
	MaxDatagram = 65507
	// reportSpan is how many datagrams a report covers. One that more than this
	// have overtaken is taken for a replay.
	reportSpan = 64
)

// report is what a receiver has got. Every sealed datagram carries one.
type report struct {
	delivered uint64 // the stream has arrived up to here
	largest   uint64 // the highest datagram number; they start at one
	mask      uint64 // bit i is set if number largest-i has arrived
}

func (r *report) has(number uint64) bool {
	return number <= r.largest && r.largest-number < reportSpan && r.mask>>(r.largest-number)&1 != 0
}

// isNew reports whether number is certain not to have arrived before.
func (r *report) isNew(number uint64) bool {
	return number > r.largest || r.largest-number < reportSpan && !r.has(number)
}

func (r *report) add(number uint64) {
	if number > r.largest {
		r.mask <<= number - r.largest
		r.largest = number
	}
	r.mask |= 1 << (r.largest - number)
}

// seal is the head of a sealed datagram.
type seal struct {
	kind   uint8
	ask    bool   // report at once
	delay  uint16 // microseconds since number largest arrived
	id     uint64
	number uint64
	offset uint64 // of the payload in the stream
	report
}

func (s *seal) encode(b []byte) {
	b[0], b[1] = s.kind, 0
	if s.ask {
		b[1] = 1
	}
	le.PutUint16(b[2:], s.delay)
	le.PutUint64(b[idAt:], s.id)
	le.PutUint64(b[12:], s.number)
	le.PutUint64(b[20:], s.offset)
	le.PutUint64(b[28:], s.delivered)
	le.PutUint64(b[36:], s.largest)
	le.PutUint64(b[44:], s.mask)
}

func (s *seal) decode(b []byte) {
	s.kind, s.ask, s.delay = b[0], b[1] != 0, le.Uint16(b[2:])
	s.id, s.number, s.offset = le.Uint64(b[idAt:]), le.Uint64(b[12:]), le.Uint64(b[20:])
	s.delivered, s.largest, s.mask = le.Uint64(b[28:]), le.Uint64(b[36:]), le.Uint64(b[44:])
}

// sealer authenticates the datagrams of one flow in one direction, with AES-GMAC.
type sealer struct{ gcm cipher.AEAD }

func newSealer(secret [32]byte) (sealer, error) {
	block, err := aes.NewCipher(secret[:16])
	if err != nil {
		return sealer{}, err
	}
	gcm, err := cipher.NewGCM(block)
	return sealer{gcm}, err
}

// nonce is the part of the head that ends with the datagram's number.
func nonce(datagram []byte) []byte { return datagram[8:20] }

// sign fills in the tag at the end of datagram.
func (s sealer) sign(datagram []byte) {
	end := len(datagram) - tagSize
	s.gcm.Seal(datagram[end:end], nonce(datagram), nil, datagram[:end])
}

func (s sealer) verify(datagram []byte) bool {
	if s.gcm == nil {
		return false
	}
	end := len(datagram) - tagSize
	_, err := s.gcm.Open(nil, nonce(datagram), datagram[end:], datagram[:end])
	return err == nil
}

// plain starts a datagram that is not sealed.
func plain(kind uint8, id uint64) []byte { return le.AppendUint64([]byte{kind, 0, 0, 0}, id) }

func resetDatagram(id uint64) []byte {
	b := plain(kindReset, id)
	return le.AppendUint32(b, checksum(b))
}

// isReset reports whether a datagram says that its flow is over.
func isReset(b []byte) bool { return len(b) == resetSize && b[0] == kindReset && intact(b) }
