package route

import (
	"fmt"
	"net"
	"net/netip"
	"slices"

	"portals/nal"
	"portals/nal/settings"
)

// destination is how a network is reached: directly from a side, or through gateways.
// The zero value says that it is not.
type destination struct {
	network  netip.Prefix
	side     *side
	gateways []*gateway
}

// table holds the destinations, longest prefix first.
type table struct {
	destinations []destination
	gateways     map[nal.Addr]*gateway
}

func (t *table) find(a nal.Addr) destination {
	if g := t.gateways[a]; g != nil {
		return destination{side: g.side}
	}
	return t.lookUp(a.IP())
}

func (t *table) lookUp(ip netip.Addr) destination {
	for _, d := range t.destinations {
		if d.network.Contains(ip) {
			return d
		}
	}
	return destination{}
}

// build fills the table. A side's own network beats a route to the same prefix, so
// that the hosts on both sides of a gateway can share one PTL_ROUTES.
func (t *table) build(sides []*side, routes []settings.Route) error {
	var attached table
	for _, s := range sides {
		ip := s.Host.Addr.IP()
		network, err := networkOf(ip)
		if err != nil {
			return err
		}
		attached.destinations = append(attached.destinations,
			destination{network: netip.PrefixFrom(ip, ip.BitLen()), side: s}, destination{network: network, side: s})
	}
	attached.sort()
	t.destinations, t.gateways = slices.Clone(attached.destinations), map[nal.Addr]*gateway{}
	for _, route := range routes {
		if slices.ContainsFunc(attached.destinations, func(d destination) bool { return d.network == route.Network }) {
			continue
		}
		d := destination{network: route.Network}
		for _, named := range route.Gateways {
			addr, s := nal.AddrAt(named.IP, named.PID), attached.lookUp(named.IP).side
			if len(sides) == 1 {
				s = sides[0] // IP routers may lead to it
			} else if s == nil {
				return fmt.Errorf("PTL_ROUTES: the gateway %v to %v is on none of the interfaces' networks", named.IP, route.Network)
			}
			if t.gateways[addr] == nil {
				t.gateways[addr] = &gateway{addr: addr, side: s}
			}
			d.gateways = append(d.gateways, t.gateways[addr])
		}
		t.destinations = append(t.destinations, d)
	}
	t.sort()
	return nil
}

func (t *table) sort() {
	slices.SortStableFunc(t.destinations, func(a, b destination) int { return b.network.Bits() - a.network.Bits() })
}

// networkOf returns the network in which this host has the address ip.
func networkOf(ip netip.Addr) (netip.Prefix, error) {
	addrs, err := net.InterfaceAddrs()
	if err != nil {
		return netip.Prefix{}, fmt.Errorf("listing network addresses: %w", err)
	}
	for _, addr := range addrs {
		if network, err := netip.ParsePrefix(addr.String()); err == nil && network.Addr() == ip {
			return network.Masked(), nil
		}
	}
	return netip.PrefixFrom(ip, ip.BitLen()), nil
}
