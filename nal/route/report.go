package route

import (
	"cmp"
	"slices"

	"portals/nal/status"
)

// Describe adds the routes, and a router's counts, to an interface's report.
func (r *Relay) Describe(report *status.Report) {
	paths := map[string][]string{}
	for l := range r.legs {
		if e, ok := l.owner.(*end); ok && e.conn.Proven() {
			var gateways []string
			for _, a := range e.path {
				gateways = append(gateways, a.String())
			}
			paths[e.conn.Peer().String()] = gateways
		}
	}
	for i, p := range report.Peers {
		if p.NAL == Name {
			report.Peers[i].Route = paths[p.Address]
		}
	}
	for _, g := range r.table.gateways {
		if g.side.Host.Addr.String() == report.Address {
			report.Gateways = append(report.Gateways, status.Gateway{Address: g.addr.String(), State: g.state.String()})
		}
	}
	slices.SortFunc(report.Gateways, func(a, b status.Gateway) int { return cmp.Compare(a.Address, b.Address) })
	if r.forwarding != nil && r.sides[0].Host.Addr.String() == report.Address {
		report.Router = map[string]uint64{
			"tunnels": uint64(r.crossings), "buffered_bytes": uint64(r.queued), "forwarded_bytes_total": r.forwarded,
			"tunnels_opened_total": r.opened, "tunnels_refused_total": r.refused, "tunnels_cut_total": r.cut,
		}
	}
}
