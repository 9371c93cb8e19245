package sys

import (
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// owned has a bit for each descriptor that the library holds. A forked child,
// which has no Go runtime, closes them so that it keeps no dead peer's socket open.
var owned []uint64

// TrackDescriptors makes Own and Close maintain bitmap. It is called before
// anything else in this package.
func TrackDescriptors(bitmap []uint64) { owned = bitmap }

// Own wraps every call that makes a descriptor: fd, err := Own(unix.Socket(...)).
// The descriptor must be close-on-exec, and is later given to Close.
func Own(fd int, err error) (int, error) {
	if err == nil && fd/64 < len(owned) {
		atomic.OrUint64(&owned[fd/64], 1<<(fd%64))
	}
	return fd, err
}

// Close closes a descriptor from Own. A negative one is ignored.
func Close(fd int) {
	if fd < 0 {
		return
	}
	Disown(fd)
	_ = unix.Close(fd) // Linux frees the descriptor whatever it returns
}

// Disown undoes Own for a descriptor that other code is about to close.
func Disown(fd int) {
	if fd/64 < len(owned) {
		atomic.AndUint64(&owned[fd/64], ^uint64(1<<(fd%64)))
	}
}
