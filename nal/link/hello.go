package link

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"

	"portals/nal"
)

// Set-up is two messages each way: a greeting, then a hello. Each is a struct
// below, packed and little-endian, followed by its checksum, so that damage is not
// taken for a refusal.
const (
	nonceSize    = 16
	greetingSize = 32
	helloSize    = 118
	sumSize      = 4
)

var magic = [8]byte{'P', 'o', 'r', 't', 'a', 'l', 's', '4'}

type role uint16

const (
	roleDialer role = iota
	roleAcceptor
	roleExhausted // an acceptor that has run out of descriptors
	roleKeyless   // one that cannot read its key
)

// greeting has the same layout in every version.
type greeting struct {
	Magic   [8]byte
	Version uint16
	Role    role
	Nonce   [nonceSize]byte
}

// verdict is the acceptor's answer to a hello.
type verdict uint8

const (
	welcome      verdict = iota
	yield                // another connection is newer, or has a higher ballot
	stale                // the link that the dialer would resume is gone
	wrongKey             // the only verdict that comes without a proof
	wrongAddress         // the acceptor is not who the dialer wanted
)

type hello struct {
	Echo      uint64 // the start of the receiver's nonce
	From, To  nal.Addr
	Stamp     uint64 // names this incarnation of the sender's end of the link
	PeerStamp uint64 // the other end's, or zero if the link has never been up
	Ballot    uint64
	Received  uint64 // where the other end's stream is to resume
	Absence   int64  // nanoseconds for which the sender has had no link up with the receiver
	Timeout   int64  // the sender's PTL_TIMEOUT, in nanoseconds
	UID       uint32
	Credit    uint32
	Summed    bool
	Verdict   verdict
	Proof     [sha256.Size]byte
}

func pack(message any) []byte {
	b, err := binary.Append(nil, le, message)
	if err != nil {
		panic(err) // only for a type without a fixed size
	}
	return le.AppendUint32(b, checksum(b))
}

// unpack undoes pack, and reports false if b is damaged.
func unpack(b []byte, message any) bool {
	_, err := binary.Decode(b, le, message)
	return err == nil && intact(b)
}

// intact reports whether b ends with the checksum of the rest.
func intact(b []byte) bool {
	body := len(b) - sumSize
	return le.Uint32(b[body:]) == checksum(b[:body])
}

// Exhausted returns what to send, before closing it, on an accepted connection for
// which there are no descriptors. It tells the dialer so.
func Exhausted() []byte {
	return pack(&greeting{Magic: magic, Version: nal.WireVersion, Role: roleExhausted})
}

// The purposes for which a secret is derived from the key.
const (
	forProof    = 'p'
	forDatagram = 'd'
	forFlowID   = 'i'
)

// derive returns a secret that only a holder of the key can know, and that is
// particular to this connection, one of its ends, a purpose and some data.
func (c *Conn) derive(purpose byte, ofDialer bool, data []byte) (secret [sha256.Size]byte) {
	end := roleAcceptor
	if ofDialer {
		end = roleDialer
	}
	mac := hmac.New(sha256.New, c.key)
	for _, part := range [][]byte{magic[:], {nal.WireVersion, purpose, byte(end)}, c.nonces[0][:], c.nonces[1][:], data} {
		mac.Write(part)
	}
	mac.Sum(secret[:0])
	return secret
}

// echo returns what Echo should be in a hello from one end.
func (c *Conn) echo(ofDialer bool) uint64 {
	if ofDialer {
		return le.Uint64(c.nonces[roleAcceptor][:])
	}
	return le.Uint64(c.nonces[roleDialer][:])
}

// proof returns what h.Proof should be.
func (c *Conn) proof(h *hello, ofDialer bool) [sha256.Size]byte {
	return c.derive(forProof, ofDialer, pack(h)[:helloSize-sumSize-sha256.Size])
}

// proves reports whether the peer's h was made with the key, for this connection.
func (c *Conn) proves(h *hello) bool {
	want := c.proof(h, !c.dialer)
	return hmac.Equal(want[:], h.Proof[:])
}
