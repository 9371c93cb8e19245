package main

// #include "front.h"
import "C"

import "portals/core"

//export mdBind
func mdBind(ni C.uint32_t, md *C.ptl_md_t, out *C.uint32_t) C.int {
	if md == nil {
		return refuseNull()
	}
	return output(out, func() (core.Handle, error) { return engine.MDBind(core.Handle(ni), as[core.MD](md)) })
}

//export mdRelease
func mdRelease(md C.uint32_t) C.int { return code(engine.MDRelease(core.Handle(md))) }

//export entryAppend
func entryAppend(a *C.ptlx_append_t, style, permit C.int) C.int {
	return code(engine.Append(as[core.Append](a), core.Style(style), permit != 0))
}

// batch runs all on the caller's array, and says how far it got.
func batch[V, T any](array *T, count C.uint64_t, done *C.uint64_t, all func([]V) (int, error)) C.int {
	n, err := 0, checkArray(array, count)
	if err == nil {
		n, err = all(view[V](array, count))
	}
	if done != nil {
		*done = C.uint64_t(n)
	}
	return code(err)
}

//export entryAppendAll
func entryAppendAll(appends *C.ptlx_append_t, count C.uint64_t, done *C.uint64_t) C.int {
	return batch(appends, count, done, engine.AppendAll)
}

//export entrySearch
func entrySearch(a *C.ptlx_append_t, style C.int, op C.ptl_search_op_t) C.int {
	return code(engine.Search(as[core.Append](a), core.Style(style), core.SearchOp(op)))
}

//export entryUnlink
func entryUnlink(entry C.uint32_t, style C.int) C.int {
	return code(engine.Unlink(core.Handle(entry), core.Style(style)))
}

//export submit
func submit(op *C.ptlx_op_t, permit C.int) C.int {
	return code(engine.Submit(as[core.Op](op), permit != 0))
}

//export submitAll
func submitAll(ops *C.ptlx_op_t, count C.uint64_t, done *C.uint64_t) C.int {
	return batch(ops, count, done, engine.SubmitAll)
}

//export drainCommands
func drainCommands() C.int { return code(engine.Sync()) }

//export bundle
func bundle(ni C.uint32_t, opening C.int) C.int {
	return code(engine.Bundle(core.Handle(ni), opening != 0))
}

//export triggerOp
func triggerOp(op *C.ptlx_op_t, when *C.struct_ptl_when) C.int {
	return code(engine.TriggerOp(as[core.Op](op), *as[core.When](when)))
}

//export triggerAppend
func triggerAppend(a *C.ptlx_append_t, when *C.struct_ptl_when) C.int {
	return code(engine.TriggerAppend(as[core.Append](a), *as[core.When](when)))
}

//export triggerUnlink
func triggerUnlink(entry C.uint32_t, when *C.struct_ptl_when) C.int {
	return code(engine.TriggerUnlink(core.Handle(entry), *as[core.When](when)))
}
