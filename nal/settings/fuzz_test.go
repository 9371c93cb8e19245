package settings_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode"

	"portals/nal"
	"portals/nal/key"
	"portals/nal/settings"
)

// FuzzSettings gives one text to everything that reads what a user types: each
// setting, a variable's name, an address and the key file.
func FuzzSettings(f *testing.F) {
	for _, text := range []string{
		"shm, TCP", "lo,eth0", "Debug", "10.2.0.0/16 via 10.1.0.253, 10.1.0.254:7; default via 10.1.0.1", "2000-3000", "1.5 m",
		"yes", "~/key", "\ufeffsecret\r\n", "192.0.2.7:40123", "TIMEOT", strings.Repeat("k", 4096), strings.Repeat("k", 4097),
	} {
		f.Add(text)
	}
	file := filepath.Join(f.TempDir(), "key")
	f.Fuzz(func(t *testing.T, text string) {
		for _, s := range settings.All {
			checkSetting(t, s.Name, text)
		}
		checkName(t, "PTL_"+text)
		if a, err := nal.ParseAddr(text); err == nil {
			if again, err := nal.ParseAddr(a.String()); again != a || strings.Count(text, ":") != 1 {
				t.Errorf("the address %v reads back as %v: %v", a, again, err)
			}
		}
		checkKeyFile(t, file, text)
	})
}

func checkSetting(t *testing.T, name, text string) {
	v, err := settings.Read([]string{name + "=" + text})
	if padded, _ := settings.Read([]string{name + "= " + text + "\r\n"}); !reflect.DeepEqual(v, padded) {
		t.Errorf("white space changes %s from %+v to %+v", name, v, padded)
	}
	if err != nil {
		if message := err.Error(); !strings.HasPrefix(message, name+"=") || strings.ContainsFunc(message, unicode.IsControl) {
			t.Errorf("the refusal is not a line that names %s: %q", name, message)
		}
		return
	}
	unknown := func(name string) bool { return !slices.Contains(settings.NALs(), name) }
	if v.Timeout < settings.MinTimeout || v.FirstPort < nal.WellKnownPids || v.FirstPort > v.LastPort ||
		slices.ContainsFunc(v.NALs, unknown) || slices.Contains(v.Ifaces, "") {
		t.Errorf("%s gives %+v", name, v)
	}
	checkRoutes(t, v.Routes)
}

func checkRoutes(t *testing.T, routes []settings.Route) {
	text := "PTL_ROUTES="
	for i, r := range routes {
		if r.Network != r.Network.Masked() || len(r.Gateways) == 0 || i > 0 && r.Network.Bits() > routes[i-1].Network.Bits() {
			t.Errorf("route %d of %v is malformed or out of order", i, routes)
		}
		text += fmt.Sprintf(" %v via", r.Network)
		for _, g := range r.Gateways {
			if g.PID >= nal.WellKnownPids {
				t.Errorf("a gateway has pid %d", g.PID)
			}
			text += fmt.Sprint(" ", nal.AddrAt(g.IP, g.PID))
		}
	}
	if again, err := settings.Read([]string{text}); err != nil || !reflect.DeepEqual(again.Routes, routes) {
		t.Errorf("%s does not read back: %v", text, err)
	}
}

func checkName(t *testing.T, name string) {
	declared := func(name string) bool {
		return slices.ContainsFunc(settings.All, func(s settings.Setting) bool { return s.Name == name })
	}
	name, _, _ = strings.Cut(name, "=")
	v, err := settings.Read([]string{name + "="})
	if err != nil || declared(name) != (len(v.Unknown) == 0) {
		t.Fatalf("%q gives %+v: %v", name, v, err)
	}
	for _, u := range v.Unknown {
		if u.Name != name || u.Suggestion != "" && !declared(u.Suggestion) {
			t.Errorf("%q gives %+v", name, u)
		}
	}
}

// checkKeyFile holds that a key means the same in a file as in PTL_KEY.
func checkKeyFile(t *testing.T, file, text string) {
	_ = os.Remove(file) // truncating it would wait for the disk
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	want := settings.Lookup([]string{"PTL_KEY=" + strings.TrimPrefix(text, "\ufeff")}, "PTL_KEY")
	if len(text) > 4096 {
		want = ""
	}
	got, _, err := key.Load(&settings.Values{KeyFile: file})
	if !bytes.Equal(got, []byte(want)) || (err != nil) != (want == "") {
		t.Errorf("the key is %q, not %q: %v", got, want, err)
	}
}
