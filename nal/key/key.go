// Package key finds the secret that the processes of a job share.
package key

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"portals/nal/settings"
	"portals/nal/sys"
)

// maxSize is the most that a key file may hold.
const maxSize = 4096

// Loader returns a function that calls Load until it succeeds, and then remembers.
func Loader(v *settings.Values) func() ([]byte, error) {
	var key []byte
	return func() (_ []byte, err error) {
		if key == nil {
			key, _, err = Load(v)
		}
		return key, err
	}
}

// Load returns the key, and the setting or file that it came from. That is PTL_KEY,
// else PTL_KEY_FILE, else a file in the user's configuration folder. A missing file
// is made. If the last cannot be, a temporary file serves for this host alone.
func Load(v *settings.Values) (key []byte, origin string, err error) {
	if v.Key != "" {
		return []byte(v.Key), "PTL_KEY", nil
	}
	for _, origin = range Files(v) {
		if key, err = read(origin); !absent(err) {
			break
		}
		if err = publish(origin); err == nil {
			key, err = read(origin) // a rank that raced us may have won
			break
		}
	}
	if err != nil {
		return nil, origin, fmt.Errorf("key file %q: %w", origin, err)
	}
	return key, origin, nil
}

// Files returns where Load looks for a key file, in order.
func Files(v *settings.Values) []string {
	if v.KeyFile != "" {
		return []string{v.KeyFile}
	}
	local := filepath.Join(v.TempDir, fmt.Sprintf("portals-%d.key", os.Geteuid()))
	if v.ConfigDir == "" {
		return []string{local}
	}
	return []string{filepath.Join(v.ConfigDir, "portals", "key"), local}
}

var errHidden = errors.New("its folder cannot be searched")

// absent reports whether an error from read means that there is no file.
func absent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, errHidden)
}

func read(path string) ([]byte, error) {
	if entry, err := os.Lstat(path); errors.Is(err, fs.ErrPermission) {
		return nil, errHidden
	} else if err == nil { // it may be another user's link to a file of ours that they know
		if err := checkOwner(entry); err != nil {
			return nil, err
		}
	}
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // a FIFO must not hang us
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	if err := checkPrivate(info); err != nil {
		return nil, err
	}
	text, err := io.ReadAll(io.LimitReader(f, maxSize+1))
	switch key := bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\ufeff"))); {
	case err != nil:
		return nil, err
	case len(text) > maxSize:
		return nil, fmt.Errorf("it is longer than %d bytes", maxSize)
	case len(key) == 0:
		return nil, errors.New("it is empty; remove it to have a new key made")
	default:
		return key, nil
	}
}

func checkPrivate(info fs.FileInfo) error {
	if !info.Mode().IsRegular() {
		return errors.New("it is not a regular file")
	}
	if mode := info.Mode().Perm(); mode&0o077 != 0 {
		return fmt.Errorf("other users have access to it (mode %03o); run chmod 600 on it", uint32(mode))
	}
	return checkOwner(info)
}

func checkOwner(info fs.FileInfo) error {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok && stat.Uid != 0 && int(stat.Uid) != os.Geteuid() {
		return fmt.Errorf("it belongs to another user (uid %d)", stat.Uid)
	}
	return nil
}

// publish puts a new key at path, whole or not at all, unless one is there by then.
// link(2) does that even over NFS.
func publish(path string) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	f, err := os.CreateTemp(dir, ".portals-key-*")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(f.Name()) }()
	err = sys.Unsignalled(func() error {
		_, err := f.WriteString(rand.Text() + rand.Text() + "\n")
		return err
	})
	if err = errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	if err := os.Link(f.Name(), path); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}
