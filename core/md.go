package core

import (
	"math"

	"portals/nal"
	"portals/nal/mem"
)

// md is a memory descriptor.
type md struct {
	ni      *ni
	region  mem.Region
	eq      *queue   // or nil
	ct      *counter // or nil
	options uint32
	handle  Handle
	pending int // operations that keep it from being released
}

// span returns a contiguous buffer, which ends with the address space at the latest.
func span(start uintptr, length uint64) mem.Region {
	return mem.At(start, min(length, math.MaxUint64-uint64(start)))
}

// region returns the memory of a descriptor or entry.
func (n *ni) region(start uintptr, length uint64, options uint32) (mem.Region, error) {
	if options&IOVec == 0 {
		return span(start, length), nil
	}
	if length > uint64(n.limits.IOVecs) {
		return mem.Region{}, invalid("%d iovecs are more than the NI's max_iovecs of %d", length, n.limits.IOVecs)
	}
	if err := n.dev.e.afford(int64(length) * segmentSize); err != nil {
		return mem.Region{}, err
	}
	r, ok := n.dev.e.vectors.GatherAt(start, int(length))
	if !ok {
		return r, invalid("the iovec array cannot be read, or its lengths overflow")
	}
	return r, nil
}

// MDBind creates a descriptor.
func (e *Engine) MDBind(h Handle, spec *MD) (result Handle, err error) {
	err = e.withNI(h, func(n *ni) (err error) {
		if spec.Options&^mdOptions != 0 {
			return invalid("descriptor options %#x are unknown", spec.Options&^mdOptions)
		}
		m := &md{ni: n, options: spec.Options}
		if m.region, err = n.region(spec.Start, spec.Length, spec.Options); err != nil {
			return err
		}
		if m.eq, err = e.optionalQueue(n, spec.EQ); err != nil {
			return err
		}
		if m.ct, err = e.optionalCounter(n, spec.CT); err != nil {
			return err
		}
		if n.mds == n.limits.MDs {
			return full("max_mds", n.mds)
		}
		if err = e.afford(objectSize); err != nil {
			return err
		}
		n.mds++
		m.handle = e.mds.Add(m)
		result = m.handle
		return nil
	})
	return result, err
}

// MDRelease frees a descriptor.
func (e *Engine) MDRelease(h Handle) error {
	e.enter()
	defer e.leave()
	m := e.mds.Get(h)
	if m == nil {
		return e.stale("descriptor", h)
	}
	if e.revoke(); m.pending > 0 {
		e.pollFully()
	}
	if m.pending > 0 {
		return Errorf(InUse, "the descriptor has %d operations pending", m.pending)
	}
	m.ni.mds--
	e.mds.Remove(h)
	return nil
}

// counts reports whether m's counter takes the events that an option stands for.
func (m *md) counts(option uint32) bool { return m.ct != nil && m.options&option != 0 }

// shows reports whether m's queue takes an event that ends this way.
func (m *md) shows(fail nal.Fail) bool {
	return m.eq != nil && (fail != nal.OK || m.options&MDSuccessDisable == 0)
}

// post queues an initiator's event.
func (m *md) post(kind EventKind, userPtr uintptr, r nal.Result) {
	if ev := m.eq.begin(); ev != nil {
		*ev = Event{}
		ev.Kind, ev.UserPtr, ev.Fail, ev.MLength, ev.RemoteOffset = kind, userPtr, r.Fail, r.Length, r.Offset
		if r.Flags&nal.FlagOverflow != 0 {
			ev.List = OverflowList
		}
		m.eq.commit()
	}
}

// sent reports that a source of length bytes may be reused.
func (m *md) sent(userPtr uintptr, length uint64, fail nal.Fail) {
	if m.showSent(userPtr, length, fail); m.counts(MDCTSend) {
		m.ct.record(m.options, length, fail)
	}
}

func (m *md) showSent(userPtr uintptr, length uint64, fail nal.Fail) {
	if m.shows(fail) && m.options&MDSendDisable == 0 {
		m.post(EventSend, userPtr, nal.Result{Length: length, Fail: fail})
	}
}

// acked reports a put's acknowledgement.
func (m *md) acked(userPtr uintptr, ack AckReq, r nal.Result) {
	if r.Fail == nal.OK && r.Flags&nal.FlagSilent != 0 {
		return
	}
	if ack == FullAck && m.shows(r.Fail) {
		m.post(EventAck, userPtr, r)
	}
	if options := m.options; m.counts(MDCTAck) {
		if ack == OCAck {
			options &^= CTBytes
		}
		m.ct.record(options, r.Length, r.Fail)
	}
}

// replied reports that fetched data is in place.
func (m *md) replied(userPtr uintptr, r nal.Result) {
	if m.shows(r.Fail) {
		m.post(EventReply, userPtr, r)
	}
	if m.counts(MDCTReply) {
		m.ct.record(m.options, r.Length, r.Fail)
	}
}
