package verbs

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/Mellanox/rdmamap"

	"portals/nal/verbs/ibv"
)

// Device is one of the host's RDMA devices.
type Device struct {
	Name  string
	Ports []Port
}

// Port is a port of a Device. What the driver does not report is empty.
type Port struct {
	Number    int
	State     string // such as ACTIVE or DOWN
	LinkLayer string // InfiniBand or Ethernet
	Rate      string
	Counters  map[string]uint64 // the hardware's, under the driver's names
}

// Devices lists the host's RDMA devices, by name. It needs no library.
func Devices() []Device {
	var devices []Device
	for _, name := range slices.Sorted(slices.Values(rdmamap.GetRdmaDeviceList())) {
		d := Device{Name: name}
		for _, text := range rdmamap.GetPorts(name) {
			if number, err := strconv.Atoi(text); err == nil {
				d.Ports = append(d.Ports, readPort(name, number))
			}
		}
		slices.SortFunc(d.Ports, func(a, b Port) int { return a.Number - b.Number })
		devices = append(devices, d)
	}
	return devices
}

// attribute returns one of a port's files in sysfs, or nothing.
func attribute(device, port, file string) string {
	b, _ := os.ReadFile(filepath.Join(rdmamap.RdmaClassDir, device, rdmamap.RdmaPortsdir, port, file))
	return strings.TrimSpace(string(b))
}

func readPort(device string, number int) Port {
	read := func(file string) string { return attribute(device, strconv.Itoa(number), file) }
	p := Port{Number: number, LinkLayer: read("link_layer"), Rate: read("rate"), Counters: map[string]uint64{}}
	_, p.State, _ = strings.Cut(read("state"), ": ")
	// A driver may lack either set.
	standard, _ := rdmamap.GetRdmaSysfsStats(device, number)
	own, _ := rdmamap.GetRdmaSysfsHwStats(device, number)
	for _, counter := range append(standard, own...) {
		p.Counters[counter.Name] = counter.Value
	}
	return p
}

var errNoDevices = errors.New("this host has no RDMA device")

// DeviceOf returns the name of the RDMA device behind a network interface.
func DeviceOf(iface string) (string, error) {
	devices := rdmamap.GetRdmaDeviceList()
	if len(devices) == 0 {
		return "", errNoDevices
	}
	// The first GID names a port's own interface. Only a VLAN or the like needs the
	// full search, which opens up to a thousand files a port.
	for _, device := range devices {
		for _, port := range rdmamap.GetPorts(device) {
			if attribute(device, port, "gid_attrs/ndevs/0") == iface && iface != "" {
				return device, nil
			}
		}
	}
	name, err := rdmamap.GetRdmaDeviceForNetdevice(iface)
	if name == "" && err == nil { // an IPoIB interface whose port has a GUID of its own
		if entries, _ := os.ReadDir(filepath.Join("/sys/class/net", iface, "device/infiniband")); len(entries) > 0 {
			name = entries[0].Name()
		}
	}
	if name == "" {
		return "", fmt.Errorf("the interface %s belongs to no RDMA device", iface)
	}
	return name, nil
}

// Check returns the device that verbs would use on a network interface, or why it
// is unavailable there. Only if there is a device does it load the libraries.
func Check(iface string) (device string, err error) {
	if device, err = DeviceOf(iface); err != nil {
		return "", err
	}
	if _, err := os.Stat(rdmamap.RdmaUcmDevice); err != nil {
		return "", fmt.Errorf("%w; load the rdma_ucm module, or give the container /dev/infiniband", err)
	}
	if err := ibv.Load(); err != nil {
		return "", err
	}
	return device, nil
}
