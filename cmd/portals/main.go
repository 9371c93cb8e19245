// Command portals inspects Portals processes and their network, and is the gateway between networks.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

// version is set by the build.
var version = "unknown"

// errReported ends a command whose output has said what failed.
var errReported = errors.New("the failure has been reported")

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
