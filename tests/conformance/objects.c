/* The handles of objects, and the limits on them. */
#include "fixture.h"

#include <limits.h>

/* Every call that takes a handle of any kind refuses h. */
static void refused_everywhere(ptl_handle_any_t h)
{
    ptl_event_t event;
    ptl_ct_event_t value = {0};
    ptl_handle_any_t out;
    ptl_process_t id;
    unsigned which;
    int fd;
    INVALID(PtlNIHandle(h, &out));
    INVALID(PtlNIFini(h));
    INVALID(PtlGetId(h, &id));
    INVALID(PtlCTAlloc(h, &out));
    INVALID(PtlEQAlloc(h, 1, &out));
    INVALID(PtlStartBundle(h));
    INVALID(PtlMDRelease(h));
    INVALID(PtlMEUnlink(h));
    INVALID(PtlLEUnlink(h));
    INVALID(PtlEQFree(h));
    INVALID(PtlEQGet(h, &event));
    INVALID(PtlEQWait(h, &event));
    INVALID(PtlEQPoll(&h, 1, 0, &event, &which));
    INVALID(PtlXEQArm(h, &fd));
    INVALID(PtlCTFree(h));
    INVALID(PtlCTGet(h, &value));
    INVALID(PtlCTSet(h, value));
    INVALID(PtlCTInc(h, value));
    INVALID(PtlCTWait(h, 0, &value));
    INVALID(PtlCTPoll(&h, &value.success, 1, 0, &value, &which));
    INVALID(PtlCTCancelTriggered(h));
    INVALID(PtlXCTArm(h, 0, &fd));
    INVALID(issue_triggered(OP(), h, 0));
    for (ptlx_op_kind_t kind = PTLX_PUT; kind <= PTLX_SWAP; kind++)
        INVALID(issue(OP(OF_KIND(kind), .put_md = h, .get_md = h)));
}

enum { MD_KIND, ENTRY_KIND, CT_KIND, EQ_KIND, KINDS };

static ptl_handle_any_t allocate(int kind)
{
    return kind == MD_KIND ? new_md() : kind == ENTRY_KIND ? post() : kind == CT_KIND ? new_ct() : new_eq(1);
}

static int (*const release[KINDS])(ptl_handle_any_t) = {PtlMDRelease, unlink_entry, PtlCTFree, PtlEQFree};

CASE(rule20_stale_and_made_up_handles_are_refused, ALONE | BOTH_LISTS)
{
    ptl_handle_any_t live[KINDS], owner;
    for (int kind = 0; kind < KINDS; kind++) {
        ptl_handle_any_t stale = allocate(kind);
        OK(release[kind](stale));
        live[kind] = allocate(kind);
        CHECK(!PtlHandleIsEqual(stale, live[kind]) && PtlHandleIsEqual(live[kind], live[kind]));
        refused_everywhere(stale);
        OK(PtlNIHandle(live[kind], &owner));
        EQUAL(owner, ni);
        for (int other = 0; other < KINDS; other++)
            if (other != kind)
                INVALID(release[other](live[kind]));
    }
    OK(PtlNIHandle(ni, &owner));
    EQUAL(owner, ni);
    refused_everywhere(0);
    refused_everywhere(PTL_INVALID_HANDLE);
    refused_everywhere(PTL_EQ_NONE);
    refused_everywhere(PTL_CT_NONE);
    for (int i = 0; i < 2000; i++)
        refused_everywhere((ptl_handle_any_t)draw(1ull << 32));
    for (int kind = 0; kind < KINDS; kind++)
        OK(release[kind](live[kind]));
}

/* More than the front can read without the engine. */
CASE(thousands_of_queues_and_counters_keep_apart, ALONE)
{
    enum { OBJECTS = 3000 };
    static ptl_handle_any_t eqs[OBJECTS], cts[OBJECTS];
    for (size_t i = 0; i < OBJECTS; i++) {
        unsigned options = PTL_MD_EVENT_CT_SEND | PTL_MD_EVENT_CT_BYTES;
        ptl_handle_md_t md = new_md(.eq_handle = eqs[i] = new_eq(1), .ct_handle = cts[i] = new_ct(),
                                    .options = options);
        launch(.put_md = md, .length = i, .ack_req = PTL_NO_ACK_REQ);
    }
    for (size_t i = 0; i < OBJECTS; i++) {
        expect(eqs[i], PTL_EVENT_SEND, .mlength = i);
        expect_count(cts[i], i, 0);
        OK(PtlEQFree(eqs[i]));
        OK(PtlCTFree(cts[i]));
    }
}

CASE(rule20_a_handle_is_not_soon_reissued, ALONE | LENGTHY)
{
    ptl_handle_ct_t first = new_ct(), next;
    OK(PtlCTFree(first));
    for (int i = 0; i < 1 << 24; i++) {
        if (PtlCTAlloc(ni, &next) != PTL_OK || PtlCTFree(next) != PTL_OK)
            fail("allocation %d failed: %s", i, PtlXLastError());
        if (next == first || next == 0 || next == PTL_CT_NONE || next == PTL_EQ_NONE || next == PTL_INVALID_HANDLE)
            fail("allocation %d has the handle %#x", i, next);
    }
}

CASE(rule22_default_and_huge_limits, ALONE)
{
    ptl_ni_limits_t huge = {INT_MAX, INT_MAX,  INT_MAX,  INT_MAX,  INT_MAX,  INT_MAX,  INT_MAX,  INT_MAX,
                            INT_MAX, LONG_MAX, LONG_MAX, LONG_MAX, LONG_MAX, LONG_MAX, LONG_MAX, UINT_MAX};
    ptl_ni_limits_t granted[3] = {limits};
    ptl_handle_ni_t other;
    OK(PtlNIInit(0, PTL_NI_NO_MATCHING | PTL_NI_LOGICAL, PTL_PID_ANY, &huge, &granted[1], &other));
    OK(PtlNIInit(0, PTL_NI_MATCHING | PTL_NI_LOGICAL, PTL_PID_ANY, &(ptl_ni_limits_t){0}, &granted[2], &other));
    SAME(&granted[2].max_msg_size, &limits.max_msg_size, 6 * sizeof(ptl_size_t));
    SAME(&granted[2], &limits, 9 * sizeof(int));
    for (const ptl_ni_limits_t *l = granted; l < granted + 2; l++) {
        CHECK(l->max_unexpected_headers >= 1000000 && l->max_triggered_ops >= 100000);
        CHECK(l->max_entries >= 65536 && l->max_list_size >= 65536 && l->max_mds >= 1024);
        CHECK(l->max_cts >= 1024 && l->max_eqs >= 256 && l->max_pt_index >= 63 && l->max_iovecs == 1024);
        CHECK(l->max_msg_size > 1ull << 32 && l->max_atomic_size == l->max_waw_ordered_size);
        CHECK(l->max_volatile_size >= 32 && l->max_volatile_size <= l->max_atomic_size && l->max_atomic_size % 32 == 0);
        CHECK(l->max_fetch_atomic_size >= 32 && l->max_atomic_size < LONG_MAX);
        EQUAL(l->features, PTL_TARGET_BIND_INACCESSIBLE);
    }
}

CASE(rule22_small_limits_are_granted_and_enforced, ALONE | UNOPENED | BOTH_LISTS)
{
    ptl_ni_limits_t small = {5, 6, 4, 3, 5, 9, 2, 3, 2, 100, 32, 16, 24, 40, 8, 0};
    ptl_iovec_t pieces[3] = {{source, 1}, {source, 1}, {source, 1}};
    ptl_handle_any_t h;
    ptl_pt_index_t index;
    open_fixture(&small);
    SAME(&limits, &small, 9 * sizeof(int));
    SAME(&limits.max_msg_size, &small.max_msg_size, 6 * sizeof(ptl_size_t));

    INVALID(PtlMDBind(ni, &MD(.start = pieces, .length = 3, .options = PTL_IOVEC), &h));
    INVALID(try_post(.start = pieces, .length = 3, .options = PTL_IOVEC));
    new_md(.start = pieces, .length = 2, .options = PTL_IOVEC);
    ptl_handle_any_t last[KINDS] = {new_md(), post(), new_ct(), new_eq(1)};
    ptl_handle_ct_t ct = new_ct();
    new_ct();
    new_eq(1);

    INVALID(PtlPTAlloc(ni, 0, PTL_EQ_NONE, 10, &index));
    for (int i = 0; i < 9; i++)
        OK(PtlPTAlloc(ni, 0, PTL_EQ_NONE, PTL_PT_ANY, &index));
    RETURNS(PTL_PT_FULL, PtlPTAlloc(ni, 0, PTL_EQ_NONE, PTL_PT_ANY, &index));
    post();
    post_overflow();
    RETURNS(PTL_LIST_TOO_LONG, try_post());
    post(.pt = 0);
    post(.pt = 0);

    for (int round = 0; round < 2; round++) {
        RETURNS(PTL_NO_SPACE, PtlMDBind(ni, &MD(), &h));
        RETURNS(PTL_NO_SPACE, try_post(.pt = 1));
        RETURNS(PTL_NO_SPACE, PtlCTAlloc(ni, &h));
        RETURNS(PTL_NO_SPACE, PtlEQAlloc(ni, 1, &h));
        for (int kind = 0; kind < KINDS; kind++) {
            OK(release[kind](last[kind]));
            last[kind] = allocate(kind);
        }
        OK(PtlTriggeredCTInc(last[CT_KIND], (ptl_ct_event_t){1, 0}, ct, 1));
        OK(PtlTriggeredCTSet(last[CT_KIND], (ptl_ct_event_t){1, 0}, ct, 1));
        for (ptlx_op_kind_t kind = PTLX_PUT; kind <= PTLX_SWAP; kind++)
            RETURNS(PTL_NO_SPACE, issue_triggered(OP(OF_KIND(kind)), ct, 1));
        OK(round ? PtlCTCancelTriggered(ct) : PtlCTSet(ct, (ptl_ct_event_t){1, 0}));
        OK(PtlCTSet(ct, (ptl_ct_event_t){0, 0}));
    }
    OK(issue_triggered(OP(), ct, 1));

    static const ptl_size_t longest[] = {100, 100, 32, 16, 16};
    for (ptlx_op_kind_t kind = PTLX_PUT; kind <= PTLX_SWAP; kind++) {
        succeeds(OF_KIND(kind), .pt_index = 0, .datatype = PTL_INT8_T, .length = longest[kind]);
        INVALID(issue(OP(OF_KIND(kind), .pt_index = 0, .datatype = PTL_INT8_T, .length = longest[kind] + 1)));
    }
}
