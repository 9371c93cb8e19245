package core

import "portals/nal"

// claim offers en the unexpected headers that it matches, oldest first. It reports
// whether there were any, and whether they used en up.
func (e *Engine) claim(en *entry) (found, usedUp bool) {
	const leavesRoom = MEManageLocal | MELocalIncUHRLength
	p := en.portal
	p.unexpected.Each(&en.item.Pattern, func(dl *delivery) bool {
		if !en.fits(dl.h) {
			return true
		}
		found = true
		usedUp = en.options&leavesRoom == leavesRoom && en.advance(dl.h.Length) || en.options&MEUseOnce != 0
		if en.state != entrySearch {
			dl.claimed = true
			p.unexpected.Remove(&dl.item)
		}
		if dl.arriving {
			en.busy++
			dl.claimers = append(dl.claimers, en)
			return !usedUp
		}
		if en.reportHeader(dl); dl.claimed {
			e.dropHeader(dl)
		}
		return !usedUp
	})
	return found, usedUp
}

func (en *entry) reportHeader(dl *delivery) {
	if en.state == entrySearch {
		en.report(dl, EventSearch, MECommDisable, MECTOverflow)
	} else {
		en.report(dl, commEvents[dl.h.Kind]+1, MEOverDisable, MECTOverflow)
	}
}

// arrived serves those who found a header while its data was still moving.
func (e *Engine) arrived(dl *delivery) {
	for _, en := range dl.claimers {
		en.reportHeader(dl)
		en.busy--
		e.retire(en)
	}
	if dl.claimers = dl.claimers[:0]; dl.claimed {
		e.dropHeader(dl)
	}
}

// dropHeader frees a header that has left the list and has no events to come.
func (e *Engine) dropHeader(dl *delivery) {
	en := dl.entry
	en.portal.ni.headers--
	en.headers--
	e.retire(en)
	e.deliveryPool.Put(dl)
}

// Search looks through a portal's unexpected headers. a.List is ignored.
func (e *Engine) Search(a *Append, style Style, op SearchOp) error {
	e.enter()
	defer e.leave()
	en := e.entryPool.Get()
	p, err := e.describe(en, a, style)
	if err == nil && op > SearchDelete {
		err = invalid("the search is neither PTL_SEARCH_ONLY nor PTL_SEARCH_DELETE")
	}
	if err != nil {
		e.entryPool.Put(en)
		return err
	}
	e.look()
	if en.portal, en.state = p, entrySearch; op == SearchDelete {
		en.state = entryDeleting
	}
	found, _ := e.claim(en)
	if !found {
		p.post(EventSearch, en.userPtr, PriorityList, nal.NoMatch, 0)
	}
	en.ranOut = !found || en.options&MEUseOnce == 0
	e.retire(en)
	return nil
}

// endSearch follows a search's last event. One that reached the end of the list
// says so by counting a failure.
func (e *Engine) endSearch(en *entry) {
	if en.ranOut && en.ct != nil && en.options&MECTOverflow != 0 {
		en.ct.record(en.options, 0, nal.NoMatch)
	}
	en.portal = nil
	e.entryPool.Put(en)
}
