package settings

import (
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"
)

func read(t *testing.T, environ ...string) *Values {
	t.Helper()
	v, err := Read(environ)
	if err != nil {
		t.Fatal(err)
	}
	return v
}

func TestDefaults(t *testing.T) {
	v := read(t, "PTL_NALS= ", "PTL_TIMEOUT=")
	if !slices.Equal(v.NALs, []string{"shm", "verbs", "tcp"}) || v.NALsNamed || v.Timeout != 30*time.Second ||
		v.Checksum || v.LogLevel != slog.LevelWarn || v.ConfigDir != "" || v.TempDir != "/tmp" {
		t.Errorf("%+v", v)
	}
}

func TestValuesAsPeopleTypeThem(t *testing.T) {
	v := read(t, "PTL_NALS= UDP, self ,Shm\r\n", "PTL_IFACE_NAME=eth0, ib0", "PTL_LOG_LEVEL=Debug ", "PTL_PORT_RANGE=5000 - 5010",
		"PTL_CHECKSUM=Yes", "PTL_KEY_FILE=~/job.key", "HOME=/home/u", "XDG_CONFIG_HOME=relative")
	if !slices.Equal(v.NALs, []string{"shm", "udp"}) || !v.NALsNamed || !slices.Equal(v.Ifaces, []string{"eth0", "ib0"}) ||
		v.LogLevel != slog.LevelDebug || v.FirstPort != 5000 || v.LastPort != 5010 || !v.Checksum ||
		v.KeyFile != "/home/u/job.key" || v.ConfigDir != "/home/u/.config" {
		t.Errorf("%+v", v)
	}
	for text, want := range map[string]time.Duration{
		"5": 5 * time.Second, "0.5": 500 * time.Millisecond, "500 MS": 500 * time.Millisecond, "2m": 2 * time.Minute,
		"3s": 3 * time.Second, "1h": time.Hour, "1m30": 90 * time.Second,
	} {
		if got := read(t, "PTL_TIMEOUT="+text).Timeout; got != want {
			t.Errorf("%q is %v", text, got)
		}
	}
}

func TestAMistakeNamesItsVariable(t *testing.T) {
	for _, pair := range []string{
		"PTL_NALS=shm,tpc", "PTL_LOG_LEVEL=loud", "PTL_PORT_RANGE=80-90", "PTL_PORT_RANGE=6000-5000", "PTL_PORT_RANGE=5000-70000",
		"PTL_TIMEOUT=0", "PTL_TIMEOUT=-1", "PTL_TIMEOUT=soon", "PTL_TIMEOUT=1ms", "PTL_CHECKSUM=maybe",
	} {
		name, _, _ := strings.Cut(pair, "=")
		if _, err := Read([]string{pair}); err == nil || !strings.HasPrefix(err.Error(), name+"=") {
			t.Errorf("%s: %v", pair, err)
		}
	}
}
