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
	"portals/nal/network"
	"portals/nal/settings"
	"portals/nal/status"
	"portals/nal/sys"
)

const maxPings = 1_000_000

type pingOptions struct {
	count             int
	interval, timeout time.Duration
}

// pingResult gives times in microseconds.
type pingResult struct {
	Target  string    `json:"target"`
	From    string    `json:"from"`
	NAL     string    `json:"nal,omitempty"`
	Route   []string  `json:"route"`
	Carrier string    `json:"gateway_nal,omitempty"` // to the first gateway
	Connect float64   `json:"connect_us,omitempty"`
	Times   []float64 `json:"round_trips_us"`
	Error   string    `json:"error,omitempty"`
}

func pingCommand(out *output) *cobra.Command {
	var o pingOptions
	c := &cobra.Command{
		Use:   "ping NID:PID",
		Short: "Time round trips to a process, or say why it cannot be reached",
		Long: "Time round trips to a process, or say why it cannot be reached.\n\n" +
			"Any process with an open NI answers, and its program sees nothing of it.\n" +
			"Unless PTL_NALS is set, every NAL is tried, best first.",
		Example:           "  portals ping 192.0.2.7:40123\n  PTL_NALS=udp portals ping -c 1000 -i 0 --json 192.0.2.7:77",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeSources(func(_ int, address string) string { return address }),
		RunE: func(c *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("name the process as NID:PID, which portals stat shows on its host")
			}
			target, err := nal.ParseAddr(args[0])
			if err != nil {
				return err
			}
			if o.count < 1 || o.count > maxPings || o.interval < 0 || o.interval > time.Hour || o.timeout < settings.MinTimeout || o.timeout > time.Hour {
				return fmt.Errorf("--count goes from 1 to %d, --interval from 0 to 1h, and --timeout from %v to 1h", maxPings, settings.MinTimeout)
			}
			r, err := ping(c.Context(), target, o)
			if err == nil {
				err = out.emit(r, r.print)
			}
			if err == nil && r.Error != "" {
				return errReported
			}
			return err
		},
	}
	c.Flags().IntVarP(&o.count, "count", "c", 5, "round trips to time")
	c.Flags().DurationVarP(&o.interval, "interval", "i", 0, "pause between them")
	c.Flags().DurationVarP(&o.timeout, "timeout", "t", 10*time.Second, "how long to wait for each answer")
	return c
}

func ping(ctx context.Context, target nal.Addr, o pingOptions) (*pingResult, error) {
	values, err := settings.Read(os.Environ())
	if err != nil {
		return nil, err
	}
	if values.Timeout = o.timeout; !values.NALsNamed {
		values.NALs = settings.NALs()
	}
	iface, err := network.Choose(values.Ifaces, 0)
	if err != nil {
		return nil, err
	}
	st, err := newStation(ctx)
	if err != nil {
		return nil, err
	}
	defer st.close()
	h, n, err := st.open(values, iface, network.AnyPID)
	if err != nil {
		return nil, err
	}
	r := &pingResult{Target: target.String(), From: h.Addr.String(), Route: []string{}, Times: []float64{}}
	n.Failed = func(peer nal.Addr, cause error) {
		if peer == target {
			r.Error = cause.Error()
		}
	}
	for i := 0; i <= o.count && r.Error == ""; i++ { // the first also connects
		took, err := roundTrip(ctx, st, n, target, o.timeout)
		microseconds := float64(took) / float64(time.Microsecond)
		switch s := n.Existing(target); {
		case ctx.Err() != nil && i > 1:
			return r, nil
		case err != nil && r.Error == "":
			r.Error = err.Error()
		case err != nil:
		case i > 0:
			r.Times = append(r.Times, microseconds)
		case s != nil:
			r.Connect, r.NAL = microseconds, s.NAL()
			r.trace(n.Report().Peers)
		}
		if err == nil && o.interval > 0 && i > 0 && i < o.count {
			st.run(sys.Now()+o.interval, func() bool { return ctx.Err() != nil })
		}
	}
	return r, nil
}

// trace fills in the route from the pinger's peers, of which only the target can be routed.
func (r *pingResult) trace(peers []status.Peer) {
	for _, p := range peers {
		r.Route = append(r.Route, p.Route...)
	}
	for _, p := range peers {
		if len(r.Route) > 0 && p.Address == r.Route[0] {
			r.Carrier = p.NAL
		}
	}
}

func roundTrip(ctx context.Context, st *station, n *network.Network, target nal.Addr, timeout time.Duration) (took time.Duration, err error) {
	err = fmt.Errorf("no answer within %v: the process may be stopped, or a firewall may drop its port", timeout)
	start, done := sys.Now(), false
	st.completed = func(_ *nal.Msg, r nal.Result) {
		if took, done, err = sys.Now()-start, true, nil; r.Fail != nal.OK {
			err = errors.New("the connection was lost")
		}
	}
	if s := n.To(target); s != nil {
		s.Send(nal.NewProbe())
		st.run(start+timeout, func() bool { return done || ctx.Err() != nil })
	}
	if !done && ctx.Err() != nil {
		return 0, errors.New("interrupted")
	}
	return took, err
}

func (r *pingResult) print(w columns) {
	if r.NAL != "" {
		route := "over " + r.NAL + ", directly"
		if len(r.Route) > 0 {
			route = "over " + r.Carrier + ", through " + strings.Join(r.Route, ", then ")
		}
		w.line("%s answers %s %s; connecting took %.0f µs", r.Target, r.From, route, r.Connect)
	}
	if times := slices.Sorted(slices.Values(r.Times)); len(times) > 0 {
		w.line("%d round trips: least %.1f, median %.1f, most %.1f µs", len(times), times[0], times[len(times)/2], times[len(times)-1])
	}
	if r.Error != "" {
		w.line("%s cannot be reached from %s: %s", r.Target, r.From, r.Error)
	}
}
