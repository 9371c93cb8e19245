package main

// #include "front.h"
import "C"

import "portals/core"

//export eqAlloc
func eqAlloc(ni C.uint32_t, count C.uint64_t, out *C.uint32_t) C.int {
	reviewSignals()
	return output(out, func() (core.Handle, error) { return engine.EQAlloc(core.Handle(ni), uint64(count)) })
}

//export eqFree
func eqFree(eq C.uint32_t) C.int { return code(engine.EQFree(core.Handle(eq))) }

//export eqPoll
func eqPoll(eqs *C.uint32_t, size C.unsigned, timeout C.ptl_time_t, event *C.ptl_event_t, which *C.unsigned) C.int {
	if eqs == nil || event == nil || which == nil {
		return refuseNull()
	}
	index, n, err := engine.EQTake(view[core.Handle](eqs, size), view[core.Event](event, 1), 1, uint32(timeout))
	if n > 0 {
		*which = C.unsigned(index)
	}
	return code(err)
}

//export eqTake
func eqTake(eq C.uint32_t, events *C.ptl_event_t, least, most C.uint64_t, timeout C.ptl_time_t, taken *C.uint64_t) C.int {
	if events == nil || taken == nil {
		return refuseNull()
	}
	room := view[core.Event](events, min(most, maxArray))
	_, n, err := engine.EQTake([]core.Handle{core.Handle(eq)}, room, uint64(least), uint32(timeout))
	*taken = C.uint64_t(n)
	return code(err)
}

//export eqArm
func eqArm(eq C.uint32_t, out *C.int) C.int {
	return output(out, func() (int32, error) { return engine.EQArm(core.Handle(eq)) })
}

//export ctAlloc
func ctAlloc(ni C.uint32_t, out *C.uint32_t) C.int {
	return output(out, func() (core.Handle, error) { return engine.CTAlloc(core.Handle(ni)) })
}

//export ctFree
func ctFree(ct C.uint32_t) C.int { return code(engine.CTFree(core.Handle(ct))) }

//export ctCancel
func ctCancel(ct C.uint32_t) C.int { return code(engine.CTCancelTriggered(core.Handle(ct))) }

//export ctGet
func ctGet(ct C.uint32_t, out *C.ptl_ct_event_t) C.int {
	return output(out, func() (core.Count, error) { return engine.CTGet(core.Handle(ct)) })
}

//export ctChange
func ctChange(ct C.uint32_t, value C.ptl_ct_event_t, add C.int, when *C.struct_ptl_when) C.int {
	count := core.Count{Success: uint64(value.success), Failure: uint64(value.failure)}
	if when != nil {
		return code(engine.TriggerCTChange(core.Handle(ct), count, add != 0, *as[core.When](when)))
	}
	return code(engine.CTChange(core.Handle(ct), count, add != 0))
}

//export ctPoll
func ctPoll(cts *C.uint32_t, tests *C.uint64_t, size C.unsigned, timeout C.ptl_time_t,
	out *C.ptl_ct_event_t, which *C.unsigned,
) C.int {
	if cts == nil || tests == nil || out == nil || which == nil {
		return refuseNull()
	}
	index, count, err := engine.CTPoll(view[core.Handle](cts, size), view[uint64](tests, size), uint32(timeout))
	if err == nil {
		*as[core.Count](out), *which = count, C.unsigned(index)
	}
	return code(err)
}

//export ctArm
func ctArm(ct C.uint32_t, test C.uint64_t, out *C.int) C.int {
	return output(out, func() (int32, error) { return engine.CTArm(core.Handle(ct), uint64(test)) })
}
