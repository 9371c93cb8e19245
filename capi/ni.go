package main

// #include "front.h"
import "C"

import (
	"sync"

	"portals/core"
	"portals/nal"
)

//export niInit
func niInit(iface, options C.unsigned, pid C.uint32_t, desired, actual *C.ptl_ni_limits_t, out *C.uint32_t) C.int {
	reviewSignals()
	return output(out, func() (core.Handle, error) {
		h, limits, err := engine.NIInit(uint32(iface), uint32(options), uint32(pid), as[core.Limits](desired))
		if err == nil && actual != nil {
			*as[core.Limits](actual) = limits
		}
		return h, err
	})
}

//export niFini
func niFini(ni C.uint32_t) C.int { return code(engine.NIFini(core.Handle(ni))) }

//export niStatus
func niStatus(ni C.uint32_t, index C.unsigned, out *C.int) C.int {
	return output(out, func() (int32, error) { return engine.NIStatus(core.Handle(ni), core.Register(index)) })
}

//export niHandle
func niHandle(h C.uint32_t, out *C.uint32_t) C.int {
	return output(out, func() (core.Handle, error) { return engine.NIHandle(core.Handle(h)) })
}

// staticNames holds C copies of the few names that callers may keep for ever.
var staticNames sync.Map

func staticName(name string) uintptr {
	text, ok := staticNames.Load(name)
	if !ok {
		text, _ = staticNames.LoadOrStore(name, C.CString(name))
	}
	return address(text.(*C.char))
}

//export niStat
func niStat(ni C.uint32_t, index C.unsigned, name **C.char, out *C.uint64_t) C.int {
	if name == nil {
		return refuseNull()
	}
	return output(out, func() (uint64, error) {
		value, err := engine.NIStat(core.Handle(ni), uint32(index))
		if err == nil {
			*as[uintptr](name) = staticName(nal.StatNames[index])
		}
		return value, err
	})
}

//export peerNAL
func peerNAL(ni C.uint32_t, peer *C.ptl_process_t, out **C.char) C.int {
	return output(out, func() (uintptr, error) {
		name, err := engine.PeerNAL(core.Handle(ni), *as[core.Process](peer))
		return staticName(name), err
	})
}

//export setMap
func setMap(ni C.uint32_t, size C.uint64_t, ranks *C.ptl_process_t) C.int {
	reviewSignals()
	if err := checkArray(ranks, size); err != nil {
		return code(err)
	}
	return code(engine.SetMap(core.Handle(ni), view[core.Process](ranks, size)))
}

//export getMap
func getMap(ni C.uint32_t, size C.uint64_t, ranks *C.ptl_process_t, out *C.uint64_t) C.int {
	size = min(size, maxArray)
	if err := checkArray(ranks, size); err != nil {
		return code(err)
	}
	return output(out, func() (int, error) { return engine.GetMap(core.Handle(ni), view[core.Process](ranks, size)) })
}

//export getUID
func getUID(ni C.uint32_t, out *C.uint32_t) C.int {
	return output(out, func() (uint32, error) { return engine.UID(core.Handle(ni)) })
}

//export getID
func getID(ni C.uint32_t, out *C.ptl_process_t) C.int {
	return output(out, func() (core.Process, error) { return engine.ID(core.Handle(ni)) })
}

//export getPhysID
func getPhysID(ni C.uint32_t, out *C.ptl_process_t) C.int {
	return output(out, func() (core.Process, error) { return engine.PhysID(core.Handle(ni)) })
}

//export ptAlloc
func ptAlloc(ni C.uint32_t, options C.unsigned, eq, wanted C.uint32_t, out *C.uint32_t) C.int {
	reviewSignals()
	return output(out, func() (uint32, error) {
		return engine.PTAlloc(core.Handle(ni), uint32(options), core.Handle(eq), uint32(wanted))
	})
}

//export ptFree
func ptFree(ni, index C.uint32_t) C.int { return code(engine.PTFree(core.Handle(ni), uint32(index))) }

//export ptDisable
func ptDisable(ni, index C.uint32_t) C.int {
	return code(engine.PTDisable(core.Handle(ni), uint32(index)))
}

//export ptEnable
func ptEnable(ni, index C.uint32_t) C.int {
	return code(engine.PTEnable(core.Handle(ni), uint32(index)))
}

//export ptLowWater
func ptLowWater(ni, index C.uint32_t, list C.ptl_list_t, mark C.uint64_t, userPtr C.uintptr_t) C.int {
	return code(engine.PTLowWater(core.Handle(ni), uint32(index), core.List(list), uint64(mark), uintptr(userPtr)))
}
