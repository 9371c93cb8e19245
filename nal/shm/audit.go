package shm

import (
	"fmt"
	"slices"
	"time"

	"portals/nal"
	"portals/nal/sys"
)

// A stray write to a segment need not make a bad frame: it can leave both ends waiting.
// So a process looks for values that no correct peer leaves, before it sleeps and
// every auditInterval while it polls, rather than on the data path.
const auditInterval = 10 * time.Millisecond

var errScribbled = fmt.Errorf("%w: the memory shared with it has been overwritten", nal.ErrProtocol)

// sound reports whether the words that c may be waiting on are possible.
func (c *conn) sound() bool {
	stamp, _ := c.next()
	laps, mine := (lap(c.read)-stamp&^sizeMask)>>sizeBits, c.end()
	return laps <= 1 && c.written-c.peer.read.Load() <= ringSlots &&
		!slices.ContainsFunc(c.copies, func(k *copying) bool { return k.claim.state().busy(mine) })
}

// audit ends the polled connections that are not sound.
func (t *Transport) audit(now sys.Time) {
	t.nextAudit = now + auditInterval
	for i := len(t.active) - 1; i >= 0; i-- { // one that fails leaves the list
		if c := t.active[i]; !c.sound() {
			c.fail(errScribbled)
		}
	}
}
