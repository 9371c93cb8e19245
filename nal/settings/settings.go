// Package settings declares the PTL_* environment variables, and reads them.
package settings

import (
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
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
	Timeout   time.Duration
	Checksum  bool // of payloads
	Key       string
	KeyFile   string
	Routes    []Route // longest prefix first
	Unknown   []Unknown

	// Where a key file goes by default. ConfigDir is empty for a user with no home.
	ConfigDir string
	TempDir   string
}

// Setting is one environment variable.
type Setting struct {
	Name    string
	Default string
	Help    string
	Secret  bool // its value must not be shown
	// parse stores text, which is trimmed, and is Default unless given.
	parse func(v *Values, text string, given bool) error
}

// nals lists the NALs that can be chosen, best first.
var nals = []string{"shm", "verbs", "tcp", "udp"}

// NALs returns the NALs that can be chosen, best first.
func NALs() []string { return slices.Clone(nals) }

// HasFallback reports whether another NAL is enabled after the one named.
func (v *Values) HasFallback(name string) bool { return slices.Index(v.NALs, name) < len(v.NALs)-1 }

// MinTimeout is the least that PTL_TIMEOUT can be.
const MinTimeout = 100 * time.Millisecond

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
	{
		Name: "PTL_NALS", Default: "shm,verbs,tcp", parse: parseNALs,
		Help: "The transports to use, separated by commas. self is always on.",
	},
	{
		Name: "PTL_IFACE_NAME",
		Help: "Network interfaces, separated by commas; interface number n is the nth. " +
			"Unset, one with RDMA, else the one with the default route, else any other.",
		parse: func(v *Values, text string, _ bool) error {
			v.Ifaces = list(text)
			return nil
		},
	},
	{
		Name: "PTL_LOG_LEVEL", Default: "warn",
		Help: "What goes to standard error: silent, error, warn, info, debug or trace.",
		parse: func(v *Values, text string, _ bool) error {
			level, ok := levels[strings.ToLower(text)]
			if !ok {
				return fmt.Errorf("choose silent, error, warn, info, debug or trace")
			}
			v.LogLevel = level
			return nil
		},
	},
	{
		Name: "PTL_ROUTES", parse: parseRoutes,
		Help: "The gateways to other networks, as in 10.2.0.0/16 via 10.1.0.253, 10.1.0.254; default via 10.1.0.1.",
	},
	{
		Name: "PTL_PORT_RANGE", Default: "32768-60999", parse: parsePorts,
		Help: "The ports, FIRST-LAST, from which PTL_PID_ANY takes a pid.",
	},
	{
		Name: "PTL_TIMEOUT", Default: "30s", parse: parseTimeout,
		Help: "How long a peer on the network may stay silent before its pending operations fail. " +
			"Seconds, or a number with a unit such as 500ms or 2m.",
	},
	{
		Name: "PTL_CHECKSUM", Default: "off", parse: parseChecksum,
		Help: "on to checksum payloads on the network, as headers always are. Either end can ask for it.",
	},
	{
		Name: "PTL_BACKTRACE", Default: "off",
		Help: "on, before the first PtlInit, for tracebacks with C and Go frames: in a crash of the engine, " +
			"and on SIGQUIT. Every call becomes slow.",
		parse: func(_ *Values, text string, _ bool) error {
			_, err := Switch(text)
			return err
		},
	},
	{
		Name: "PTL_KEY", Secret: true,
		Help: "The key that peers on the network must hold. Unset, it is read from the key file.",
		parse: func(v *Values, text string, _ bool) error {
			v.Key = text
			return nil
		},
	},
	{
		Name: "PTL_KEY_FILE",
		Help: "The key file, made when first needed. Unset, portals/key in XDG_CONFIG_HOME or ~/.config.",
		parse: func(v *Values, text string, _ bool) error {
			v.KeyFile = text
			return nil
		},
	},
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
	v.findFolders(environ)
	v.Unknown = unknown(environ)
	return v, nil
}

// findFolders follows the XDG Base Directory rules, by which a relative path is void.
func (v *Values) findFolders(environ []string) {
	home := Lookup(environ, "HOME")
	if v.ConfigDir = Lookup(environ, "XDG_CONFIG_HOME"); !filepath.IsAbs(v.ConfigDir) {
		if v.ConfigDir = ""; filepath.IsAbs(home) {
			v.ConfigDir = filepath.Join(home, ".config")
		}
	}
	if v.TempDir = Lookup(environ, "TMPDIR"); !filepath.IsAbs(v.TempDir) {
		v.TempDir = "/tmp"
	}
	if rest, ok := strings.CutPrefix(v.KeyFile, "~/"); ok && home != "" {
		v.KeyFile = filepath.Join(home, rest)
	}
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

func parseTimeout(v *Values, text string, _ bool) error {
	const most = 10000 * time.Hour
	text = strings.Join(strings.Fields(strings.ToLower(text)), "")
	d, err := time.ParseDuration(text + "s")
	if err != nil || strings.HasSuffix(text, "m") {
		d, err = time.ParseDuration(text)
	}
	if err != nil || d < MinTimeout || d > most {
		return fmt.Errorf("give seconds, or a time such as 500ms or 2m, from 100ms to 10000h")
	}
	v.Timeout = d
	return nil
}

func parseChecksum(v *Values, text string, _ bool) (err error) {
	v.Checksum, err = Switch(text)
	return err
}

// Switch reads a setting that is on or off.
func Switch(text string) (on bool, err error) {
	switch strings.ToLower(text) {
	case "on", "yes", "y", "true", "1":
		return true, nil
	case "off", "no", "n", "false", "0":
		return false, nil
	}
	return false, fmt.Errorf("choose on or off")
}
