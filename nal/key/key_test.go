package key

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"portals/nal/settings"
)

func load(t *testing.T, environ ...string) (key, origin string, err error) {
	v, err := settings.Read(append(environ, "TMPDIR=/nonexistent"))
	if err != nil {
		t.Error(err)
	}
	b, origin, err := Load(v)
	return string(b), origin, err
}

func write(t *testing.T, text string, mode os.FileMode) string {
	path := filepath.Join(t.TempDir(), "key")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.Chmod(path, mode); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestRacingRanksAgreeOnAPrivateFile(t *testing.T) {
	home := t.TempDir()
	var keys [16]string
	var group sync.WaitGroup
	for i := range keys {
		group.Go(func() {
			var err error
			if keys[i], _, err = load(t, "HOME="+home); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	for _, key := range keys {
		if key != keys[0] || len(key) < 32 {
			t.Fatalf("keys: %q", keys)
		}
	}
	dir := filepath.Join(home, ".config", "portals")
	entries, _ := os.ReadDir(dir)
	if info, err := os.Stat(filepath.Join(dir, "key")); err != nil || info.Mode() != 0o600 || len(entries) != 1 {
		t.Errorf("the folder holds %v; %v, %v", entries, info, err)
	}
	if other, _, _ := load(t, "XDG_CONFIG_HOME="+t.TempDir(), "HOME="+home); other == keys[0] || other == "" {
		t.Errorf("another folder gave the key %q", other)
	}
}

func TestAFileAndTheVariableGiveTheSameKey(t *testing.T) {
	for _, text := range []string{"a b", "a b\n", " a b \r\n", "\ufeffa b\r\n"} {
		if key, _, err := load(t, "PTL_KEY_FILE="+write(t, text, 0o400)); key != "a b" {
			t.Errorf("%q gave %q, %v", text, key, err)
		}
	}
	if key, origin, _ := load(t, "PTL_KEY= a b\n", "PTL_KEY_FILE="+write(t, "other", 0o600)); key != "a b" || origin != "PTL_KEY" {
		t.Errorf("got %q from %s", key, origin)
	}
}

func TestWithoutAWritableHomeTheHostStillAgrees(t *testing.T) {
	temp := "TMPDIR=" + t.TempDir()
	first, _, err := load(t, temp, "HOME="+write(t, "not a folder", 0o600))
	if second, _, _ := load(t, temp); err != nil || first != second {
		t.Errorf("%q and %q, %v", first, second, err)
	}
}

func TestABadFileIsNamedWithItsFault(t *testing.T) {
	fifo := filepath.Join(t.TempDir(), "fifo")
	if err := syscall.Mkfifo(fifo, 0o600); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{
		write(t, "secret", 0o644):                       "chmod 600",
		write(t, " \n", 0o600):                          "empty",
		write(t, strings.Repeat("x", maxSize+1), 0o600): "longer than",
		write(t, "secret", 0o600) + "/key":              "not a directory",
		t.TempDir():                                     "not a regular file",
		fifo:                                            "not a regular file",
	} {
		if _, _, err := load(t, "PTL_KEY_FILE="+path); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), path) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAnotherUsersFileOrLinkIsRefused(t *testing.T) {
	link := filepath.Join(t.TempDir(), "link")
	if err := os.Symlink(write(t, "secret", 0o600), link); err != nil {
		t.Fatal(err)
	}
	if key, _, err := load(t, "PTL_KEY_FILE="+link); key != "secret" {
		t.Errorf("one's own link: %v", err)
	}
	for _, path := range []string{link, write(t, "secret", 0o600)} {
		if err := os.Lchown(path, os.Geteuid()+1, -1); err != nil {
			t.Skip("giving a file away needs root:", err)
		}
		if _, _, err := load(t, "PTL_KEY_FILE="+path); err == nil || !strings.Contains(err.Error(), "another user") {
			t.Errorf("%s: %v", path, err)
		}
	}
}
