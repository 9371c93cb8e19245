package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"portals/nal"
	"portals/nal/key"
	"portals/nal/network"
	"portals/nal/route"
	"portals/nal/settings"
	"portals/nal/status"
	"portals/nal/sys"
)

const (
	// drainQuiet is how long a draining router must have forwarded nothing.
	drainQuiet = 200 * time.Millisecond
	maxBuffer  = 1 << 20 // MiB
)

type routerOptions struct {
	ifaces         []string
	pid            uint32
	credit, buffer int // KiB, MiB
	drain          time.Duration
	metrics        string
}

// listener is an interface on which the router is ready.
type listener struct {
	Iface   string   `json:"iface"`
	Address string   `json:"address"`
	NALs    []string `json:"nals"`
}

func routerCommand(out *output) *cobra.Command {
	var o routerOptions
	c := &cobra.Command{
		Use:   "router --iface A --iface B",
		Short: "Be a gateway between networks",
		Long: "Forward between networks, for the processes that hold the key and name this host in PTL_ROUTES.\n\n" +
			"The router's own PTL_ROUTES leads to networks that are further away. On SIGTERM it\n" +
			"asks its peers to move to another gateway, and passes on what it holds.",
		Example: "  portals router --iface eth0 --iface eth1\n" +
			"  portals router --iface eth0=tcp --iface ib0=verbs --metrics 9464",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(c *cobra.Command, _ []string) error {
			switch {
			case len(o.ifaces) == 0:
				return errors.New("name the interfaces, as in --iface eth0 --iface eth1")
			case o.pid >= nal.WellKnownPids:
				return fmt.Errorf("--pid must be below %d", nal.WellKnownPids)
			case o.credit < route.MinCredit>>10 || o.credit > route.MaxCredit>>10:
				return fmt.Errorf("--credit goes from %d to %d KiB", route.MinCredit>>10, route.MaxCredit>>10)
			case o.buffer < 1 || o.buffer > maxBuffer || o.buffer<<10 < o.credit:
				return fmt.Errorf("--buffer goes from 1 to %d MiB, and must hold one --credit", maxBuffer)
			case o.drain < 0 || o.drain > time.Hour:
				return errors.New("--drain goes from 0 to 1h")
			}
			return runRouter(c.Context(), out, o)
		},
	}
	flags := c.Flags()
	flags.StringArrayVar(&o.ifaces, "iface", nil, "an interface, as `NAME[=NAL,...]`; the NALs are those of PTL_NALS unless given")
	flags.Uint32Var(&o.pid, "pid", settings.GatewayPID, "the well-known pid")
	flags.IntVar(&o.credit, "credit", 2048, "`KiB` that a pair of processes may have on their way, in each direction")
	flags.IntVar(&o.buffer, "buffer", 256, "`MiB` that may wait for slow receivers, in all")
	flags.DurationVar(&o.drain, "drain", 10*time.Second, "how long to go on forwarding after SIGTERM, at most")
	flags.StringVar(&o.metrics, "metrics", "", metricsHelp)
	return c
}

// openSide opens the interface that an --iface describes.
func openSide(st *station, values settings.Values, option string, pid uint32) (route.Iface, listener, error) {
	name, nals, named := strings.Cut(option, "=")
	if named {
		chosen, err := settings.Read([]string{"PTL_NALS=" + nals})
		if err != nil {
			return route.Iface{}, listener{}, errors.Unwrap(err)
		}
		values.NALs, values.NALsNamed = chosen.NALs, true
	}
	values.NALs = slices.DeleteFunc(slices.Clone(values.NALs), func(name string) bool { return name == "shm" })
	values.Routes = nil // they belong to all the interfaces together
	iface, err := network.Named(strings.TrimSpace(name))
	if err != nil {
		return route.Iface{}, listener{}, err
	}
	h, n, err := st.open(&values, iface, pid)
	if err != nil {
		return route.Iface{}, listener{}, err
	}
	return n.Carriers(), listener{iface.Name, h.Addr.String(), n.Names()[1:]}, nil
}

func runRouter(ctx context.Context, out *output, o routerOptions) error {
	values, err := settings.Read(os.Environ())
	if err != nil {
		return err
	}
	if _, _, err := key.Load(values); err != nil { // better now than at the first peer
		return err
	}
	st, err := newStation(ctx)
	if err != nil {
		return err
	}
	defer st.close()
	var ready struct {
		Listening []listener `json:"listening"`
		Metrics   string     `json:"metrics,omitempty"`
	}
	var sides []route.Iface
	for _, option := range o.ifaces {
		side, l, err := openSide(st, *values, option, o.pid)
		if err != nil {
			return fmt.Errorf("--iface %q: %w", option, err)
		}
		sides, ready.Listening = append(sides, side), append(ready.Listening, l)
	}
	relay, err := route.NewRouter(sides, values.Routes, route.Limits{Credit: uint32(o.credit) << 10, Buffer: o.buffer << 20})
	if err != nil {
		return err
	}
	defer relay.Close()
	st.transports = slices.Insert(st.transports, 0, nal.Transport(relay))
	for _, side := range sides {
		defer status.Serve(side.Host, func() *status.Report {
			r := status.Describe(side.Host)
			relay.Describe(r)
			return r
		})()
	}
	if o.metrics != "" {
		var stop func()
		if ready.Metrics, stop, err = serveMetrics(o.metrics, os.Getpid()); err != nil {
			return err
		}
		defer stop()
	}
	err = out.emit(ready, func(w columns) {
		for _, l := range ready.Listening {
			w.line("routing on %s\tat %s\tover %s", plain(l.Iface), l.Address, strings.Join(l.NALs, ", "))
		}
		if ready.Metrics != "" {
			w.line("metrics are at %s", ready.Metrics)
		}
	})
	if err == nil {
		st.run(sys.Never, func() bool { return ctx.Err() != nil })
		drain(st, relay, sys.Now()+o.drain)
	}
	return err
}

// drain forwards until the traffic has moved elsewhere or stopped, or the deadline.
func drain(st *station, relay *route.Relay, deadline sys.Time) {
	relay.Drain()
	for quiet := false; !quiet && sys.Now() < deadline; {
		before, _ := relay.Traffic()
		st.run(min(deadline, sys.Now()+drainQuiet), func() bool { return false })
		after, delivered := relay.Traffic()
		quiet = after == before && delivered
	}
}
