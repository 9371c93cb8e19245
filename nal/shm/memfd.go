package shm

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"portals/nal"
	"portals/nal/sys"
)

// createMemory returns a mapped file that has no name and cannot change its size.
// If it is ours alone, no other mapping can write to it.
func createMemory(name string, size int, oursAlone bool) (fd int, mapping []byte, err error) {
	if fd, err = sys.Own(unix.MemfdCreate(name, unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)); err != nil {
		return -1, nil, fmt.Errorf("creating shared memory: %w", err)
	}
	err = sys.Unsignalled(func() error { return unix.Ftruncate(fd, int64(size)) })
	if errors.Is(err, unix.EFBIG) {
		err = fmt.Errorf("%w: it needs %d KiB, and counts as a file (%w); raise ulimit -f", nal.ErrUnavailable, (size+1023)>>10, err)
	} else if err == nil {
		mapping, err = sys.Map(fd, size, sys.ReadWrite)
	}
	if err == nil && oursAlone {
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_FUTURE_WRITE) // from Linux 5.1 on
	}
	if err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK|unix.F_SEAL_GROW|unix.F_SEAL_SEAL)
	}
	if err != nil {
		sys.Unmap(mapping)
		sys.Close(fd)
		return -1, nil, fmt.Errorf("preparing shared memory: %w", err)
	}
	return fd, mapping, nil
}

// adoptMemory maps a peer's file, once it is sure that no page of it can vanish.
func adoptMemory(fd, size, protection int) ([]byte, error) {
	var stat unix.Stat_t
	seals, err := unix.FcntlInt(uintptr(fd), unix.F_GET_SEALS, 0)
	if err != nil || seals&unix.F_SEAL_SHRINK == 0 || unix.Fstat(fd, &stat) != nil || stat.Size != int64(size) {
		return nil, fmt.Errorf("%w: its shared memory is unsealed or of the wrong size", nal.ErrProtocol)
	}
	return sys.Map(fd, size, protection)
}
