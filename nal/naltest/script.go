package naltest

import (
	"encoding/binary"
	"math"
	"math/rand/v2"

	"portals/nal"
)

// Script turns a fuzzer's bytes into choices. Once they run out, every choice is zero.
type Script []byte

// Noise returns n bytes that depend only on seed.
func Noise(seed uint64, n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte(binary.LittleEndian.AppendUint64(make([]byte, 24), seed))).Read(b)
	return b
}

// More reports whether any choices are left.
func (s *Script) More() bool { return len(*s) > 0 }

// Bytes returns the next n bytes.
func (s *Script) Bytes(n int) []byte {
	b := make([]byte, n)
	*s = (*s)[copy(b, *s):]
	return b
}

// Int returns a number below n, which is at most 256.
func (s *Script) Int(n int) int { return int(s.Bytes(1)[0]) % n }

// Rarely returns true for one byte in sixteen.
func (s *Script) Rarely() bool { return s.Int(16) == 15 }

// Pick returns one of choices.
func Pick[T any](s *Script, choices ...T) T { return choices[s.Int(len(choices))] }

// Number returns any number, though most often a small one or one at some edge.
func (s *Script) Number() uint64 {
	switch n := s.Int(256); {
	case n < 96:
		return uint64(n % 4)
	case n < 176:
		return Pick[uint64](s, 8, 16, 17, 32, 64, 100, 1024, nal.Ordered, 32<<10, 32<<10+1, Exposure)
	case n < 208:
		return uint64(binary.LittleEndian.Uint16(s.Bytes(2)))
	case n < 232:
		return 1<<s.Int(64) - uint64(s.Int(2))
	case n < 248:
		return math.MaxUint64 - uint64(s.Int(64))
	}
	return binary.LittleEndian.Uint64(s.Bytes(8))
}

// run returns a run of puts, of at most so many bytes, whose lengths may be untrue.
func (s *Script) run(most uint64) (h *nal.Header, records []byte) {
	for range s.Int(6) {
		length := s.Number()
		for _, word := range []uint64{s.Number(), 0, s.Number(), length} {
			records = binary.LittleEndian.AppendUint64(records, word)
		}
		records = append(records, make([]byte, (min(length, nal.LongestInRun+1)+7)&^7)...)
	}
	if s.Rarely() {
		most = min(most, s.Number())
	}
	records = records[:min(uint64(len(records)), most)]
	return &nal.Header{Op: 1, Portal: uint16(s.Number()), Length: uint64(len(records))}, records
}

// Frame returns any frame with a payload of up to most bytes, which are zeros except in a
// run. Its fields agree with each other often enough to get past the first checks.
func (s *Script) Frame(most uint64) (h *nal.Header, payload []byte) {
	kind := nal.Kind(s.Int(int(nal.KindRelay) + 4))
	if kind > nal.KindRelay+1 {
		return s.run(most)
	}
	h = &nal.Header{Kind: kind, Cookie: uint16(s.Number()), Length: s.Number()}
	h.Flags = Pick(s, 0, nal.FlagRespond, nal.FlagRespond|nal.FlagLong, nal.FlagDirect, nal.FlagRespond|nal.FlagLong|nal.FlagDirect)
	if s.Rarely() {
		h.Flags = nal.Flags(s.Int(256))
	}
	if s.Int(2) == 1 {
		h.Offset, h.Portal, h.Op, h.Datatype = s.Number(), uint16(s.Number()), uint8(s.Number()), uint8(s.Int(20))
	}
	size := Pick(s, h.Length, 0, h.Length, 0, 2*h.Length, 16)
	if s.Rarely() {
		size = s.Number()
	}
	return h, make([]byte, min(size, most))
}
