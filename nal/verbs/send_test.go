package verbs

import (
	"testing"

	"portals/nal/verbs/ibv"
)

func TestTheLastDescriptorsAreForRepliesAndIdlePeers(t *testing.T) {
	const total = 16
	for _, c := range []struct {
		spare             int
		busy, reply, room bool
	}{
		{total/4 + 1, true, false, true},
		{total / 4, true, false, false},
		{1, true, true, true},
		{1, false, false, true},
		{0, false, true, false},
	} {
		s := sendQueue{q: &queues{path: new(ibv.Path), total: total, spare: c.spare}}
		if c.busy {
			s.posted, s.signalled = 1, 1
		}
		if s.hasRoom(c.reply) != c.room {
			t.Errorf("wrong for %+v", c)
		}
	}
}
