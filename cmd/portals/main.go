// Command portals inspects Portals processes and their network, and is the gateway between networks.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"text/tabwriter"

	"github.com/spf13/cobra"
)

// version is set by the build.
var version = "unknown"

// errReported ends a command whose output has said what failed.
var errReported = errors.New("the failure has been reported")

// output is where a command's results go.
type output struct {
	io.Writer
	json bool
}

// emit prints value as a line of JSON, or has text write it in columns that end at tabs.
func (o *output) emit(value any, text func(w columns)) error {
	if o.json {
		return json.NewEncoder(o).Encode(value)
	}
	w := tabwriter.NewWriter(o, 0, 0, 2, ' ', 0)
	text(columns{w})
	return w.Flush()
}

type columns struct{ w *tabwriter.Writer }

func (c columns) line(format string, args ...any) {
	_, _ = fmt.Fprintf(c.w, format+"\n", args...) // Flush reports a failure
}

// plain quotes text if it holds anything that a terminal would act on.
func plain(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) || r == '\ufffd' }) {
		return strconv.Quote(text)
	}
	return text
}

func main() {
	out := &output{Writer: os.Stdout}
	root := &cobra.Command{
		Use: "portals", Short: "Inspect Portals processes and their network, or be a gateway", Version: version,
		SilenceUsage: true, SilenceErrors: true,
	}
	root.PersistentFlags().BoolVar(&out.json, "json", false, "print JSON, one value a line")
	root.AddCommand(infoCommand(out), pingCommand(out), statCommand(out), routerCommand(out))

	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process
	err := root.ExecuteContext(ctx)
	switch {
	case err == nil:
		return
	case errors.Is(err, errReported):
	case out.json:
		_ = out.emit(map[string]string{"error": err.Error()}, nil) // the exit status says it too
	default:
		fmt.Fprintln(os.Stderr, "portals:", err)
	}
	os.Exit(1)
}
