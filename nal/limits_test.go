package nal_test

import (
	"errors"
	"math"
	"testing"

	"portals/nal"
)

// The limits in docs/architecture.md on what is outstanding with one target.
func TestARequestPastALimitWaitsForAResponse(t *testing.T) {
	for name, limit := range map[string]struct {
		kind         nal.Kind
		length, most uint64
	}{
		"requests":      {nal.KindPut, 0, 4096},
		"long messages": {nal.KindPut, limits.Eager + 1, 128},
		"fetched bytes": {nal.KindGet, limits.Eager, 1 << 20 / limits.Eager},
	} {
		runSession(t, nil, func(c *channel, s *nal.Session) {
			c.room = math.MaxInt
			for range limit.most + 1 {
				c.witness.Send(s, limit.kind, limit.length, nal.FlagRespond)
			}
			if sent := math.MaxInt - c.room; sent != int(limit.most) || !s.Blocked() {
				t.Errorf("%s: %d were sent", name, sent)
			}
			if err := s.Receive(&nal.Header{Kind: nal.KindResponse}, nil); err != nil || s.Blocked() {
				t.Errorf("%s: a response made no room: %v", name, err)
			}
		})
	}
}

// A peer that ignores those limits, and does not read, would otherwise take all memory.
func TestAPeerThatAsksWithoutEndLosesItsLink(t *testing.T) {
	for _, h := range []nal.Header{
		{Kind: nal.KindGet, Flags: nal.FlagRespond},
		{Kind: nal.KindGet, Flags: nal.FlagRespond | nal.FlagLong},
		{Kind: nal.KindProbe},
		{Kind: nal.KindRelay, Op: 1},
	} {
		runSession(t, nil, func(c *channel, s *nal.Session) {
			var err error
			for c.room = 0; err == nil && s.Load().QueuedBytes < 8<<20; {
				err = s.Receive(&h, nil)
			}
			if !errors.Is(err, nal.ErrProtocol) {
				t.Errorf("%+v, again and again, leaves %+v: %v", h, s.Load(), err)
			}
		})
	}
}
