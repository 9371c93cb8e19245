package settings

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// GatewayPID is the well-known pid of a gateway, unless its route gives another.
const GatewayPID = 1023

// Route says which gateways lead to a network.
type Route struct {
	Network  netip.Prefix
	Gateways []Gateway
}

// Gateway is where a router listens.
type Gateway struct {
	IP  netip.Addr
	PID uint32
}

// parseRoutes reads NETWORK via GATEWAY..., any number of times. A route starts at
// the word before each via, so it does not matter what separates them.
func parseRoutes(v *Values, text string, _ bool) error {
	words := list(strings.ToLower(strings.ReplaceAll(text, ";", " ")))
	startsRoute := func(i int) bool { return i+1 < len(words) && words[i+1] == "via" }
	mistake := func(i int, what any) error { return fmt.Errorf("word %d, %q: %v", i+1, words[i], what) }
	for i := 0; i < len(words); {
		network, err := parseNetwork(words[i])
		if err != nil {
			return mistake(i, err)
		}
		if !startsRoute(i) {
			return mistake(i, `"via" and a gateway must follow it`)
		}
		at := slices.IndexFunc(v.Routes, func(r Route) bool { return r.Network == network })
		if at < 0 {
			at, v.Routes = len(v.Routes), append(v.Routes, Route{Network: network})
		}
		route, via := &v.Routes[at], i+1
		for i += 2; i < len(words) && !startsRoute(i); i++ {
			g, ok := parseGateway(words[i])
			if !ok {
				return mistake(i, "a gateway is an IPv4 address, with :PID if that is below 1023; a network needs \"via\" after it")
			}
			if !slices.Contains(route.Gateways, g) {
				route.Gateways = append(route.Gateways, g)
			}
		}
		if i == via+1 {
			return mistake(via, "a gateway must follow it")
		}
	}
	slices.SortStableFunc(v.Routes, func(a, b Route) int { return b.Network.Bits() - a.Network.Bits() })
	return nil
}

func parseNetwork(word string) (netip.Prefix, error) {
	if word == "default" {
		word = "0.0.0.0/0"
	} else if !strings.Contains(word, "/") {
		word += "/32"
	}
	network, err := netip.ParsePrefix(word)
	switch {
	case err != nil || !network.Addr().Is4():
		return network, fmt.Errorf("a route starts with an IPv4 network such as 10.2.0.0/16, an address, or default")
	case network != network.Masked():
		return network, fmt.Errorf("it has bits set past its prefix; did you mean %v?", network.Masked())
	}
	return network, nil
}

func parseGateway(word string) (g Gateway, ok bool) {
	host, pid, hasPID := strings.Cut(word, ":")
	number, err := uint64(GatewayPID), error(nil)
	if hasPID {
		number, err = strconv.ParseUint(pid, 10, 10)
	}
	g.IP, _ = netip.ParseAddr(host) // a bad one is not Is4
	g.PID = uint32(number)
	return g, err == nil && g.IP.Is4() && !g.IP.IsUnspecified()
}
