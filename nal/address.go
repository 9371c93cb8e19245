package nal

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
)

// AddrAt returns the address of process pid at an IPv4 address.
func AddrAt(ip netip.Addr, pid uint32) Addr {
	return MakeAddr(binary.BigEndian.Uint32(ip.AsSlice()), pid)
}

// ParseAddr reads NID:PID, where the nid is an IPv4 address or its number.
func ParseAddr(text string) (Addr, error) {
	host, port, _ := strings.Cut(strings.TrimSpace(text), ":")
	nid, err := strconv.ParseUint(host, 10, 32)
	if ip, ipErr := netip.ParseAddr(host); ipErr == nil {
		nid, err = uint64(AddrAt(ip, 0)), nil
	}
	pid, pidErr := strconv.ParseUint(port, 10, 32)
	if err != nil || pidErr != nil {
		return 0, fmt.Errorf("%q is not NID:PID, such as 192.0.2.7:40123", text)
	}
	a := MakeAddr(uint32(nid), uint32(pid))
	if _, ok := a.Port(); !ok {
		return 0, fmt.Errorf("no process can have pid %d", pid)
	}
	return a, nil
}
