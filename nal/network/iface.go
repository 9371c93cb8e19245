package network

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"

	"portals/nal/verbs"
)

// Iface is a network interface that is up and has an IPv4 address.
type Iface struct {
	Name string
	NID  uint32

	unplugged bool // it has no carrier
}

// ErrNoIface is wrapped by the errors for an interface that is not there.
var ErrNoIface = errors.New("no such interface")

// Choose returns interface number n of names, or the default one if there are no names.
func Choose(names []string, n int) (Iface, error) {
	if n >= max(len(names), 1) {
		return Iface{}, fmt.Errorf("%w: PTL_IFACE_NAME does not name interface number %d", ErrNoIface, n)
	}
	if len(names) > 0 {
		iface, err := Named(names[n])
		if err != nil {
			return Iface{}, fmt.Errorf("PTL_IFACE_NAME has %q: %w", names[n], err)
		}
		return iface, nil
	}
	usable, err := Ifaces()
	if err != nil {
		return Iface{}, err
	}
	routes, _ := os.ReadFile("/proc/net/route") // without it there is no default route
	return preferred(usable, string(routes), hasRDMA), nil
}

// Named returns the interface of that name.
func Named(name string) (Iface, error) {
	usable, err := Ifaces()
	if err != nil {
		return Iface{}, err
	}
	var known []string
	for _, iface := range usable {
		if iface.Name == name {
			return iface, nil
		}
		known = append(known, iface.Name)
	}
	return Iface{}, fmt.Errorf("%w; those that are up with an IPv4 address are: %s", ErrNoIface, strings.Join(known, ", "))
}

// Ifaces lists the usable interfaces.
func Ifaces() ([]Iface, error) {
	all, err := net.Interfaces()
	if err != nil {
		return nil, fmt.Errorf("listing network interfaces: %w", err)
	}
	var usable []Iface
	for _, iface := range all {
		if iface.Flags&net.FlagUp == 0 {
			continue
		}
		addrs, _ := iface.Addrs() // one that has just gone has none
		for _, addr := range addrs {
			if ip, ok := addr.(*net.IPNet); ok && ip.IP.To4() != nil {
				usable = append(usable, Iface{iface.Name, binary.BigEndian.Uint32(ip.IP.To4()), iface.Flags&net.FlagRunning == 0})
				break
			}
		}
	}
	return usable, nil
}

// loopback serves when there is nothing else. shm works even if it is down.
var loopback = Iface{Name: "lo", NID: 0x7f000001}

// containerBridges are how the names of container and VM bridges start. Every host
// gives them the same address, so they cannot name a process.
var containerBridges = []string{"docker", "br-", "cni", "podman", "virbr", "lxcbr", "lxdbr", "flannel", "veth"}

// preferred picks the interface that a person would: one with RDMA, else the one
// with the default route in routes (as in /proc/net/route), else any real one. One
// whose cable is out comes after all of those.
func preferred(usable []Iface, routes string, hasRDMA func(name string) bool) Iface {
	candidates := slices.DeleteFunc(slices.Clone(usable), func(iface Iface) bool { return iface.NID>>24 == 127 })
	isDefault := func(name string) bool {
		for line := range strings.Lines(routes) {
			const destination, mask = 1, 7
			if f := strings.Fields(line); len(f) > mask && f[0] == name && f[destination] == "00000000" && f[mask] == "00000000" {
				return true
			}
		}
		return false
	}
	isReal := func(name string) bool {
		return !slices.ContainsFunc(containerBridges, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
	}
	for _, unplugged := range []bool{false, true} {
		for _, wanted := range []func(string) bool{hasRDMA, isDefault, isReal} {
			if i := slices.IndexFunc(candidates, func(c Iface) bool { return c.unplugged == unplugged && wanted(c.Name) }); i >= 0 {
				return candidates[i]
			}
		}
	}
	return loopback
}

func hasRDMA(name string) bool {
	_, err := verbs.DeviceOf(name)
	return err == nil
}
