package core

import (
	"errors"
	"fmt"
	"syscall"

	"portals/nal/network"
)

// Code is one of the API's return codes. On its own, as an error, it is an outcome
// that needs no explaining, such as EQEmpty.
type Code uint8

// The codes.
const (
	OK Code = iota
	ArgInvalid
	CTNoneReached
	EQDropped
	EQEmpty
	Fail
	_ // PTL_IGNORED
	InUse
	ListTooLong
	NoInit
	NoSpace
	PIDInUse
	PTFull
	PTEQNeeded
	PTInUse
	Aborted
	Interrupted
)

func (c Code) Error() string { return fmt.Sprintf("Portals code %d", uint8(c)) }

// failure is a Code with its reason.
type failure struct {
	code Code
	text string
}

func (f *failure) Error() string { return f.text }
func (f *failure) Unwrap() error { return f.code }

// Errorf returns an error that has a code.
func Errorf(code Code, format string, args ...any) error {
	return &failure{code, fmt.Sprintf(format, args...)}
}

func invalid(format string, args ...any) error { return Errorf(ArgInvalid, format, args...) }

var (
	errNoInit      = Errorf(NoInit, "PtlInit has not been called")
	errAborted     = Errorf(Aborted, "PtlAbort has been called")
	errInterrupted = Errorf(Interrupted, "another thread freed the object that this one was waiting on")
)

// CodeOf returns the code for an error from this package.
func CodeOf(err error) Code {
	var code Code
	switch {
	case err == nil:
		return OK
	case errors.As(err, &code):
		return code
	case errors.Is(err, syscall.EADDRINUSE):
		return PIDInUse
	case errors.Is(err, network.ErrNoIface):
		return ArgInvalid
	}
	for _, exhausted := range []error{network.ErrNoPorts, syscall.EMFILE, syscall.ENFILE, syscall.ENOMEM} {
		if errors.Is(err, exhausted) {
			return NoSpace
		}
	}
	return Fail
}

// stale returns the error for a handle that names no object of the kind wanted.
func (e *Engine) stale(what string, h Handle) error {
	if err := e.Initialised(); err != nil {
		return err
	}
	return invalid("%#x is not the handle of a live %s", uint32(h), what)
}
