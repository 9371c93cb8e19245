/* The API's functions. Each gathers its arguments and passes them to the engine. */
#include "shortcuts.h"

/* ---- NIs and portals ---- */

int PtlHandleIsEqual(ptl_handle_any_t a, ptl_handle_any_t b) { return a == b; }

int PtlNIInit(ptl_interface_t iface, unsigned options, ptl_pid_t pid, const ptl_ni_limits_t *desired,
              ptl_ni_limits_t *actual, ptl_handle_ni_t *ni)
{
    return ENGINE(niInit, iface, options, pid, (ptl_ni_limits_t *)desired, actual, ni);
}

int PtlNIFini(ptl_handle_ni_t ni) { return ENGINE(niFini, ni); }
int PtlNIStatus(ptl_handle_ni_t ni, ptl_sr_index_t index, ptl_sr_value_t *value) { return ENGINE(niStatus, ni, index, value); }
int PtlNIHandle(ptl_handle_any_t handle, ptl_handle_ni_t *ni) { return ENGINE(niHandle, handle, ni); }
int PtlGetUid(ptl_handle_ni_t ni, ptl_uid_t *uid) { return ENGINE(getUID, ni, uid); }
int PtlGetId(ptl_handle_ni_t ni, ptl_process_t *id) { return ENGINE(getID, ni, id); }
int PtlGetPhysId(ptl_handle_ni_t ni, ptl_process_t *id) { return ENGINE(getPhysID, ni, id); }
int PtlXPeerNAL(ptl_handle_ni_t ni, ptl_process_t peer, const char **name) { return ENGINE(peerNAL, ni, &peer, (char **)name); }

int PtlXNIStat(ptl_handle_ni_t ni, unsigned index, const char **name, uint64_t *value)
{
    return ENGINE(niStat, ni, index, (char **)name, value);
}

int PtlSetMap(ptl_handle_ni_t ni, ptl_size_t size, const ptl_process_t *map)
{
    return ENGINE(setMap, ni, size, (ptl_process_t *)map);
}

int PtlGetMap(ptl_handle_ni_t ni, ptl_size_t size, ptl_process_t *map, ptl_size_t *actual)
{
    return ENGINE(getMap, ni, size, map, actual);
}

int PtlPTAlloc(ptl_handle_ni_t ni, unsigned options, ptl_handle_eq_t eq, ptl_pt_index_t wanted, ptl_pt_index_t *pt)
{
    return ENGINE(ptAlloc, ni, options, eq, wanted, pt);
}

int PtlPTFree(ptl_handle_ni_t ni, ptl_pt_index_t pt) { return ENGINE(ptFree, ni, pt); }
int PtlPTDisable(ptl_handle_ni_t ni, ptl_pt_index_t pt) { return ENGINE(ptDisable, ni, pt); }
int PtlPTEnable(ptl_handle_ni_t ni, ptl_pt_index_t pt) { return ENGINE(ptEnable, ni, pt); }

int PtlXPTLowWater(ptl_handle_ni_t ni, ptl_pt_index_t pt, ptl_list_t list, ptl_size_t mark, void *user_ptr)
{
    return ENGINE(ptLowWater, ni, pt, list, mark, (uintptr_t)user_ptr);
}

/* ---- Descriptors and entries ---- */

int PtlMDBind(ptl_handle_ni_t ni, const ptl_md_t *md, ptl_handle_md_t *handle) { return ENGINE(mdBind, ni, (ptl_md_t *)md, handle); }
int PtlMDRelease(ptl_handle_md_t md) { return ENGINE(mdRelease, md); }

#define WIDEN(le) \
    {.start = (le)->start, .length = (le)->length, .ct_handle = (le)->ct_handle, .uid = (le)->uid, .options = (le)->options}
#define APPEND(entry, list) ((ptlx_append_t){.me = entry, .user_ptr = user_ptr, .ni = ni, .pt_index = pt, .ptl_list = list})

int PtlLEAppend(ptl_handle_ni_t ni, ptl_pt_index_t pt, const ptl_le_t *le, ptl_list_t list, void *user_ptr,
                ptl_handle_le_t *handle)
{
    return le && handle ? append(ni, pt, &(ptl_me_t)WIDEN(le), list, user_ptr, PTL_LIST_STYLE, handle) : ENGINE(refuseNull);
}

CROSSING int append_me(ptl_handle_ni_t ni, ptl_pt_index_t pt, const ptl_me_t *me, ptl_list_t list, void *user_ptr,
                       ptl_handle_me_t *handle)
{
    return me && handle ? append(ni, pt, me, list, user_ptr, PTL_MATCH_STYLE, handle) : ENGINE(refuseNull);
}

int PtlMEAppend(ptl_handle_ni_t ni, ptl_pt_index_t pt, const ptl_me_t *me, ptl_list_t list, void *user_ptr,
                ptl_handle_me_t *handle)
{
    ptl_handle_me_t spare;
    if (LIKELY(me && handle) && begin_alone(&ptl_sharing.first_producing)) {
        if (queue_append(ni, pt, me, list, user_ptr, PTL_MATCH_STYLE, &spare))
            return publish_append(ALONE, spare, handle);
        end_producing(ALONE, 0);
    }
    return append_me(ni, pt, me, list, user_ptr, handle);
}

int PtlXAppend(ptlx_append_t *appends, ptl_size_t count, ptl_size_t *done) { return ENGINE(entryAppendAll, appends, count, done); }
int PtlLEUnlink(ptl_handle_le_t le) { return ENGINE(entryUnlink, le, PTL_LIST_STYLE); }
int PtlMEUnlink(ptl_handle_me_t me) { return ENGINE(entryUnlink, me, PTL_MATCH_STYLE); }

int PtlLESearch(ptl_handle_ni_t ni, ptl_pt_index_t pt, const ptl_le_t *le, ptl_search_op_t op, void *user_ptr)
{
    return le ? ENGINE(entrySearch, &APPEND(WIDEN(le), 0), PTL_LIST_STYLE, op) : ENGINE(refuseNull);
}

int PtlMESearch(ptl_handle_ni_t ni, ptl_pt_index_t pt, const ptl_me_t *me, ptl_search_op_t op, void *user_ptr)
{
    return me ? ENGINE(entrySearch, &APPEND(*me, 0), PTL_MATCH_STYLE, op) : ENGINE(refuseNull);
}

/* ---- Moving data, now or when triggered ---- */

/* Runs of parameters that the calls share, and the fields that they fill. */
#define SOURCE ptl_handle_md_t put_md, ptl_size_t put_offset
#define SINK ptl_handle_md_t get_md, ptl_size_t get_offset
#define TARGET ptl_process_t target, ptl_pt_index_t pt, ptl_match_bits_t bits, ptl_size_t remote_offset, void *user_ptr
#define ATOMIC ptl_op_t operation, ptl_datatype_t datatype
#define TRIGGER ptl_handle_ct_t trigger, ptl_size_t threshold
#define FROM_SOURCE .put_md = put_md, .put_offset = put_offset, .hdr_data = hdr_data
#define TO_SINK .get_md = get_md, .get_offset = get_offset
#define COMBINING .operation = operation, .datatype = datatype
/* With every field named, the compiler does not clear the whole structure first. */
#define NO_SOURCE .put_md = 0, .put_offset = 0, .hdr_data = 0
#define NO_SINK .get_md = 0, .get_offset = 0
#define PLAIN .operation = 0, .datatype = 0
#define WHEN (&(struct ptl_when){trigger, threshold})
#define OP(op_kind, ack, its_operand, ...)                                                                     \
    ((ptlx_op_t){.kind = op_kind, .length = length, .target = target, .pt_index = pt, .match_bits = bits, \
                 .remote_offset = remote_offset, .user_ptr = user_ptr, .ack_req = ack, .operand = its_operand, __VA_ARGS__})

/* Defines an operation and its triggered twin. */
#define OPERATION(name, op, ...)                     \
    int Ptl##name(__VA_ARGS__)                        \
    {                                                 \
        RETURN_IF_QUEUED_ALONE(op)                    \
        return submit(&op);                           \
    }                                                 \
    int PtlTriggered##name(__VA_ARGS__, TRIGGER) { return ENGINE(triggerOp, &op, WHEN); }

OPERATION(Put, OP(PTLX_PUT, ack, nullptr, FROM_SOURCE, NO_SINK, PLAIN),
          SOURCE, ptl_size_t length, ptl_ack_req_t ack, TARGET, ptl_hdr_data_t hdr_data)
OPERATION(Get, OP(PTLX_GET, 0, nullptr, NO_SOURCE, TO_SINK, PLAIN),
          SINK, ptl_size_t length, TARGET)
OPERATION(Atomic, OP(PTLX_ATOMIC, ack, nullptr, FROM_SOURCE, NO_SINK, COMBINING),
          SOURCE, ptl_size_t length, ptl_ack_req_t ack, TARGET, ptl_hdr_data_t hdr_data, ATOMIC)
OPERATION(FetchAtomic, OP(PTLX_FETCH_ATOMIC, 0, nullptr, FROM_SOURCE, TO_SINK, COMBINING),
          SINK, SOURCE, ptl_size_t length, TARGET, ptl_hdr_data_t hdr_data, ATOMIC)
OPERATION(Swap, OP(PTLX_SWAP, 0, operand, FROM_SOURCE, TO_SINK, COMBINING),
          SINK, SOURCE, ptl_size_t length, TARGET, ptl_hdr_data_t hdr_data, const void *operand, ATOMIC)

int PtlXStart(const ptlx_op_t *op) { return op ? submit(op) : ENGINE(refuseNull); }
int PtlXSubmit(const ptlx_op_t *ops, ptl_size_t count, ptl_size_t *done) { return ENGINE(submitAll, (ptlx_op_t *)ops, count, done); }
int PtlStartBundle(ptl_handle_ni_t ni) { return ENGINE(bundle, ni, 1); }
int PtlEndBundle(ptl_handle_ni_t ni) { return ENGINE(bundle, ni, 0); }

/* The engine works on the host's own memory, so there is nothing to flush. */
int PtlAtomicSync(void) { return ACQUIRE(ptl_front.inits) ? PTL_OK : ptl_no_engine(); }

int PtlTriggeredCTInc(ptl_handle_ct_t ct, ptl_ct_event_t step, TRIGGER) { return ENGINE(ctChange, ct, step, 1, WHEN); }
int PtlTriggeredCTSet(ptl_handle_ct_t ct, ptl_ct_event_t value, TRIGGER) { return ENGINE(ctChange, ct, value, 0, WHEN); }
int PtlTriggeredMEUnlink(ptl_handle_me_t me, TRIGGER) { return ENGINE(triggerUnlink, me, WHEN); }

int PtlTriggeredMEAppend(ptl_handle_ni_t ni, ptl_pt_index_t pt, const ptl_me_t *me, ptl_list_t list, void *user_ptr,
                         ptl_handle_me_t *handle, TRIGGER)
{
    if (!me || !handle)
        return ENGINE(refuseNull);
    ptlx_append_t a = APPEND(*me, list);
    int code = ENGINE(triggerAppend, &a, WHEN);
    if (code == PTL_OK)
        *handle = a.handle;
    return code;
}

/* ---- Queues and counters ---- */

int PtlEQAlloc(ptl_handle_ni_t ni, ptl_size_t count, ptl_handle_eq_t *eq) { return ENGINE(eqAlloc, ni, count, eq); }
int PtlEQFree(ptl_handle_eq_t eq) { return ENGINE(eqFree, eq); }
int PtlXEQArm(ptl_handle_eq_t eq, int *fd) { return ENGINE(eqArm, eq, fd); }

INLINE int poll_queues(const ptl_handle_eq_t *eqs, unsigned size, ptl_time_t timeout, ptl_event_t *event, unsigned *which)
{
    return ENGINE(eqPoll, (ptl_handle_eq_t *)eqs, size, timeout, event, which);
}

CROSSING int cross_for_event(ptl_handle_eq_t eq, ptl_time_t timeout, ptl_event_t *event)
{
    return poll_queues(&eq, 1, timeout, event, &(unsigned){0});
}

INLINE int poll_queue(ptl_handle_eq_t eq, ptl_time_t timeout, ptl_event_t *event)
{
    return take_event(&eq, 1, event, &(unsigned){0}) ? PTL_OK : cross_for_event(eq, timeout, event);
}

int PtlEQGet(ptl_handle_eq_t eq, ptl_event_t *event) { return poll_queue(eq, 0, event); }
int PtlEQWait(ptl_handle_eq_t eq, ptl_event_t *event) { return poll_queue(eq, PTL_TIME_FOREVER, event); }

int PtlEQPoll(const ptl_handle_eq_t *eqs, unsigned size, ptl_time_t timeout, ptl_event_t *event, unsigned *which)
{
    return take_event(eqs, size, event, which) ? PTL_OK : poll_queues(eqs, size, timeout, event, which);
}

int PtlXEQTake(ptl_handle_eq_t eq, ptl_event_t *events, ptl_size_t least, ptl_size_t most, ptl_time_t timeout,
               ptl_size_t *taken)
{
    return ENGINE(eqTake, eq, events, least, most, timeout, taken);
}

int PtlCTAlloc(ptl_handle_ni_t ni, ptl_handle_ct_t *ct) { return ENGINE(ctAlloc, ni, ct); }
int PtlCTFree(ptl_handle_ct_t ct) { return ENGINE(ctFree, ct); }
int PtlCTCancelTriggered(ptl_handle_ct_t ct) { return ENGINE(ctCancel, ct); }
int PtlCTGet(ptl_handle_ct_t ct, ptl_ct_event_t *event) { return ENGINE(ctGet, ct, event); }
int PtlCTSet(ptl_handle_ct_t ct, ptl_ct_event_t value) { return ENGINE(ctChange, ct, value, 0, nullptr); }
int PtlCTInc(ptl_handle_ct_t ct, ptl_ct_event_t step) { return ENGINE(ctChange, ct, step, 1, nullptr); }
int PtlXCTArm(ptl_handle_ct_t ct, ptl_size_t test, int *fd) { return ENGINE(ctArm, ct, test, fd); }

int PtlCTWait(ptl_handle_ct_t ct, ptl_size_t test, ptl_ct_event_t *event)
{
    return read_counter(ct, test, event) ? PTL_OK : ENGINE(ctPoll, &ct, &test, 1, PTL_TIME_FOREVER, event, &(unsigned){0});
}

int PtlCTPoll(const ptl_handle_ct_t *cts, const ptl_size_t *tests, unsigned size, ptl_time_t timeout,
              ptl_ct_event_t *event, unsigned *which)
{
    return ENGINE(ctPoll, (ptl_handle_ct_t *)cts, (ptl_size_t *)tests, size, timeout, event, which);
}
