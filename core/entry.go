package core

import (
	"math"

	"portals/core/match"
	"portals/nal"
	"portals/nal/mem"
)

// entry is a list or match entry, or a search that is posing as one.
type entry struct {
	item    match.Item[entry]
	portal  *portal // nil while it is spare
	region  mem.Region
	ct      *counter // or nil
	userPtr uintptr
	offset  uint64 // of the next message, if managed locally
	minFree uint64
	options uint32
	uid     uint32
	handle  Handle
	busy    int32 // messages, and claimed headers, whose events are still to come
	headers int32 // unexpected headers that point into region
	list    List
	state   entryState
	express bool // see qualifies
	ranOut  bool // a search went through the whole list
}

type entryState uint8

const (
	entryWaiting   entryState = iota // for its append to be carried out
	entryLinked                      // on its list
	entryUsedUp                      // off its list; AUTO_UNLINK comes once it is not busy
	entryDraining                    // AUTO_FREE comes once no header points into it
	entryWithdrawn                   // a triggered unlink has fired; it goes silently
	entrySearch                      // it reports headers with SEARCH events
	entryDeleting                    // a search that claims headers
)

// entry returns what h names for the user, or nil.
func (e *Engine) entry(h Handle) *entry {
	if en := e.entries.Get(h); en != nil && en.portal != nil && !en.portal.ni.closed {
		return en
	}
	return nil
}

// newEntry returns a spare entry that has a handle.
func (e *Engine) newEntry() *entry {
	en := e.entryPool.Get()
	en.handle = e.entries.Add(en)
	return en
}

func (e *Engine) freeEntry(en *entry) {
	if en.portal != nil {
		en.portal.ni.entries--
		en.portal = nil
	}
	e.vectors.Recycle(&en.region)
	e.entries.Remove(en.handle)
	e.entryPool.Put(en)
}

var errStyle = invalid("match entries go with matching NIs, and list entries with the others")

// takes reports whether calls of a style are meant for n.
func (n *ni) takes(style Style) bool {
	return style == AnyStyle || n.matching() == (style == MatchStyle)
}

// describe checks a, and fills en from it.
func (e *Engine) describe(en *entry, a *Append, style Style) (p *portal, err error) {
	n, err := e.ni(a.NI)
	if err != nil {
		return nil, err
	}
	if p, err = n.portal(a.Portal); err != nil {
		return nil, err
	}
	me := &a.ME
	if !n.takes(style) {
		return nil, errStyle
	}
	allowed := uint32(leOptions)
	if n.matching() {
		allowed = meOptions
	}
	if me.Options&^allowed != 0 {
		return nil, invalid("entry options %#x are unknown on this kind of NI", me.Options&^allowed)
	}
	region, err := n.region(me.Start, me.Length, me.Options)
	if err != nil {
		return nil, err
	}
	ct, err := e.optionalCounter(n, me.CT)
	if err != nil {
		return nil, err
	}
	en.fill(a, a.List, n, region, ct)
	return p, nil
}

func (en *entry) fill(a *Append, list List, n *ni, region mem.Region, ct *counter) {
	me := &a.ME
	en.region, en.ct, en.userPtr, en.options, en.uid, en.list = region, ct, a.UserPtr, me.Options, me.UID, list
	en.item.Value, en.offset, en.minFree, en.state = en, 0, me.MinFree, entryWaiting
	n.pattern(me, &en.item.Pattern)
}

// enrol counts en against the limits.
func (en *entry) enrol(p *portal) {
	en.portal = p
	p.entries++
	p.ni.entries++
}

// pattern sets p to what me matches.
func (n *ni) pattern(me *ME, p *match.Pattern) {
	const low, high = math.MaxUint32, math.MaxUint32 << 32
	bits, ignore, source, anySource := me.MatchBits, me.IgnoreBits, uint64(me.MatchID[0]), uint64(0)
	switch {
	case !n.matching():
		ignore, anySource = math.MaxUint64, low|high
	case n.logical():
		if me.MatchID[0] == RankAny {
			anySource = low
		}
	default:
		source |= uint64(me.MatchID[1]) << 32
		if me.MatchID[0] == NIDAny {
			anySource = low
		}
		if me.MatchID[1] == PIDAny {
			anySource |= high
		}
	}
	p.Key.Bits, p.Key.Source, p.Ignore.Bits, p.Ignore.Source = bits, source, ignore, anySource
}

// admit checks a, and makes the spare entry en from it, counted but not yet placed.
func (e *Engine) admit(en *entry, a *Append, style Style) error {
	p, err := e.describe(en, a, style)
	if err != nil {
		return err
	}
	n := p.ni
	if e.front.Appends.Valid.Load() != 0 && !p.roomy() {
		e.revoke()
	}
	switch {
	case a.List > OverflowList:
		return errList
	case n.entries >= n.limits.Entries:
		return full("max_entries", n.limits.Entries)
	case p.entries >= n.limits.ListSize:
		return Errorf(ListTooLong, "portal %d has reached the NI's max_list_size of %d", p.index, n.limits.ListSize)
	}
	en.enrol(p)
	a.Handle = en.handle
	return nil
}

// Append adds an entry to a list, and sets a.Handle. permit is as for Submit.
func (e *Engine) Append(a *Append, style Style, permit bool) error {
	e.enter()
	err := e.append(a, style)
	if permit && err == nil {
		e.permitAppends(a, style)
	}
	e.leave()
	return err
}

// AppendAll appends entries until one is refused, and returns how many it appended.
func (e *Engine) AppendAll(appends []Append) (int, error) {
	e.enter()
	defer e.leave()
	for i := range appends {
		if err := e.append(&appends[i], AnyStyle); err != nil {
			return i, err
		}
		e.catchUp()
	}
	return len(appends), nil
}

func (e *Engine) append(a *Append, style Style) error {
	if err := e.afford(objectSize); err != nil {
		return err
	}
	en := e.newEntry()
	if err := e.admit(en, a, style); err != nil {
		e.freeEntry(en)
		return err
	}
	e.place(en)
	return nil
}

// place carries out an append: en claims unexpected headers, and is linked unless
// they use it up.
func (e *Engine) place(en *entry) {
	p := en.portal
	if en.list == PriorityList && p.unexpected.Len() > 0 {
		if _, usedUp := e.claim(en); usedUp {
			if en.options&MEUseOnce == 0 {
				// Programs written for the reference implementation unlink a persistent
				// entry whether or not it was ever linked, and expect that to succeed.
				p.ni.spent = en.handle
			}
			p.entries--
			en.state = entryUsedUp
			e.retire(en)
			return
		}
	}
	en.state, en.express = entryLinked, p.qualifies(en.options)
	p.lists[en.list].Append(&en.item)
	if en.options&MELinkDisable == 0 {
		p.post(EventLink, en.userPtr, en.list, nal.OK, 0)
	}
}

// unlink takes a linked or waiting entry off its portal.
func (en *entry) unlink(next entryState) {
	p := en.portal
	if p.entries--; en.state == entryLinked {
		p.lists[en.list].Remove(&en.item)
	}
	en.state = next
}

// retire moves an entry that has left its list as far towards being freed as the
// messages and headers that refer to it allow.
func (e *Engine) retire(en *entry) {
	if en.state <= entryLinked || en.busy > 0 {
		return
	}
	if en.state >= entrySearch {
		e.endSearch(en)
		return
	}
	p, shown := en.portal, en.options&(MEUnlinkDisable|MESuccessDisable) == 0
	if en.state == entryUsedUp {
		if en.state = entryDraining; shown {
			p.post(EventAutoUnlink, en.userPtr, en.list, nal.OK, 0)
		}
		p.gauge(en.list)
	}
	if en.headers == 0 {
		if shown && en.list == OverflowList && en.state == entryDraining {
			p.post(EventAutoFree, en.userPtr, en.list, nal.OK, 0)
		}
		e.freeEntry(en)
	}
}

// Unlink removes and frees an entry.
func (e *Engine) Unlink(h Handle, style Style) error {
	e.enter()
	defer e.leave()
	en := e.entry(h)
	if en != nil && en.busy > 0 {
		e.pollFully()
		en = e.entry(h)
	}
	switch {
	case en == nil:
		for _, n := range e.nis {
			if n != nil && n.spent == h && h != 0 && n.takes(style) {
				n.spent = 0
				return nil
			}
		}
		return e.stale("entry", h)
	case !en.portal.ni.takes(style):
		return errStyle
	case en.busy > 0 || en.headers > 0:
		return Errorf(InUse, "the entry has %d messages in flight and %d unexpected headers", en.busy, en.headers)
	}
	e.withdrawEntry(en)
	return nil
}

// withdrawEntry stops en matching, and frees it once nothing refers to it.
func (e *Engine) withdrawEntry(en *entry) {
	if en.state <= entryLinked {
		en.unlink(entryWithdrawn)
		en.portal.gauge(en.list)
		e.retire(en)
	}
}

// room returns where a message that asks for offset would start, and the bytes from there on.
func (en *entry) room(offset uint64) (start, room uint64) {
	if en.options&MEManageLocal != 0 {
		offset = en.offset
	}
	return offset, en.region.Len() - min(offset, en.region.Len())
}

// fits reports whether the length of h lets it match en.
func (en *entry) fits(h *nal.Header) bool {
	if en.options&MENoTruncate == 0 {
		return true
	}
	_, room := en.room(h.Offset)
	return h.Length <= room
}

// advance moves the local offset on by n bytes, and reports whether en is used up.
func (en *entry) advance(n uint64) bool {
	size := en.region.Len()
	en.offset += min(n, size-en.offset)
	if en.options&(MEMayAlign|MELocalIncUHRLength) == MEMayAlign {
		const alignment = 8
		padding := -uint64(en.region.Slice(en.offset, 0).Start()) % alignment
		en.offset += min(padding, size-en.offset)
	}
	return size-en.offset < en.minFree
}
