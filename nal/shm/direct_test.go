package shm

import (
	"bytes"
	"testing"

	"portals/nal"
)

func TestAGetCarriesItsSinkAndItsReplyNoData(t *testing.T) {
	j, a, b := pair(t)
	written := connTo(b, a).written
	op := a.Send(b.Host.Addr, j.NewOp(nal.KindGet, 4<<20, 0))
	a.Stopped = true
	j.RunUntil(func() bool { return op.Landed })
	if op.Completions > 0 || bytes.Count(op.Buffer, []byte{0}) > len(op.Buffer)/100 {
		t.Error("the target did not fill the sink by itself")
	}
	if frames := connTo(b, a).written - written; frames != 2 {
		t.Errorf("the target sent %d frames, rather than a grant and a response", frames)
	}
	a.Stopped = false
	j.Finish()
	j.Succeeded(op)
}
