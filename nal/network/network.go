// Package network opens the transports of one interface under one address, and
// gives each peer the best that reaches it.
package network

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"syscall"

	"portals/nal"
	"portals/nal/route"
	"portals/nal/self"
	"portals/nal/shm"
	"portals/nal/sys"
	"portals/nal/tcp"
	"portals/nal/udp"
	"portals/nal/verbs"
)

var openers = map[string]nal.Opener{
	"self":  self.Open,
	"shm":   shm.Open,
	"tcp":   tcp.Open,
	"udp":   udp.Open,
	"verbs": verbs.Open,
}

// AnyPID asks Open to choose the pid.
const AnyPID = 0xffff

// ErrNoPorts says that every pid in PTL_PORT_RANGE is taken.
var ErrNoPorts = errors.New("no port is free")

// Network is a process's presence on one interface. Like the transports, it is
// used with the engine's lock held.
type Network struct {
	// Failed, if set, is told why a peer's operations fail, in place of the log.
	Failed func(peer nal.Addr, cause error)

	host       *nal.Host
	names      []string
	transports []nal.Transport // best first, as names
	relay      *route.Relay    // one of them, if there are routes
	routes     map[nal.Addr]*nal.Session
	last       *nal.Session // the latest answer from routes
	warnings   sys.Throttle
}

// Open reserves pid on iface for every enabled transport. It fills in the rest of
// h, of which the caller has set UID, Settings, Log, Poller and Sink.
func Open(h *nal.Host, iface Iface, pid uint32) (*Network, error) {
	n := &Network{host: h, routes: make(map[nal.Addr]*nal.Session)}
	h.Iface, h.Lost = iface.Name, n.lost
	if pid != AnyPID {
		return n, n.open(nal.MakeAddr(iface.NID, pid))
	}
	// A random start keeps a new process from inheriting a dead one's address.
	first, count := uint32(h.Settings.FirstPort), uint32(h.Settings.LastPort-h.Settings.FirstPort)+1
	start := randomUint32() % count
	for i := range count {
		addr := nal.MakeAddr(iface.NID, first+(start+i)%count)
		if _, ok := addr.Port(); !ok {
			continue
		}
		if err := n.open(addr); !errors.Is(err, syscall.EADDRINUSE) {
			return n, err
		}
	}
	return nil, fmt.Errorf("%w in PTL_PORT_RANGE=%d-%d", ErrNoPorts, h.Settings.FirstPort, h.Settings.LastPort)
}

// randomUint32 asks the kernel. The runtime seeds math/rand from what exec left on
// the stack, so processes forked from one parent would all draw the same numbers.
func randomUint32() uint32 {
	var b [4]byte
	_, _ = rand.Read(b[:]) // it never fails
	return binary.LittleEndian.Uint32(b[:])
}

func (n *Network) open(addr nal.Addr) error {
	n.host.Addr = addr
	for _, name := range append([]string{"self"}, n.host.Settings.NALs...) {
		t, err := openers[name](n.host)
		if errors.Is(err, nal.ErrUnavailable) && !n.host.Settings.NALsNamed {
			n.host.Log.Info("leaving out a NAL", "nal", name, "reason", err)
			continue
		}
		if err != nil {
			n.Close()
			return fmt.Errorf("opening %s at %v: %w", name, addr, err)
		}
		n.names, n.transports = append(n.names, name), append(n.transports, t)
	}
	return n.openRoutes()
}

// Close frees the transports. The caller has cancelled every session.
func (n *Network) Close() {
	if n.relay != nil {
		n.relay.Close() // ahead of its carriers
	}
	for _, t := range slices.Backward(n.transports) {
		t.Close()
	}
	n.names, n.transports, n.last = nil, nil, nil
	clear(n.routes)
}

// Transports returns the open transports, for the progress loop to drive.
func (n *Network) Transports() []nal.Transport { return n.transports }

// Names returns the names of the open transports, best first.
func (n *Network) Names() []string { return n.names }

// Named returns the transport of that name, or all of them if there is none.
func (n *Network) Named(name string) []nal.Transport {
	if i := slices.Index(n.names, name); i >= 0 {
		return n.transports[i : i+1]
	}
	return n.transports
}

// To returns the session for requests to peer, connecting if need be. It returns
// nil if no transport reaches the peer.
func (n *Network) To(peer nal.Addr) *nal.Session {
	if n.last == nil || n.last.Peer != peer {
		n.last = n.route(peer)
	}
	return n.last
}

func (n *Network) route(peer nal.Addr) *nal.Session {
	if s := n.routes[peer]; s != nil {
		return s
	}
	return n.connect(peer, 0, nil)
}

// Existing is To without connecting.
func (n *Network) Existing(peer nal.Addr) *nal.Session { return n.routes[peer] }

// connect tries the transports from number first on. cause is why the one before failed.
func (n *Network) connect(peer nal.Addr, first int, cause error) *nal.Session {
	for i := first; i < len(n.transports); i++ {
		s, err := n.transports[i].Connect(peer)
		if err == nil {
			n.host.Log.Debug("connecting", "peer", peer, "nal", n.names[i])
			n.routes[peer] = s
			return s
		}
		if cause = err; !errors.Is(err, nal.ErrUnreachable) {
			break
		}
	}
	n.report(peer, cause)
	return nil
}

// lost forgets a failed session, and offers what it never sent to the next transport.
func (n *Network) lost(s *nal.Session, untried []*nal.Msg) {
	if n.routes[s.Peer] == s {
		delete(n.routes, s.Peer)
		n.last = nil
	}
	if len(untried) == 0 {
		if s.Expecting() || s.Blocked() || errors.Is(s.Cause(), nal.ErrProtocol) || errors.Is(s.Cause(), nal.ErrSilent) {
			n.host.Stats[nal.PeersLost]++
			n.report(s.Peer, s.Cause())
		}
		return
	}
	next := n.connect(s.Peer, slices.Index(n.names, s.NAL())+1, s.Cause())
	for _, m := range untried {
		if next != nil {
			next.Send(m)
		} else {
			n.host.Sink.Complete(m, nal.Result{Fail: nal.Undeliverable})
		}
	}
}

// report says why a peer's operations fail, unless that has just been said.
func (n *Network) report(peer nal.Addr, cause error) {
	if n.Failed != nil {
		n.Failed(peer, cause)
	} else if n.warnings.Allows(sys.Now()) {
		n.host.Log.Warn("cannot reach a peer", "peer", peer, "reason", cause)
	}
}
