#include "fixture.h"
#include "runner.h"

#include <errno.h>
#include <sys/mman.h>

ptl_handle_ni_t ni = PTL_INVALID_HANDLE;
unsigned ni_kind;
bool matching, logical;
ptl_ni_limits_t limits;
ptl_process_t initiator, target, anyone;
const unsigned char *pattern;
unsigned char *source, *sink, *remote;
ptl_handle_md_t source_md, sink_md;
ptl_handle_eq_t initiator_eq, target_eq;

const size_t lengths[LENGTHS] = {
    0,    1,    7,    8,        9,            16,       24,           25,       33,        64,   65,    200,
    1023, 4096, 4097, 16 * KIB, 16 * KIB + 1, 32 * KIB, 32 * KIB + 1, 64 * KIB, 64 * KIB + 1,
    200 * KIB, LONG, 3 * MIB, BUFFER - 64,
};

static ptl_handle_eq_t idle_eq;
static bool is_open;

void *new_buffer(size_t length)
{
    void *buffer = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (buffer == MAP_FAILED)
        fail("mapping %zu bytes: %s", length, strerror(errno));
    return buffer;
}

void make_buffers(void)
{
    source = new_buffer(BUFFER);
    sink = new_buffer(BUFFER);
    remote = new_buffer(BUFFER);
    for (size_t i = 0; i < BUFFER; i++)
        source[i] = (unsigned char)(1 + draw(255));
    pattern = memcpy(new_buffer(BUFFER), source, BUFFER);
}

ptl_process_t process(int r)
{
    ptl_process_t id = address_book()[r];
    if (logical) {
        memset(&id, 0xee, sizeof id); /* the rest of the union must not matter */
        id.rank = (ptl_rank_t)r;
    }
    return id;
}

void open_fixture(const ptl_ni_limits_t *desired)
{
    ptl_pt_index_t index;
    OK(PtlInit());
    OK(PtlNIInit(PTL_IFACE_DEFAULT, ni_kind, PTL_PID_ANY, desired, &limits, &ni));
    EVERYONE OK(PtlGetPhysId(ni, &address_book()[rank]));
    anyone.phys.nid = PTL_NID_ANY;
    anyone.phys.pid = PTL_PID_ANY;
    if (logical) {
        OK(PtlSetMap(ni, (ptl_size_t)ranks, address_book()));
        anyone.rank = PTL_RANK_ANY;
    }
    initiator = process(0);
    target = process(ranks > 1);
    initiator_eq = new_eq(QUEUE_SIZE);
    target_eq = new_eq(QUEUE_SIZE);
    idle_eq = new_eq(1);
    source_md = new_md();
    sink_md = new_md(.start = sink);
    OK(PtlPTAlloc(ni, 0, target_eq, PT, &index));
    is_open = true;
    barrier();
}

void close_ni(void)
{
    is_open = false;
    OK(PtlNIFini(ni));
}

bool poll_library(void)
{
    ptl_event_t event;
    unsigned which;
    if (is_open)
        check_code(PtlEQPoll(&idle_eq, 1, 0, &event, &which), PTL_EQ_EMPTY, "polling an idle queue");
    return is_open;
}

void run_rank(const struct test_case *c, unsigned kind)
{
    ni_kind = kind;
    matching = kind & PTL_NI_MATCHING;
    logical = kind & PTL_NI_LOGICAL;
    if (!(c->flags & UNOPENED))
        open_fixture(nullptr);
    c->body();
    barrier();
    if (is_open) {
        note_place("the end of the case");
        check_empty(initiator_eq);
        check_empty(target_eq);
        close_ni();
        PtlFini();
    }
}

ptl_handle_ct_t new_ct(void)
{
    ptl_handle_ct_t ct;
    check_code(PtlCTAlloc(ni, &ct), PTL_OK, "PtlCTAlloc");
    return ct;
}

ptl_handle_eq_t new_eq(ptl_size_t count)
{
    ptl_handle_eq_t eq;
    check_code(PtlEQAlloc(ni, count, &eq), PTL_OK, "PtlEQAlloc");
    return eq;
}

void replace_portal(unsigned options, ptl_handle_eq_t eq)
{
    ptl_pt_index_t index;
    OK(PtlPTFree(ni, PT));
    OK(PtlPTAlloc(ni, options, eq, PT, &index));
}

uint64_t statistic(const char *name)
{
    const char *found;
    uint64_t value;
    for (unsigned i = 0; PtlXNIStat(ni, i, &found, &value) == PTL_OK; i++)
        if (strcmp(found, name) == 0)
            return value;
    fail("there is no statistic %s", name);
}

int status_register(ptl_sr_index_t index)
{
    ptl_sr_value_t value;
    check_code(PtlNIStatus(ni, index, &value), PTL_OK, "PtlNIStatus");
    return value;
}

ptl_handle_md_t bind_md(ptl_md_t md)
{
    ptl_handle_md_t handle;
    check_code(PtlMDBind(ni, &md, &handle), PTL_OK, "PtlMDBind");
    return handle;
}

ptl_me_t me_of(struct entry e)
{
    unsigned options = e.options | e.rights | (e.link ? 0 : PTL_ME_EVENT_LINK_DISABLE);
    return (ptl_me_t){e.start, e.length, e.ct, e.uid, options, e.from, e.bits, e.ignore, e.min_free};
}

static ptl_le_t le_of(ptl_me_t me) { return (ptl_le_t){me.start, me.length, me.ct_handle, me.uid, me.options}; }

int append_entry(struct entry e, ptl_handle_any_t *handle)
{
    ptl_me_t me = me_of(e);
    ptl_le_t le = le_of(me);
    return matching ? PtlMEAppend(ni, e.pt, &me, e.list, TAG(e.tag), handle)
                    : PtlLEAppend(ni, e.pt, &le, e.list, TAG(e.tag), handle);
}

ptl_handle_any_t post_entry(struct entry e)
{
    ptl_handle_any_t handle;
    check_code(append_entry(e, &handle), PTL_OK, "the append");
    return handle;
}

int search_entry(ptl_search_op_t op, struct entry e)
{
    ptl_me_t me = me_of(e);
    ptl_le_t le = le_of(me);
    return matching ? PtlMESearch(ni, e.pt, &me, op, TAG(e.tag)) : PtlLESearch(ni, e.pt, &le, op, TAG(e.tag));
}

int unlink_entry(ptl_handle_any_t handle) { return matching ? PtlMEUnlink(handle) : PtlLEUnlink(handle); }

/* The arguments that each standard call shares with its triggered twin. */
#define DESTINATION op.target, op.pt_index, op.match_bits, op.remote_offset, op.user_ptr
#define PUT_ARGS op.put_md, op.put_offset, op.length, op.ack_req, DESTINATION, op.hdr_data
#define GET_ARGS op.get_md, op.get_offset, op.length, DESTINATION
#define FETCH_ARGS op.get_md, op.get_offset, op.put_md, op.put_offset, op.length, DESTINATION, op.hdr_data

int issue(ptlx_op_t op)
{
    switch (op.kind) {
    case PTLX_PUT: return PtlPut(PUT_ARGS);
    case PTLX_GET: return PtlGet(GET_ARGS);
    case PTLX_ATOMIC: return PtlAtomic(PUT_ARGS, op.operation, op.datatype);
    case PTLX_FETCH_ATOMIC: return PtlFetchAtomic(FETCH_ARGS, op.operation, op.datatype);
    default: return PtlSwap(FETCH_ARGS, op.operand, op.operation, op.datatype);
    }
}

int issue_triggered(ptlx_op_t op, ptl_handle_ct_t ct, ptl_size_t threshold)
{
    switch (op.kind) {
    case PTLX_PUT: return PtlTriggeredPut(PUT_ARGS, ct, threshold);
    case PTLX_GET: return PtlTriggeredGet(GET_ARGS, ct, threshold);
    case PTLX_ATOMIC: return PtlTriggeredAtomic(PUT_ARGS, op.operation, op.datatype, ct, threshold);
    case PTLX_FETCH_ATOMIC: return PtlTriggeredFetchAtomic(FETCH_ARGS, op.operation, op.datatype, ct, threshold);
    default: return PtlTriggeredSwap(FETCH_ARGS, op.operand, op.operation, op.datatype, ct, threshold);
    }
}

ptl_event_kind_t target_event(ptlx_op_kind_t kind)
{
    static const ptl_event_kind_t events[] = {PTL_EVENT_PUT, PTL_EVENT_GET, PTL_EVENT_ATOMIC, PTL_EVENT_FETCH_ATOMIC,
                                              PTL_EVENT_FETCH_ATOMIC};
    return events[kind];
}

ptl_event_t await_op(ptlx_op_t op, ptl_ni_fail_t outcome)
{
    bool acked = op.kind == PTLX_PUT || op.kind == PTLX_ATOMIC;
    struct expectation e = {PTL_NI_OK, (uintptr_t)op.user_ptr, ANY, ANY, ANY, ANY, ANY, ANY, ANY, TAG(ANY)};
    ptl_event_kind_t last = !acked ? PTL_EVENT_REPLY : op.ack_req == PTL_ACK_REQ ? PTL_EVENT_ACK : PTL_EVENT_SEND;
    if (op.kind != PTLX_GET && last != PTL_EVENT_SEND)
        expect_event(initiator_eq, PTL_EVENT_SEND, e);
    e.fail = outcome;
    return expect_event(initiator_eq, last, e);
}

ptl_event_t complete_op(ptlx_op_t op, ptl_ni_fail_t outcome)
{
    check_code(issue(op), PTL_OK, "the operation");
    return await_op(op, outcome);
}

static void check_field(uint64_t got, uint64_t wanted, const char *name)
{
    if (wanted != ANY)
        check_equal(got, wanted, name);
}

ptl_event_t expect_event(ptl_handle_eq_t eq, ptl_event_kind_t type, struct expectation e)
{
    ptl_event_t event;
    check_code(PtlEQWait(eq, &event), PTL_OK, "PtlEQWait");
    if (event.type != type || (e.fail != ANY && event.ni_fail_type != e.fail))
        fail("got %s with %s and user_ptr %p, not %s with %s", PtlXEventName(event.type),
             PtlXFailName(event.ni_fail_type), event.user_ptr, PtlXEventName(type),
             PtlXFailName((ptl_ni_fail_t)e.fail));
    check_field((uintptr_t)event.user_ptr, e.tag, "user_ptr");
    check_field(event.mlength, e.mlength, "mlength");
    check_field(event.rlength, e.rlength, "rlength");
    check_field(event.remote_offset, e.offset, "remote_offset");
    check_field(event.match_bits, e.bits, "match_bits");
    check_field(event.hdr_data, e.hdr_data, "hdr_data");
    check_field(event.ptl_list, e.list, "ptl_list");
    check_field(event.pt_index, e.pt, "pt_index");
    check_field((uintptr_t)event.start, (uintptr_t)e.start, "start");
    return event;
}

void check_empty(ptl_handle_eq_t eq)
{
    ptl_event_t event;
    int code = PtlEQGet(eq, &event);
    if (code == PTL_OK)
        fail("unexpected %s with %s and user_ptr %p", PtlXEventName(event.type), PtlXFailName(event.ni_fail_type),
             event.user_ptr);
    check_code(code, PTL_EQ_EMPTY, "PtlEQGet");
}

void drain(ptl_handle_eq_t eq)
{
    ptl_event_t event;
    for (int code; (code = PtlEQGet(eq, &event)) != PTL_EQ_EMPTY;)
        check_code(code, PTL_OK, "PtlEQGet");
}

void check_count(ptl_handle_ct_t ct, ptl_size_t success, ptl_size_t failure)
{
    ptl_ct_event_t value;
    /* Once there is a failure, PtlCTWait no longer waits. */
    do
        check_code(PtlCTWait(ct, success, &value), PTL_OK, "PtlCTWait");
    while (value.success <= success && value.failure <= failure && value.success + value.failure < success + failure);
    check_equal(value.success, success, "the success count");
    check_equal(value.failure, failure, "the failure count");
}
