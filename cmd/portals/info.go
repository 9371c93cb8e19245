package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"portals/core"
	"portals/nal"
	"portals/nal/network"
	"portals/nal/settings"
	"portals/nal/verbs"
)

type info struct {
	Version     string         `json:"version"`
	WireVersion int            `json:"wire_version"`
	Ifaces      []ifaceInfo    `json:"interfaces"`
	Devices     []portInfo     `json:"rdma_ports"`
	NALs        []nalInfo      `json:"nals"`
	Limits      []limit        `json:"limits"`
	Settings    []settingValue `json:"settings"`
	Problems    []problem      `json:"problems"`
}

type ifaceInfo struct {
	Name    string `json:"name"`
	Address string `json:"address"`
	Device  string `json:"rdma_device,omitempty"`
	Default bool   `json:"default"`
}

type portInfo struct {
	Device    string            `json:"device"`
	Port      int               `json:"port"`
	State     string            `json:"state"`
	LinkLayer string            `json:"link_layer"`
	Rate      string            `json:"rate"`
	Counters  map[string]uint64 `json:"counters"`
}

type nalInfo struct {
	Name    string `json:"name"`
	Enabled bool   `json:"enabled"`
	Works   bool   `json:"works"`
	Reason  string `json:"reason,omitempty"`
}

type limit struct {
	Name  string `json:"name"`
	Value uint64 `json:"value"`
}

type settingValue struct {
	Name   string `json:"name"`
	Value  string `json:"value"`
	Source string `json:"source"`
	Help   string `json:"help"`
}

func infoCommand(out *output) *cobra.Command {
	return &cobra.Command{
		Use:   "info",
		Short: "Show what works on this host, the settings, and what will hurt",
		Long: "Show the interfaces, NALs, limits and settings that a process started from here would get,\n" +
			"and what will hurt it. The exit status is 1 if it could not open an NI or use its key.",
		Example:           "  portals info\n  PTL_IFACE_NAME=ib0 portals info --json",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(c *cobra.Command, _ []string) error {
			in := gather(c.Context(), os.Environ())
			err := out.emit(in, in.print)
			if err == nil && slices.ContainsFunc(in.Problems, func(p problem) bool { return p.Fatal }) {
				return errReported
			}
			return err
		},
	}
}

func gather(ctx context.Context, environ []string) *info {
	in := &info{
		Version: version, WireVersion: nal.WireVersion, Limits: limits(),
		Ifaces: []ifaceInfo{}, Devices: []portInfo{}, NALs: []nalInfo{}, Problems: []problem{},
	}
	for _, s := range settings.All {
		given := settings.Lookup(environ, s.Name)
		if s.Secret && given != "" {
			given = "(hidden)"
		}
		in.Settings = append(in.Settings, settingValue{s.Name, cmp.Or(given, s.Default), either(given != "", "environment", "default"), s.Help})
	}
	for _, d := range verbs.Devices() {
		for _, p := range d.Ports {
			in.Devices = append(in.Devices, portInfo{d.Name, p.Number, p.State, p.LinkLayer, p.Rate, p.Counters})
		}
	}
	values, err := settings.Read(environ)
	var chosen network.Iface
	if err == nil {
		in.checkNames(values)
		in.checkKey(values)
		chosen, err = network.Choose(values.Ifaces, 0)
	}
	if err == nil {
		in.tryNALs(ctx, values, chosen)
		in.checkRoutes(values)
	} else {
		in.fail(err, "correct the setting, or unset it")
	}
	ifaces, _ := network.Ifaces() // Choose has reported a failure
	for _, iface := range ifaces {
		device, _ := verbs.DeviceOf(iface.Name) // most have none
		in.Ifaces = append(in.Ifaces, ifaceInfo{iface.Name, nal.MakeAddr(iface.NID, 0).IP().String(), device, iface == chosen})
	}
	in.checkCopies()
	in.checkLimits()
	return in
}

// tryNALs opens each NAL for a moment.
func (in *info) tryNALs(ctx context.Context, values *settings.Values, iface network.Iface) {
	in.NALs = append(in.NALs, nalInfo{Name: "self", Enabled: true, Works: true})
	for _, name := range settings.NALs() {
		alone := settings.Values{
			NALs: []string{name}, NALsNamed: true, LogLevel: settings.LevelSilent,
			FirstPort: values.FirstPort, LastPort: values.LastPort, Timeout: values.Timeout,
		}
		st, err := newStation(ctx)
		if err == nil {
			_, _, err = st.open(&alone, iface, network.AnyPID)
			st.close()
		}
		n := nalInfo{Name: name, Enabled: slices.Contains(values.NALs, name), Works: err == nil}
		if err != nil {
			n.Reason = err.Error()
		}
		switch {
		case n.Works || !n.Enabled:
		case errors.Is(err, network.ErrNoPorts):
			in.fail(fmt.Errorf("%s: %w", name, err), "widen PTL_PORT_RANGE")
		case values.NALsNamed || !errors.Is(err, nal.ErrUnavailable): // network.Open passes over the rest
			in.fail(err, "take "+name+" out of PTL_NALS")
		}
		in.NALs = append(in.NALs, n)
	}
}

func limits() []limit {
	l := core.MaxLimits
	return []limit{
		{"max_entries", uint64(l.Entries)}, {"max_unexpected_headers", uint64(l.UnexpectedHeaders)},
		{"max_mds", uint64(l.MDs)}, {"max_cts", uint64(l.CTs)}, {"max_eqs", uint64(l.EQs)},
		{"max_pt_index", uint64(l.PTIndex)}, {"max_iovecs", uint64(l.IOVecs)}, {"max_list_size", uint64(l.ListSize)},
		{"max_triggered_ops", uint64(l.TriggeredOps)}, {"max_msg_size", l.MsgSize}, {"max_atomic_size", l.AtomicSize},
		{"max_fetch_atomic_size", l.FetchAtomicSize}, {"max_waw_ordered_size", l.WAWOrderedSize},
		{"max_war_ordered_size", l.WAROrderedSize}, {"max_volatile_size", l.VolatileSize},
	}
}

func (in *info) print(w columns) {
	w.line("portals %s, wire version %d\n\nInterfaces", in.Version, in.WireVersion)
	for _, i := range in.Ifaces {
		w.line("  %s\t%s%s%s", plain(i.Name), i.Address, either(i.Device != "", " on "+plain(i.Device), ""), either(i.Default, " (default)", ""))
	}
	w.line("\nRDMA devices%s", either(len(in.Devices) == 0, ": none", ""))
	for _, p := range in.Devices {
		w.line("  %s port %d\t%s\t%s\t%s", plain(p.Device), p.Port, p.State, p.LinkLayer, p.Rate)
	}
	w.line("\nNALs")
	for _, n := range in.NALs {
		w.line("  %s\t%s\t%s", n.Name, either(n.Enabled, "enabled", "not in PTL_NALS"), either(n.Works, "works", plain(n.Reason)))
	}
	w.line("\nLimits")
	for _, l := range in.Limits {
		w.line("  %s\t%d", l.Name, l.Value)
	}
	w.line("\nSettings")
	for _, s := range in.Settings {
		w.line("  %s\t%s\t%s", s.Name, s.Source, plain(cmp.Or(s.Value, "-")))
	}
	w.line("\nProblems%s", either(len(in.Problems) == 0, ": none found", ""))
	for _, p := range in.Problems {
		w.line("  %s: %s\n    remedy: %s", either(p.Fatal, "error", "warning"), plain(p.What), plain(p.Remedy))
	}
}
