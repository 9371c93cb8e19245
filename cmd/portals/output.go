package main

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
)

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

func either(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}
