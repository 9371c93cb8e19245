package nal_test

import (
	"errors"
	"slices"
	"testing"

	"portals/nal"
	"portals/nal/mem"
	"portals/nal/naltest"
)

var limits = nal.Limits{Name: "mock", Eager: nal.Ordered, Fragment: nal.Ordered, Remote: true, Lossy: true}

// channel is a nal.Channel and a nal.Direct that does what a script says.
type channel struct {
	t       *testing.T
	script  *naltest.Script
	witness *naltest.Witness
	room    int             // frames
	lent    []mem.Region    // the payloads of data frames that have yet to arrive
	held    []*nal.Transfer // as a Direct
}

func (c *channel) Write(h *nal.Header, payload mem.Region) nal.Outcome {
	if c.room == 0 {
		return nal.Full
	}
	if c.witness.Reading(payload); h.Kind.IsData() {
		if payload.Len() == 0 {
			c.t.Fatal("a data frame is empty")
		}
		c.lent = append(c.lent, payload)
	}
	c.room--
	return nal.Written
}

func (c *channel) Recall() { c.lent = nil }

func (c *channel) Offer(x *nal.Transfer) []byte {
	description, _ := c.Accept(x, nil)
	return description
}

func (c *channel) Accept(x *nal.Transfer, _ []byte) ([]byte, bool) {
	if c.script.Int(4) < 3 {
		return nil, false
	}
	c.held = append(c.held, x)
	return []byte("description"), true
}

func (c *channel) Join(*nal.Transfer, []byte) bool { return !c.script.Rarely() }
func (c *channel) Revoke(*nal.Transfer) bool       { return !c.script.Rarely() }

func (c *channel) Release(x *nal.Transfer) {
	i := slices.Index(c.held, x)
	c.held = slices.Delete(c.held, i, i+1)
}

func (c *channel) fail(s *nal.Session, cause error) {
	c.Recall()
	s.Fail(cause)
}

// step takes one turn of the session's life.
func (c *channel) step(s *nal.Session) {
	script := c.script
	switch script.Int(10) {
	case 0, 1:
		flags := naltest.Pick(script, 0, nal.FlagRespond, nal.FlagMatching, nal.FlagUnreliable)
		c.witness.Send(s, nal.Kind(script.Int(2)), script.Number(), flags)
	case 2:
		c.room = script.Int(8)
		s.Resume()
	case 3:
		if len(c.held) == 0 || s.Failed() {
			break
		}
		if x := naltest.Pick(script, c.held...); !x.Initiator {
			naltest.Pick(script, x.Fallback, func() { x.Moved(nal.OK) })()
		}
	case 4:
		if script.Rarely() {
			s.Cancel(func(ni nal.Flags) bool { return ni == 0 })
		}
	default:
		c.lent = nil // a channel lets go of data that has been answered
		if err := s.Receive(script.Frame(2 * limits.Eager)); errors.Is(err, nal.ErrProtocol) {
			c.fail(s, err)
		} else if err != nil {
			c.t.Fatal(err)
		}
	}
	for _, r := range c.lent {
		c.witness.Reading(r)
	}
}

func runSession(t *testing.T, script naltest.Script, steps func(*channel, *nal.Session)) {
	c := &channel{t: t, script: &script, witness: naltest.NewWitness(t), room: 8}
	h := &nal.Host{Sink: c.witness, Lost: func(*nal.Session, []*nal.Msg) {}}
	s := nal.NewSession(h, 1, c, limits)
	steps(c, s)
	if c.fail(s, errors.New("closed")); len(h.Sessions) > 0 || len(c.held) > 0 || s.Expecting() || s.Blocked() {
		t.Errorf("the session is left with %+v, and %d direct transfers", s.Load(), len(c.held))
	}
	c.witness.Check()
}

// FuzzSession gives a session any frames, among its own requests, while room comes and goes.
func FuzzSession(f *testing.F) {
	for seed := range uint64(100) {
		f.Add(naltest.Noise(seed, 100))
	}
	f.Fuzz(func(t *testing.T, script []byte) {
		runSession(t, script[:min(len(script), 1000)], func(c *channel, s *nal.Session) {
			for c.script.More() {
				c.step(s)
			}
		})
	})
}

func TestSuccessAheadOfTheDataIsAViolation(t *testing.T) {
	for _, claimed := range []uint64{0, limits.Fragment} {
		runSession(t, nil, func(c *channel, s *nal.Session) {
			c.room = 2 // for the request and one fragment
			m := c.witness.Send(s, nal.KindPut, naltest.Exposure, 0)
			if err := s.Receive(&nal.Header{Kind: nal.KindGrant, Cookie: m.Cookie, Length: m.Length}, nil); err != nil {
				t.Fatal(err)
			}
			if err := s.Receive(&nal.Header{Kind: nal.KindResponse, Cookie: m.Cookie, Length: claimed}, nil); !errors.Is(err, nal.ErrProtocol) {
				t.Errorf("a claim to have %d bytes, with more granted, gives %v", claimed, err)
			}
		})
	}
}
