package core

import (
	"os"
	"slices"
	"time"

	"portals/nal"
	"portals/nal/network"
	"portals/nal/settings"
	"portals/nal/status"
	"portals/nal/sys"
)

const (
	maxIfaces = 8
	niKinds   = int(nal.FlagsNI) + 1
	niSlots   = maxIfaces * niKinds

	// A closing NI waits for its unfinished messages while anything happens within
	// lingerQuiet, for at most lingerLimit.
	lingerQuiet = time.Second
	lingerLimit = 10 * time.Second
)

// device is an open interface: an address and connections, which its NIs share.
// It is the nal.Sink of its sessions.
type device struct {
	e     *Engine
	index int
	host  nal.Host
	net   *network.Network
	nis   *[niKinds]*ni // by kind; part of e.nis

	stopReports func()
}

func (e *Engine) openDevice(index int, pid uint32) (*device, error) {
	values, err := settings.Read(e.environ())
	if err != nil {
		return nil, err
	}
	iface, err := network.Choose(values.Ifaces, index)
	if err != nil {
		return nil, err
	}
	e.stopProgress()
	defer e.startProgress()
	if err := e.openPoller(); err != nil {
		return nil, err
	}
	d := &device{e: e, index: index, nis: (*[niKinds]*ni)(e.nis[index*niKinds:])}
	d.host = nal.Host{
		UID: uint32(os.Geteuid()), Settings: values, Poller: e.poller, Sink: d,
	}
	d.host.StartLog(sys.StandardError{}, "library", "portals", "process", os.Getpid())
	if d.net, err = network.Open(&d.host, iface, pid); err != nil {
		return nil, err
	}
	d.host.Met = func(name string) { e.engage(d.net.Named(name)) }
	d.host.Log.Info("opened an interface", "iface", iface.Name, "address", d.host.Addr)
	d.stopReports = status.Serve(&d.host, d.report)
	e.devices[index] = d
	return d, nil
}

// withdraw ends the messages of one kind of NI, which no longer takes requests.
// Afterwards no process touches their buffers.
func (e *Engine) withdraw(d *device, kind nal.Flags) {
	chosen := func(ni nal.Flags) bool { return ni == kind }
	settled := func() bool {
		for s := range d.host.Sessions {
			if !s.Failed() && s.Owes(chosen) {
				return false
			}
		}
		return true
	}
	for limit := sys.Now() + lingerLimit; !settled() && sys.Now() < limit; {
		before := e.workedRounds
		if e.awaitFunc(settled, sys.Now()+lingerQuiet); e.workedRounds == before {
			break
		}
	}
	for {
		done := true
		for s := range d.host.Sessions {
			done = s.Cancel(chosen) && done
		}
		if e.wrote = true; done {
			return
		}
		// A peer is in the middle of a copy, perhaps stopped. Only its end, or the peer's, will do.
		e.pause(time.Millisecond)
		e.pollFully()
	}
}

// seeOut waits until nothing that was reported as sent depends on this process.
// A peer gets PTL_TIMEOUT to make room for queued answers; after that, transports
// give up on a silent one by themselves.
func (e *Engine) seeOut(d *device) {
	e.flush()
	e.awaitFunc(func() bool {
		for s := range d.host.Sessions {
			if s.Unsent() {
				return false
			}
		}
		return true
	}, sys.Now()+d.host.Settings.Timeout)
	e.awaitFunc(func() bool { return !slices.ContainsFunc(d.net.Transports(), nal.Transport.Unsent) }, sys.Never)
}

func (e *Engine) closeDevice(d *device) {
	e.seeOut(d)
	e.stopProgress()
	d.host.Lost = func(*nal.Session, []*nal.Msg) {} // nothing is lost any more
	d.stopReports()
	d.net.Close()
	e.devices[d.index] = nil
	e.startProgress()
}
