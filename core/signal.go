package core

import (
	"fmt"

	"portals/nal/sys"
)

// signal is the pollable descriptor of a queue or counter.
type signal struct {
	flag   sys.Flag
	open   bool
	armed  bool
	raised bool
}

// arm makes s unreadable until its owner raises it, unless the condition holds already.
func (e *Engine) arm(s *signal, holds func() bool) (fd int32, err error) {
	if !s.open {
		if s.flag, err = sys.NewFlag(); err != nil {
			return 0, fmt.Errorf("creating a descriptor to poll: %w", err)
		}
		s.open = true
	}
	if s.raised {
		s.flag.Lower()
		s.raised = false
	}
	if !s.armed {
		s.armed = true
		e.watch(1)
	}
	if e.look(); s.armed && holds() {
		e.raise(s)
	}
	if s.armed {
		e.handOver() // the caller is about to sleep outside the library
	}
	return int32(s.flag), nil
}

func (e *Engine) disarm(s *signal) {
	if s.armed {
		s.armed = false
		e.watch(-1)
	}
}

func (e *Engine) raise(s *signal) {
	e.disarm(s)
	s.raised = true
	s.flag.Raise()
}

func (e *Engine) closeSignal(s *signal) {
	if e.disarm(s); s.open {
		s.flag.Close()
	}
}
