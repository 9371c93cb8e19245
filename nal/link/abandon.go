package link

import "portals/nal"

// Abandon fails the link to a peer, if there is one, without waiting for PTL_TIMEOUT.
func (e *Endpoint) Abandon(peer nal.Addr, cause error) {
	if l := e.links[peer]; l != nil {
		l.fail(cause)
	}
}
