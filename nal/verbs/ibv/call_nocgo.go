//go:build !cgo

package ibv

import (
	"errors"
	"syscall"
)

func openLibrary(string) (func(string) function, error) {
	return nil, errors.New("this program was built without cgo")
}

func (function) invoke(_, _, _, _, _ uintptr) (uintptr, syscall.Errno) { return 0, syscall.ENOSYS }
