package sys

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// ReadWrite is the usual protection.
const ReadWrite = unix.PROT_READ | unix.PROT_WRITE

// Map maps size bytes of fd, shared, or fresh zeroed memory if fd is negative.
// Pages are taken only when touched, and a forked child inherits none of a file's.
func Map(fd, size, protection int) ([]byte, error) {
	flags := unix.MAP_SHARED
	if fd < 0 {
		flags = unix.MAP_PRIVATE | unix.MAP_ANONYMOUS | unix.MAP_NORESERVE
	}
	b, err := unix.Mmap(fd, 0, size, protection, flags)
	if err != nil {
		return nil, fmt.Errorf("mapping %d bytes: %w", size, err)
	}
	if fd >= 0 {
		_ = unix.Madvise(b, unix.MADV_DONTFORK) // only saves the child some memory
	} else {
		_ = unix.Madvise(b, unix.MADV_NOHUGEPAGE) // one touch could take 2 MiB; it fails where there are none
	}
	return b, nil
}

// Unmap undoes Map. A nil mapping is ignored.
func Unmap(b []byte) {
	if b != nil {
		_ = unix.Munmap(b) // fails only for what Map did not return
	}
}

// Discard gives a private mapping's pages back; they read as zero afterwards.
func Discard(b []byte) {
	_ = unix.Madvise(b, unix.MADV_DONTNEED) // locked pages stay, which is harmless
}

// CanMap reports whether the system would now give this process size bytes of memory.
func CanMap(size int) bool {
	b, err := unix.Mmap(-1, 0, size, ReadWrite, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	Unmap(b)
	return err == nil
}

// Populate gives part of a writable mapping its pages in one call, which is several times
// quicker than a fault for each. Before Linux 5.14 it does nothing.
func Populate(memory []byte) { _ = unix.Madvise(memory, unix.MADV_POPULATE_WRITE) }
