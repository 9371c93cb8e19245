package shm

import (
	"time"

	"portals/nal/mem"
	"portals/nal/sys"
)

// A block of the pool was last read by the peer. If that runs on a core that shares no cache with
// ours, an ordinary copy must fetch each line back before it overwrites it, and stores that
// bypass the caches are up to twice as fast. Otherwise they are half as fast. Threads and
// virtual CPUs move, so for each block or spell a connection times a load of a line that the peer has written.

const (
	// On Zen 3 such a load takes up to 60 ns within a core complex, and 110 or more between
	// two. One below ownLoad found the line in our own cache, and says nothing.
	ownLoad = 20 * time.Nanosecond
	farLoad = 80 * time.Nanosecond
	// Each load is a vote, and one more than this many in a row settles it.
	farVotes = 4
)

// distance is a count of votes, from zero to twice farVotes.
type distance uint8

func (d distance) far() bool { return d > farVotes }

func (d *distance) vote(load time.Duration) {
	switch {
	case load >= farLoad:
		*d = min(*d+1, 2*farVotes)
	case load >= ownLoad:
		*d -= min(*d, 1)
	}
}

// suggests returns the better way for long messages, on the cores whose distance is gauged. There
// a short trial misleads, since each way leaves the data in the wrong cache for the other.
// By `portals-perf pingpong:256K,1M stream:1M`, with each way forced.
func (d distance) suggests(cold bool) way {
	switch {
	case !mem.FetchesToWrite:
		return untold
	case d.far() && !cold:
		return direct
	}
	return piped
}

// gauge updates c.peerRead, and learns from how long that takes, less the time to read the clock.
// It leaves a blocked connection alone, which resumes when it sees peerRead out of date.
func (c *conn) gauge() {
	if !mem.FetchesToWrite || c.blocked {
		return
	}
	start, before := sys.Now(), sys.Now()
	read := c.peer.read.Load()
	if after := sys.Now(); read != c.peerRead {
		c.peerRead = read
		c.distance.vote(after - before - (before - start))
	}
}

// fill copies payload into the pool, and reports false if it is inaccessible.
func (c *conn) fill(room []byte, payload mem.Region) bool {
	if c.distance.far() {
		return payload.LoadPastCaches(room)
	}
	return payload.Load(room)
}
