package core

import (
	"math"
	"slices"

	"portals/core/handle"
	"portals/core/match"
	"portals/nal"
)

// ni is a network interface in the API's sense: one of the four kinds on a device.
type ni struct {
	handle Handle
	dev    *device
	kind   nal.Flags
	refs   int
	closed bool
	limits Limits

	ranks []nal.Addr // the map; nil until it is set
	rank  uint32     // this process's, or RankAny

	portals   [portalCount]*portal
	registers [registerCount]int32
	bundles   int
	spent     Handle // see Engine.place

	// In use, against limits.
	entries, headers, mds, counters, queues, triggers int32
}

func (n *ni) matching() bool { return n.kind&nal.FlagMatching != 0 }
func (n *ni) logical() bool  { return n.kind&nal.FlagLogical != 0 }

// An NI's handle is its slot and how often that has been opened, so that it is the
// same in processes that open the same NIs in any order.
func (e *Engine) ni(h Handle) (*ni, error) {
	if n := e.nis[int(h)%niSlots]; n != nil && n.handle == h {
		return n, nil
	}
	return nil, e.stale("NI", h)
}

// withNI runs f, under the lock, on the NI that h names.
func (e *Engine) withNI(h Handle, f func(*ni) error) error {
	e.enter()
	defer e.leave()
	n, err := e.ni(h)
	if err != nil {
		return err
	}
	return f(n)
}

func niKind(options uint32) (nal.Flags, error) {
	switch options {
	case NIMatching | NILogical:
		return nal.FlagMatching | nal.FlagLogical, nil
	case NIMatching | NIPhysical:
		return nal.FlagMatching, nil
	case NINoMatching | NILogical:
		return nal.FlagLogical, nil
	case NINoMatching | NIPhysical:
		return 0, nil
	}
	return 0, invalid("NI options %#x are not one of matching and no matching with one of logical and physical", options)
}

// NIInit opens an NI, or adds a reference to it. desired may be nil.
func (e *Engine) NIInit(iface, options, pid uint32, desired *Limits) (Handle, Limits, error) {
	e.admin.Lock()
	defer e.admin.Unlock()
	e.enter()
	defer e.leave()
	n, err := e.openNI(iface, options, pid, desired)
	if err != nil {
		return 0, Limits{}, err
	}
	n.refs++
	return n.handle, n.limits, nil
}

func (e *Engine) openNI(iface, options, pid uint32, desired *Limits) (*ni, error) {
	if err := e.Initialised(); err != nil {
		return nil, err
	}
	kind, err := niKind(options)
	if err != nil {
		return nil, err
	}
	if iface == IfaceDefault {
		iface = 0
	}
	if iface >= maxIfaces {
		return nil, invalid("interface number %d is past the last, %d", iface, maxIfaces-1)
	}
	d := e.devices[iface]
	switch {
	case d != nil && d.nis[kind] != nil:
		return d.nis[kind], nil
	case d != nil && pid != PIDAny && pid != d.host.Addr.PID():
		return nil, invalid("pid %d was asked for, but this process already has pid %d on the interface", pid, d.host.Addr.PID())
	case d == nil && pid != PIDAny && pid >= nal.WellKnownPids:
		return nil, invalid("pid %d is neither PTL_PID_ANY nor below PTL_PID_MAX (%d)", pid, nal.WellKnownPids)
	case d == nil:
		if d, err = e.openDevice(int(iface), pid); err != nil {
			return nil, err
		}
	}
	slot := d.index*niKinds + int(kind)
	n := &ni{dev: d, kind: kind, limits: negotiate(desired), rank: RankAny}
	for n.handle == 0 {
		e.opened[slot]++
		n.handle = handle.Make(handle.NI, e.opened[slot]*uint32(niSlots)+uint32(slot))
	}
	d.nis[kind] = n
	return n, nil
}

// NIFini drops a reference. The last frees everything on the NI.
func (e *Engine) NIFini(h Handle) error {
	e.admin.Lock()
	defer e.admin.Unlock()
	return e.withNI(h, func(n *ni) error {
		if n.refs--; n.refs == 0 {
			e.closeNI(n)
		}
		return nil
	})
}

func (e *Engine) closeNI(n *ni) {
	e.revoke()
	e.setBundles(n, 0)
	d := n.dev
	d.nis[n.kind], n.closed = nil, true
	for c := range e.counters.All() {
		if c.ni == n {
			e.freeCounter(c)
		}
	}
	for q := range e.queues.All() {
		if q.ni == n {
			e.freeQueue(q)
		}
	}
	for m := range e.mds.All() {
		if m.ni == n {
			e.mds.Remove(m.handle)
		}
	}
	e.withdraw(d, n.kind)
	for en := range e.entries.All() {
		if en.portal != nil && en.portal.ni == n {
			e.entries.Remove(en.handle)
		}
	}
	for _, p := range n.portals {
		if p != nil { // or a stale pointer to it would keep everything that was on it
			p.lists, p.unexpected = [2]match.Posted[entry]{}, match.Unexpected[delivery]{}
		}
	}
	if *d.nis == [niKinds]*ni{} {
		e.closeDevice(d)
	}
}

// NIStatus reads a status register.
func (e *Engine) NIStatus(h Handle, r Register) (value int32, err error) {
	err = e.withNI(h, func(n *ni) error {
		if r >= registerCount {
			return invalid("there is no status register %d", r)
		}
		e.look()
		value = n.registers[r]
		return nil
	})
	return value, err
}

// NIStat returns statistic number index of the NI's interface.
func (e *Engine) NIStat(h Handle, index uint32) (value uint64, err error) {
	err = e.withNI(h, func(n *ni) error {
		if index >= uint32(nal.StatCount) {
			return invalid("the last statistic is number %d", nal.StatCount-1)
		}
		value = n.dev.host.Stats[index]
		return nil
	})
	return value, err
}

// PeerNAL returns the name of the NAL that carries requests to peer, or "".
func (e *Engine) PeerNAL(h Handle, peer Process) (name string, err error) {
	err = e.withNI(h, func(n *ni) error {
		addr, err := n.resolve(peer)
		if s := n.dev.net.Existing(addr); err == nil && s != nil {
			name = s.NAL()
		}
		return err
	})
	return name, err
}

// NIHandle returns the NI that an object belongs to.
func (e *Engine) NIHandle(h Handle) (Handle, error) {
	e.enter()
	defer e.leave()
	if _, err := e.ni(h); err == nil {
		return h, nil
	}
	if q := e.queues.Get(h); q != nil {
		return q.ni.handle, nil
	}
	if c := e.counters.Get(h); c != nil {
		return c.ni.handle, nil
	}
	if m := e.mds.Get(h); m != nil {
		return m.ni.handle, nil
	}
	if en := e.entry(h); en != nil {
		return en.portal.ni.handle, nil
	}
	return 0, e.stale("object", h)
}

var errPhysical = invalid("a physical NI has no map")

// SetMap gives a logical NI a copy of ranks.
func (e *Engine) SetMap(h Handle, ranks []Process) error {
	return e.withNI(h, func(n *ni) error {
		if !n.logical() {
			return errPhysical
		}
		if len(ranks) == 0 {
			return invalid("the map is empty")
		}
		if err := e.afford(int64(len(ranks)) * 8); err != nil {
			return err
		}
		e.revoke()
		n.ranks = slices.Clone(ranks)
		n.rank = uint32(slices.Index(ranks, n.dev.host.Addr)) // -1 is RankAny
		return nil
	})
}

// GetMap copies out as much of the map as fits, and returns its size.
func (e *Engine) GetMap(h Handle, ranks []Process) (size int, err error) {
	err = e.withNI(h, func(n *ni) error {
		if !n.logical() {
			return errPhysical
		}
		if n.ranks == nil {
			return Errorf(NoSpace, "PtlSetMap has not been called")
		}
		size = len(n.ranks)
		copy(ranks, n.ranks)
		return nil
	})
	return size, err
}

var errUnmapped = invalid("this process has no rank: call PtlSetMap with a map that includes it")

// resolve returns the address of a target.
func (n *ni) resolve(target Process) (nal.Addr, error) {
	if !n.logical() {
		return target, nil
	}
	if n.rank == RankAny {
		return 0, errUnmapped
	}
	if rank := uint32(target); int(rank) < len(n.ranks) {
		return n.ranks[rank], nil
	}
	return 0, invalid("rank %d is outside the map of %d", uint32(target), len(n.ranks))
}

// lastRank returns the highest low half that a target may have.
func (n *ni) lastRank() uint32 {
	if n.logical() {
		return uint32(len(n.ranks) - 1)
	}
	return math.MaxUint32
}

// ID returns this process's rank on a logical NI, and otherwise PhysID.
func (e *Engine) ID(h Handle) (id Process, err error) {
	err = e.withNI(h, func(n *ni) error {
		if id = n.dev.host.Addr; !n.logical() {
			return nil
		}
		if id = Process(n.rank); n.rank == RankAny {
			return errUnmapped
		}
		return nil
	})
	return id, err
}

// PhysID returns this process's nid and pid.
func (e *Engine) PhysID(h Handle) (id Process, err error) {
	err = e.withNI(h, func(n *ni) error {
		id = n.dev.host.Addr
		return nil
	})
	return id, err
}

// UID returns this process's user id.
func (e *Engine) UID(h Handle) (uid uint32, err error) {
	err = e.withNI(h, func(n *ni) error {
		uid = n.dev.host.UID
		return nil
	})
	return uid, err
}
