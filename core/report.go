package core

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"

	"portals/core/match"
	"portals/nal"
	"portals/nal/status"
)

// report describes the interface for portals stat.
func (d *device) report() *status.Report {
	d.e.catchUp()
	r := d.net.Report()
	oldest := d.e.oldestEntries()
	for _, n := range d.nis {
		if n == nil {
			continue
		}
		described := status.NI{Matching: n.matching(), Logical: n.logical(), Portals: []status.Portal{}}
		for _, p := range n.portals {
			if p != nil {
				described.Portals = append(described.Portals, p.report(oldest))
			}
		}
		r.NIs = append(r.NIs, described)
	}
	return r
}

// oldestEntries returns the first few of every list, which an indexed one cannot do by itself.
func (e *Engine) oldestEntries() map[*match.Posted[entry]][]*entry {
	oldest := make(map[*match.Posted[entry]][]*entry)
	for en := range e.entries.All() {
		if en.portal == nil || en.state != entryLinked {
			continue
		}
		list := &en.portal.lists[en.list]
		first := oldest[list]
		at, _ := slices.BinarySearchFunc(first, en, func(a, b *entry) int { return cmp.Compare(a.item.Serial(), b.item.Serial()) })
		if at < status.Listed {
			oldest[list] = slices.Insert(first[:min(len(first), status.Listed-1)], at, en)
		}
	}
	return oldest
}

func (p *portal) report(oldest map[*match.Posted[entry]][]*entry) status.Portal {
	r := status.Portal{Index: p.index, Disabled: p.disabled}
	for list, described := range []*status.List[status.Entry]{PriorityList: &r.Priority, OverflowList: &r.Overflow} {
		described.Count = p.lists[list].Len()
		for _, en := range oldest[&p.lists[list]] {
			described.Oldest = append(described.Oldest, en.summary())
		}
	}
	r.Unexpected.Count = p.unexpected.Len()
	for _, dl := range p.unexpected.First(status.Listed) {
		r.Unexpected.Oldest = append(r.Unexpected.Oldest, status.Header{
			Op: nal.RequestNames[dl.h.Kind], MatchBits: fmt.Sprintf("%#x", dl.h.MatchBits),
			Source: p.ni.nameOf(match.Pattern{Key: dl.item.Key}), Length: dl.h.Length,
		})
	}
	return r
}

// matchOptions are the options that bear on whether an entry takes a message.
var matchOptions = []struct {
	bit  uint32
	name string
}{
	{MEOpPut, "put"}, {MEOpGet, "get"}, {MEUseOnce, "use-once"}, {MEManageLocal, "manage-local"}, {MENoTruncate, "no-truncate"},
}

func (en *entry) summary() status.Entry {
	r := status.Entry{
		MatchBits: fmt.Sprintf("%#x", en.item.Key.Bits), IgnoreBits: fmt.Sprintf("%#x", en.item.Ignore.Bits),
		Source: en.portal.ni.nameOf(en.item.Pattern), UID: anyOr(en.uid == UIDAny, en.uid), Length: en.region.Len(), Options: []string{},
	}
	if en.options&MEManageLocal != 0 {
		r.Used = en.offset
	}
	for _, option := range matchOptions {
		if en.options&option.bit != 0 {
			r.Options = append(r.Options, option.name)
		}
	}
	return r
}

// nameOf describes the initiators that p takes.
func (n *ni) nameOf(p match.Pattern) string {
	source, ignored := nal.Addr(p.Key.Source), nal.Addr(p.Ignore.Source)
	switch {
	case ignored == math.MaxUint64 || n.logical() && ignored.NID() != 0:
		return "any"
	case n.logical():
		return fmt.Sprint("rank ", source.NID())
	case ignored.NID() != 0:
		return fmt.Sprint("any:", source.PID())
	}
	return fmt.Sprint(source.IP(), ":", anyOr(ignored.PID() != 0, source.PID()))
}

func anyOr(wild bool, value uint32) string {
	if wild {
		return "any"
	}
	return strconv.FormatUint(uint64(value), 10)
}
