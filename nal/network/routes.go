package network

import (
	"slices"

	"portals/nal"
	"portals/nal/route"
	"portals/nal/status"
)

// Carriers returns the interface as package route sees it.
func (n *Network) Carriers() route.Iface {
	iface := route.Iface{Host: n.host}
	for _, t := range n.transports {
		if c, ok := t.(route.Carrier); ok {
			iface.Carriers = append(iface.Carriers, c)
		}
	}
	return iface
}

// openRoutes adds the relay, ahead of its carriers, if there are routes.
func (n *Network) openRoutes() (err error) {
	if len(n.host.Settings.Routes) == 0 {
		return nil
	}
	iface := n.Carriers()
	if n.relay, err = route.New(iface, n.host.Settings.Routes); err != nil {
		n.Close()
		return err
	}
	at := len(n.transports) - len(iface.Carriers)
	n.names, n.transports = slices.Insert(n.names, at, route.Name), slices.Insert(n.transports, at, nal.Transport(n.relay))
	return nil
}

// Report describes the interface, but for its NIs.
func (n *Network) Report() *status.Report {
	r := status.Describe(n.host)
	if n.relay != nil {
		n.relay.Describe(r)
	}
	return r
}
