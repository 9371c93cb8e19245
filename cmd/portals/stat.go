package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"portals/nal/status"
)

func statCommand(out *output) *cobra.Command {
	var watch bool
	var interval time.Duration
	var metrics string
	c := &cobra.Command{
		Use:   "stat [PID]",
		Short: "Show what your processes on this host are doing",
		Long: "Show the peers, credits and drops of your processes on this host.\n\n" +
			"With a PID, as ps shows it, also list each portal's oldest entries and unexpected headers.",
		Example:           "  portals stat\n  portals stat 4711 --watch\n  portals stat --metrics 9464",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeSources(func(process int, _ string) string { return strconv.Itoa(process) }),
		RunE: func(c *cobra.Command, args []string) (err error) {
			process := 0
			if len(args) > 0 {
				if process, err = strconv.Atoi(strings.TrimSpace(args[0])); err != nil || process <= 0 {
					return fmt.Errorf("%q is not a process id", args[0])
				}
			}
			switch {
			case interval <= 0:
				return errors.New("--interval must be above zero")
			case c.Flags().Changed("metrics"):
				return exportStat(c.Context(), out, metrics, process)
			}
			for {
				if err = stat(out, process); !watch || err != nil && !errors.Is(err, errReported) {
					return err
				}
				select {
				case <-c.Context().Done():
					return nil
				case <-time.After(interval):
				}
			}
		},
	}
	c.Flags().BoolVarP(&watch, "watch", "w", false, "repeat until interrupted")
	c.Flags().DurationVarP(&interval, "interval", "i", time.Second, "pause between repeats")
	c.Flags().StringVar(&metrics, "metrics", "", metricsHelp)
	c.MarkFlagsMutuallyExclusive("watch", "metrics")
	return c
}

func exportStat(ctx context.Context, out *output, address string, process int) error {
	url, stop, err := serveMetrics(address, process)
	if err != nil {
		return err
	}
	defer stop()
	if err = out.emit(map[string]string{"metrics": url}, func(w columns) { w.line("metrics are at %s", url) }); err == nil {
		<-ctx.Done()
	}
	return err
}

func stat(out *output, process int) error {
	answers, err := survey(process)
	if err != nil {
		return err
	}
	if len(answers) == 0 && process != 0 {
		return fmt.Errorf("process %d has no NI open, or is another user's, or is in another network namespace", process)
	}
	err = out.emit(answers, func(w columns) {
		if len(answers) == 0 {
			w.line("none of your processes has an NI open here")
		}
		for _, a := range answers {
			a.print(w, process != 0)
		}
	})
	if err == nil && slices.ContainsFunc(answers, func(a answer) bool { return a.Error != "" }) {
		return errReported
	}
	return err
}

// counted lists the counters that are not zero.
func counted(w columns, counters map[string]uint64) {
	for _, name := range slices.Sorted(maps.Keys(counters)) {
		if counters[name] != 0 {
			w.line("  %s\t%d", name, counters[name])
		}
	}
}

func (a answer) print(w columns, detailed bool) {
	defer w.line("")
	if a.Error != "" {
		w.line("process %d at %s: %s", a.Process, a.Address, a.Error)
		return
	}
	w.line("process %d (%s) at %s on %s", a.Process, plain(a.Program), a.Address, plain(a.Iface))
	counted(w, a.Stats)
	counted(w, a.Router)
	for _, g := range a.Gateways {
		w.line("  gateway %s\t%s", g.Address, g.State)
	}
	if len(a.Peers) > 0 {
		w.line("\n  PEER\tNAL\tAWAITING\tARRIVING\tQUEUED BYTES\tCREDIT USED")
	}
	for _, p := range a.Peers {
		credit := "-"
		if p.Credit > 0 {
			credit = fmt.Sprintf("%d of %d", p.CreditUsed, p.Credit)
		}
		w.line("  %s\t%s\t%d\t%d\t%d\t%s", p.Address,
			strings.Join(append([]string{p.NAL}, p.Route...), " via "), p.Awaiting, p.Arriving, p.QueuedBytes, credit)
	}
	for _, n := range a.NIs {
		w.line("\n  NI: %s, %s", either(n.Matching, "matching", "no matching"), either(n.Logical, "logical", "physical"))
		for _, p := range n.Portals {
			w.line("  portal %d%s: %d priority, %d overflow, %d unexpected",
				p.Index, either(p.Disabled, " (disabled)", ""), p.Priority.Count, p.Overflow.Count, p.Unexpected.Count)
			if detailed {
				printLists(w, p)
			}
		}
	}
}

func printLists(w columns, p status.Portal) {
	entry := func(e status.Entry) string {
		return fmt.Sprintf("match %s\tfrom %s\t%d bytes\tignore %s, uid %s, %s",
			e.MatchBits, e.Source, e.Length-min(e.Used, e.Length), e.IgnoreBits, e.UID, strings.Join(e.Options, " "))
	}
	printList(w, "priority", p.Priority, entry)
	printList(w, "overflow", p.Overflow, entry)
	printList(w, "unexpected", p.Unexpected, func(h status.Header) string {
		return fmt.Sprintf("match %s\tfrom %s\t%d bytes\t%s", h.MatchBits, h.Source, h.Length, h.Op)
	})
}

func printList[T any](w columns, name string, list status.List[T], describe func(T) string) {
	for _, item := range list.Oldest {
		w.line("    %s\t%s", name, describe(item))
	}
	if more := list.Count - len(list.Oldest); more > 0 {
		w.line("    %s\tand %d more", name, more)
	}
}
