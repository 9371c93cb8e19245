// Package settings declares the PTL_* environment variables, and reads them.
package settings

import (
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// Values are the settings of one interface.
type Values struct {
	NALs      []string // enabled besides self, best first
	NALsNamed bool     // the user chose them, so one that cannot open is an error
	Ifaces    []string // empty for the default interface
	LogLevel  slog.Level
	FirstPort uint16 // of the range for PTL_PID_ANY
	LastPort  uint16
}

// Setting is one environment variable.
type Setting struct {
	Name    string
	Default string
	Help    string
	// parse stores text, which is trimmed, and is Default unless given.
	parse func(v *Values, text string, given bool) error
}

// nals lists the NALs that can be chosen, best first.
var nals = []string{"shm"}

// Levels of logging beyond slog's own.
const (
	LevelTrace  = slog.LevelDebug - 4
	LevelSilent = slog.LevelError + 4
)

var levels = map[string]slog.Level{
	"silent": LevelSilent, "error": slog.LevelError, "warn": slog.LevelWarn, "warning": slog.LevelWarn,
	"info": slog.LevelInfo, "debug": slog.LevelDebug, "trace": LevelTrace,
}

// All declares every setting.
var All = []Setting{
	{"PTL_NALS", "shm", "The transports to use, separated by commas. self is always on.", parseNALs},
	{
		"PTL_IFACE_NAME", "", "Network interfaces, separated by commas; interface number n is the nth. " +
			"Unset, the one with the default route, or else loopback.",
		func(v *Values, text string, _ bool) error {
			v.Ifaces = list(text)
			return nil
		},
	},
	{
		"PTL_LOG_LEVEL", "warn", "What goes to standard error: silent, error, warn, info, debug or trace.",
		func(v *Values, text string, _ bool) error {
			level, ok := levels[strings.ToLower(text)]
			if !ok {
				return fmt.Errorf("choose silent, error, warn, info, debug or trace")
			}
			v.LogLevel = level
			return nil
		},
	},
	{"PTL_PORT_RANGE", "32768-60999", "The ports, FIRST-LAST, from which PTL_PID_ANY takes a pid.", parsePorts},
}

// Read parses the settings in environ, a list of NAME=value. A blank value is the
// same as none.
func Read(environ []string) (*Values, error) {
	v := new(Values)
	for _, s := range All {
		text := Lookup(environ, s.Name)
		given := text != ""
		if !given {
			text = s.Default
		}
		if err := s.parse(v, text, given); err != nil {
			return nil, fmt.Errorf("%s=%q: %w", s.Name, text, err)
		}
	}
	return v, nil
}

// Lookup returns the trimmed value of a variable in environ.
func Lookup(environ []string, name string) string {
	for _, pair := range environ {
		if text, ok := strings.CutPrefix(pair, name+"="); ok {
			return strings.TrimSpace(text)
		}
	}
	return ""
}

// list splits text at commas and white space.
func list(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

func parseNALs(v *Values, text string, given bool) error {
	names := list(strings.ToLower(text))
	for _, name := range names {
		if name != "self" && !slices.Contains(nals, name) {
			return fmt.Errorf("there is no NAL %q; choose from self, %s", name, strings.Join(nals, ", "))
		}
	}
	v.NALsNamed = given
	v.NALs = slices.DeleteFunc(slices.Clone(nals), func(name string) bool { return !slices.Contains(names, name) })
	return nil
}

func parsePorts(v *Values, text string, _ bool) error {
	from, to, isRange := strings.Cut(text, "-")
	if !isRange {
		to = from
	}
	first, err1 := strconv.ParseUint(strings.TrimSpace(from), 10, 16)
	last, err2 := strconv.ParseUint(strings.TrimSpace(to), 10, 16)
	if err1 != nil || err2 != nil || first < 1024 || first > last {
		return fmt.Errorf("give FIRST-LAST, rising, between 1024 and 65535")
	}
	v.FirstPort, v.LastPort = uint16(first), uint16(last)
	return nil
}
