package core

import (
	"sync"
	"time"

	"portals/core/handle"
	"portals/nal"
	"portals/nal/mem"
	"portals/nal/sys"
)

// Engine is one process's Portals library.
type Engine struct {
	// admin is taken before lock by the calls that open and close NIs, which let
	// go of lock while they wait.
	admin sync.Mutex
	lock  lock

	environ func() []string

	front    *Front
	deferred deferred

	nis     [niSlots]*ni
	opened  [niSlots]uint32 // how often each slot has been
	devices [maxIfaces]*device

	queues   handle.Table[queue]
	counters handle.Table[counter]
	mds      handle.Table[md]
	entries  handle.Table[entry]

	due      []*trigger // their thresholds have been reached
	triggers uint64     // ever posted
	next     *operation // being prepared
	liveOps  int

	precedent precedent

	progress

	allowance    allowance
	entryPool    mem.Pool[entry]
	deliveryPool mem.Pool[delivery]
	opPool       mem.Pool[operation]
	triggerPool  mem.Pool[trigger]
	vectors      mem.Vectors
	rings        map[int][][]byte // freed event rings, by size
	elements     [2][]byte        // scratch for atomics
}

// New returns an engine that awaits Init. environ lists the environment as it is
// when an interface is opened. front is zeroed memory that a C front can see, or nil.
// A thread that waits keeps its Go processor, so GOMAXPROCS should be three more than
// the number of threads that call.
func New(environ func() []string, front *Front) *Engine {
	if front == nil {
		front = new(Front)
	}
	return &Engine{
		environ:  environ,
		front:    front,
		queues:   handle.NewTable[queue](handle.EQ),
		counters: handle.NewTable[counter](handle.CT),
		mds:      handle.NewTable[md](handle.MD),
		entries:  handle.NewTable[entry](handle.Entry),
		next:     new(operation),
		rings:    make(map[int][][]byte),
		elements: [2][]byte{make([]byte, nal.Ordered), make([]byte, nal.Ordered)},
	}
}

// enter begins every call. What the front has deferred happens first.
func (e *Engine) enter() {
	e.lock.acquire()
	e.endBurst()
	e.catchUp()
}

// reenter takes the lock back within a call, or for the progress thread.
func (e *Engine) reenter() {
	e.lock.acquire()
	e.catchUpAhead()
}

// enterAhead is enter for a call that inert appends need not hold up.
func (e *Engine) enterAhead() {
	e.lock.acquire()
	e.endBurst()
	e.catchUpAhead()
}

// leave ends every call, and precedes every other release of the lock.
func (e *Engine) leave() {
	if e.wrote || len(e.due) > 0 {
		e.flush()
	}
	if len(e.waiters) > 0 || e.sleeping {
		e.wakeOthers()
	}
	e.lock.release()
}

// Init adds a reference to the library.
func (e *Engine) Init() {
	e.admin.Lock()
	defer e.admin.Unlock()
	e.enter()
	defer e.leave()
	e.front.Inits.Add(1)
}

// Fini drops a reference, if there is one. The last closes every NI.
func (e *Engine) Fini() {
	e.admin.Lock()
	defer e.admin.Unlock()
	e.enter()
	defer e.leave()
	if e.front.Inits.Load() == 1 {
		for _, n := range e.nis {
			if n != nil {
				e.closeNI(n)
			}
		}
		e.front.Aborted.Store(0)
	}
	e.front.Inits.Store(max(e.front.Inits.Load()-1, 0))
}

// Initialised returns an error unless Init has been called.
func (e *Engine) Initialised() error {
	if e.front.Inits.Load() == 0 {
		return errNoInit
	}
	return nil
}

// Abort ends every wait, now and until the last Fini.
func (e *Engine) Abort() {
	e.enter()
	defer e.leave()
	if e.Initialised() == nil {
		e.front.Aborted.Store(1)
	}
}

func (e *Engine) aborted() bool { return e.front.Aborted.Load() != 0 }

// Exiting sees out what has been reported as sent, for a process that exits with
// NIs open. It gives up if the lock stays taken, as by the exiting thread itself.
func (e *Engine) Exiting() {
	e.lock.wanted.Add(1)
	deadline := sys.Now() + time.Second
	got := e.lock.try()
	for ; !got && sys.Now() < deadline; got = e.lock.try() {
		sys.Yield()
	}
	e.lock.wanted.Add(-1)
	if !got {
		return
	}
	defer e.leave()
	e.catchUp()
	for _, d := range e.devices {
		if d != nil {
			e.seeOut(d)
		}
	}
}
