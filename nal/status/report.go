// Package status lets a user ask their own processes what they are doing.
package status

import (
	"cmp"
	"os"
	"slices"

	"portals/nal"
)

// Listed is how many of a list's oldest items a Report describes.
const Listed = 32

// Report is the state of one of a process's interfaces.
type Report struct {
	Process int               `json:"process"`
	Program string            `json:"program"`
	Address string            `json:"address"`
	Iface   string            `json:"iface"`
	Stats   map[string]uint64 `json:"stats"`
	Peers   []Peer            `json:"peers"`
	NIs     []NI              `json:"nis,omitempty"`

	Gateways []Gateway `json:"gateways,omitempty"`
	// Router holds a router's counts, in the report of its first interface. Those whose
	// names end in _total only rise.
	Router map[string]uint64 `json:"router,omitempty"`
}

// Gateway is one that PTL_ROUTES names.
type Gateway struct {
	Address string `json:"address"`
	State   string `json:"state"` // up, down or unchecked
}

// Peer is a session.
type Peer struct {
	Address string   `json:"address"`
	NAL     string   `json:"nal"`
	Route   []string `json:"route,omitempty"` // the gateways, from here to the peer
	nal.Load
}

// NI is an open NI.
type NI struct {
	Matching bool     `json:"matching"`
	Logical  bool     `json:"logical"`
	Portals  []Portal `json:"portals"`
}

// Portal is an allocated portal.
type Portal struct {
	Index      uint32       `json:"index"`
	Disabled   bool         `json:"disabled"`
	Priority   List[Entry]  `json:"priority"`
	Overflow   List[Entry]  `json:"overflow"`
	Unexpected List[Header] `json:"unexpected"`
}

// List is a list's length, and up to Listed of its items.
type List[T any] struct {
	Count  int `json:"count"`
	Oldest []T `json:"oldest,omitempty"`
}

// Entry is a posted entry. Bits are in hexadecimal, since JSON readers round large numbers.
type Entry struct {
	MatchBits  string   `json:"match_bits"`
	IgnoreBits string   `json:"ignore_bits"`
	Source     string   `json:"source"`
	UID        string   `json:"uid"`
	Length     uint64   `json:"length"`
	Used       uint64   `json:"used"` // of a locally managed entry
	Options    []string `json:"options"`
}

// Header is an unexpected header.
type Header struct {
	Op        string `json:"op"`
	MatchBits string `json:"match_bits"`
	Source    string `json:"source"`
	Length    uint64 `json:"length"`
}

// Describe returns what h knows of itself.
func Describe(h *nal.Host) *Report {
	r := &Report{Process: os.Getpid(), Address: h.Addr.String(), Iface: h.Iface, Stats: map[string]uint64{}, Peers: []Peer{}}
	for stat, name := range nal.StatNames {
		r.Stats[name] = h.Stats[stat]
	}
	for s := range h.Sessions {
		if s.Peer != h.Addr && !s.Failed() {
			r.Peers = append(r.Peers, Peer{Address: s.Peer.String(), NAL: s.NAL(), Load: s.Load()})
		}
	}
	slices.SortFunc(r.Peers, func(a, b Peer) int { return cmp.Compare(a.Address, b.Address) })
	return r
}
