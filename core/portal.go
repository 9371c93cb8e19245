package core

import (
	"math"
	"slices"

	"portals/core/match"
	"portals/nal"
	"portals/nal/sys"
)

// portal is a portal table entry.
type portal struct {
	ni          *ni
	eq          *queue // or nil
	index       uint32
	flowControl bool
	disabled    bool
	announce    bool // a PT_DISABLED event awaits the end of the messages in flight

	entries  int32 // linked, or awaiting a triggered append
	arriving int32 // long messages in flight

	lists      [2]match.Posted[entry]
	unexpected match.Unexpected[delivery]
	lowWater   [2]struct {
		mark    uint64
		userPtr uintptr
	}
}

func (n *ni) portal(index uint32) (*portal, error) {
	if index < portalCount && n.portals[index] != nil {
		return n.portals[index], nil
	}
	return nil, invalid("portal %d has not been allocated", index)
}

// withPortal runs f, under the lock, on a portal.
func (e *Engine) withPortal(h Handle, index uint32, f func(*portal) error) error {
	return e.withNI(h, func(n *ni) error {
		p, err := n.portal(index)
		if err != nil {
			return err
		}
		return f(p)
	})
}

// PTAlloc allocates the portal wanted, or the lowest free one for PTAny.
func (e *Engine) PTAlloc(h Handle, options uint32, eq Handle, wanted uint32) (index uint32, err error) {
	err = e.withNI(h, func(n *ni) error {
		if options&^ptOptions != 0 {
			return invalid("portal options %#x are unknown", options&^ptOptions)
		}
		q, err := e.optionalQueue(n, eq)
		if err != nil {
			return err
		}
		p := &portal{ni: n, eq: q, flowControl: options&PTFlowControl != 0, disabled: options&PTAllocDisabled != 0}
		if p.flowControl && q == nil {
			return Errorf(PTEQNeeded, "a portal with flow control needs an event queue")
		}
		if p.index, err = n.freePortal(wanted); err != nil {
			return err
		}
		if p.flowControl {
			q.reserve(flowReserve)
		}
		n.portals[p.index], index = p, p.index
		return nil
	})
	return index, err
}

func (n *ni) freePortal(wanted uint32) (uint32, error) {
	table := n.portals[:n.limits.PTIndex+1]
	switch {
	case wanted == PTAny:
		if i := slices.Index(table, nil); i >= 0 {
			return uint32(i), nil
		}
		return 0, Errorf(PTFull, "all %d portals are allocated", len(table))
	case int(wanted) >= len(table):
		return 0, invalid("portal %d is past the NI's max_pt_index of %d", wanted, n.limits.PTIndex)
	case table[wanted] != nil:
		return 0, Errorf(PTInUse, "portal %d is already allocated", wanted)
	}
	return wanted, nil
}

// PTFree frees a portal and its unexpected headers.
func (e *Engine) PTFree(h Handle, index uint32) error {
	return e.withPortal(h, index, func(p *portal) error {
		e.revoke()
		if p.entries > 0 || p.arriving > 0 {
			e.look()
			return Errorf(PTInUse, "portal %d still has %d entries and %d messages arriving", index, p.entries, p.arriving)
		}
		if p.flowControl {
			p.eq.reserve(-flowReserve)
		}
		p.eq = nil
		everything := match.Pattern{Ignore: match.Key{Bits: math.MaxUint64, Source: math.MaxUint64}}
		p.unexpected.Each(&everything, func(d *delivery) bool {
			p.unexpected.Remove(&d.item)
			e.dropHeader(d)
			return true
		})
		p.ni.portals[index] = nil
		p.reopen()
		return nil
	})
}

// PTDisable makes a portal refuse messages, and waits for those that it has accepted.
func (e *Engine) PTDisable(h Handle, index uint32) error {
	return e.withPortal(h, index, func(p *portal) error {
		p.disabled = true
		settled := func() bool { return p.arriving == 0 || !p.disabled }
		if e.awaitFunc(func() bool { return settled() || e.aborted() }, sys.Never); !settled() {
			return errAborted
		}
		return nil
	})
}

// PTEnable makes a portal accept messages.
func (e *Engine) PTEnable(h Handle, index uint32) error {
	return e.withPortal(h, index, func(p *portal) error {
		p.reopen()
		return nil
	})
}

func (p *portal) reopen() {
	if d := p.ni.dev; p.disabled {
		p.disabled, d.e.wrote = false, true
		d.host.Reopened(p.ni.kind, uint16(p.index))
	}
}

// exhausted is what happens when a message finds no room: flow control disables
// the portal, and otherwise the message is dropped. by is the entry it matched, or nil.
func (p *portal) exhausted(by *entry) nal.Fail {
	if !p.flowControl {
		return nal.Dropped
	}
	p.disabled = true
	p.announce = by == nil || by.options&MEFlowControlDisable == 0
	p.settle()
	return nal.PortalDisabled
}

// settle queues the PT_DISABLED event once it will follow every accepted message's.
func (p *portal) settle() {
	if p.announce && p.arriving == 0 {
		p.announce = false
		p.post(EventPTDisabled, 0, PriorityList, nal.PortalDisabled, 0)
	}
}

// post queues an event that is about the portal or an entry, rather than a message.
func (p *portal) post(kind EventKind, userPtr uintptr, list List, fail nal.Fail, length uint64) {
	if ev := p.eq.begin(); ev != nil {
		*ev = Event{}
		ev.Kind, ev.UserPtr, ev.Portal, ev.List, ev.Fail, ev.MLength = kind, userPtr, p.index, list, fail, length
		p.eq.commit()
	}
}

var errList = invalid("the list is neither PTL_PRIORITY_LIST nor PTL_OVERFLOW_LIST")

// PTLowWater asks for one event when a list holds fewer than mark entries.
func (e *Engine) PTLowWater(h Handle, index uint32, list List, mark uint64, userPtr uintptr) error {
	return e.withPortal(h, index, func(p *portal) error {
		if list > OverflowList {
			return errList
		}
		if p.eq == nil {
			return Errorf(PTEQNeeded, "portal %d has no event queue for the low-water event", index)
		}
		e.revoke()
		p.lowWater[list].mark, p.lowWater[list].userPtr = mark, userPtr
		p.gauge(list)
		return nil
	})
}

// gauge queues the low-water event if it is due.
func (p *portal) gauge(list List) {
	if p.lowWater[list&1].mark != 0 {
		p.checkLowWater(list)
	}
}

func (p *portal) checkLowWater(list List) {
	if low, left := &p.lowWater[list], uint64(p.lists[list].Len()); left < low.mark {
		low.mark = 0
		p.post(EventLowWater, low.userPtr, list, nal.OK, left)
	}
}
