package link

import (
	"testing"
	"time"

	"portals/nal"
)

func TestOnlyPromisedFramesHoldUpAnExit(t *testing.T) {
	for name, c := range map[string]struct {
		kind   nal.Kind
		length int
		holds  bool
	}{
		"short put": {nal.KindPut, 8, true},
		"long put":  {nal.KindPut, 1 << 20, false},
		"short get": {nal.KindGet, 8, false},
		"long get":  {nal.KindGet, 1 << 20, false},
	} {
		t.Run(name, func(t *testing.T) {
			eachCarrier(t, func(t *testing.T, w *world) {
				a, b := w.pair()
				w.severed = true
				a.send(b, w.NewOp(c.kind, c.length, nal.FlagRespond))
				for s := range a.Host.Sessions {
					s.Cancel(func(nal.Flags) bool { return true })
				}
				if w.pass(time.Second); a.e.Unsent() != c.holds {
					t.Errorf("Unsent is %v", !c.holds)
				}
			})
		})
	}
}

func TestAnUnacknowledgedReplyHoldsUpAnExit(t *testing.T) {
	eachCarrier(t, func(t *testing.T, w *world) {
		a, b := w.pair()
		op := a.send(b, w.NewOp(nal.KindGet, 8, nal.FlagRespond))
		w.runUntil(time.Second, func() bool { return op.Landed })
		w.severed = true
		if w.pass(time.Second); !b.e.Unsent() {
			t.Error("the target would leave with its reply")
		}
	})
}
