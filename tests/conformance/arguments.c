/* Bad arguments are refused at once, with no effect. */
#include "fixture.h"

#include <stdlib.h>

#define UNTOUCHED 0x77777777u

CASE(bad_ni_arguments, ALONE)
{
    static const unsigned options[] = {0, PTL_NI_MATCHING, PTL_NI_LOGICAL, PTL_NI_INIT_OPTIONS_MASK,
                                       PTL_NI_MATCHING | PTL_NI_NO_MATCHING, PTL_NI_MATCHING | PTL_NI_LOGICAL | 0x10};
    unsigned unopened = PTL_NI_MATCHING | PTL_NI_LOGICAL;
    ptl_handle_ni_t h = UNTOUCHED;
    ptl_sr_value_t value;
    for (size_t i = 0; i < COUNT(options); i++)
        INVALID(PtlNIInit(PTL_IFACE_DEFAULT, options[i], PTL_PID_ANY, nullptr, nullptr, &h));
    INVALID(PtlNIInit(1000, unopened, PTL_PID_ANY, nullptr, nullptr, &h));
    INVALID(PtlNIInit(1, unopened, PTL_PID_ANY, nullptr, nullptr, &h));
    INVALID(PtlNIInit(PTL_IFACE_DEFAULT, unopened, PTL_PID_MAX, nullptr, nullptr, &h));
    EQUAL(h, UNTOUCHED);
    INVALID(PtlNIStatus(ni, (ptl_sr_index_t)PTL_SR_LAST, &value));
    INVALID(PtlEndBundle(ni));
}

CASE(a_bad_pid_or_setting_opens_nothing, ALONE | UNOPENED)
{
    OK(PtlInit());
    INVALID(PtlNIInit(PTL_IFACE_DEFAULT, ni_kind, PTL_PID_MAX, nullptr, nullptr, &ni));
    setenv("PTL_NALS", "pigeon", 1);
    RETURNS(PTL_FAIL, PtlNIInit(PTL_IFACE_DEFAULT, ni_kind, PTL_PID_ANY, nullptr, nullptr, &ni));
    CHECK(strstr(PtlXLastError(), "PTL_NALS") && strstr(PtlXLastError(), "pigeon"));
    setenv("PTL_NALS", " Self \r\n", 1);
    open_fixture(nullptr);
}

CASE(null_pointers, ALONE | BOTH_ADDRESSES)
{
    ptl_handle_any_t h, ct = new_ct();
    ptl_me_t me = me_of(ENTRY());
    ptl_event_t event;
    ptl_ct_event_t value;
    ptl_size_t zero = 0;
    const char *name;
    unsigned which;
    post(.link = true); /* an event to lose, and no reason to wait */
    INVALID(PtlNIInit(PTL_IFACE_DEFAULT, ni_kind, PTL_PID_ANY, nullptr, nullptr, nullptr));
    INVALID(PtlNIStatus(ni, PTL_SR_DROP_COUNT, nullptr));
    INVALID(PtlNIHandle(ni, nullptr));
    INVALID(PtlSetMap(ni, 1, nullptr));
    INVALID(PtlGetMap(ni, 1, nullptr, &zero));
    INVALID(PtlGetUid(ni, nullptr));
    INVALID(PtlGetId(ni, nullptr));
    INVALID(PtlGetPhysId(ni, nullptr));
    INVALID(PtlPTAlloc(ni, 0, PTL_EQ_NONE, SPARE_PT, nullptr));
    INVALID(PtlMDBind(ni, nullptr, &h));
    INVALID(PtlMDBind(ni, &MD(), nullptr));
    INVALID(PtlMDBind(ni, &MD(.start = nullptr, .length = 1, .options = PTL_IOVEC), &h));
    INVALID(PtlMEAppend(ni, PT, nullptr, PTL_PRIORITY_LIST, nullptr, &h));
    INVALID(PtlMEAppend(ni, PT, &me, PTL_PRIORITY_LIST, nullptr, nullptr));
    INVALID(PtlMESearch(ni, PT, nullptr, PTL_SEARCH_ONLY, nullptr));
    INVALID(PtlTriggeredMEAppend(ni, PT, nullptr, PTL_PRIORITY_LIST, nullptr, &h, ct, 0));
    INVALID(PtlTriggeredMEAppend(ni, PT, &me, PTL_PRIORITY_LIST, nullptr, nullptr, ct, 0));
    INVALID(PtlCTAlloc(ni, nullptr));
    INVALID(PtlCTGet(ct, nullptr));
    INVALID(PtlCTWait(ct, 0, nullptr));
    INVALID(PtlCTPoll(nullptr, &zero, 1, 0, &value, &which));
    INVALID(PtlCTPoll(&ct, nullptr, 1, 0, &value, &which));
    INVALID(PtlCTPoll(&ct, &zero, 1, 0, nullptr, &which));
    INVALID(PtlCTPoll(&ct, &zero, 1, 0, &value, nullptr));
    INVALID(PtlCTPoll(&ct, &zero, 0, 0, &value, &which));
    INVALID(PtlEQAlloc(ni, 1, nullptr));
    INVALID(PtlEQGet(target_eq, nullptr));
    INVALID(PtlEQWait(target_eq, nullptr));
    INVALID(PtlEQPoll(nullptr, 1, 0, &event, &which));
    INVALID(PtlEQPoll(&target_eq, 1, 0, nullptr, &which));
    INVALID(PtlEQPoll(&target_eq, 1, 0, &event, nullptr));
    INVALID(PtlEQPoll(&target_eq, 0, 0, &event, &which));
    INVALID(PtlXSubmit(nullptr, 1, nullptr));
    INVALID(PtlXAppend(nullptr, 1, nullptr));
    INVALID(PtlXEQTake(target_eq, nullptr, 0, 1, 0, &zero));
    INVALID(PtlXEQTake(target_eq, &event, 0, 1, 0, nullptr));
    INVALID(PtlXEQArm(target_eq, nullptr));
    INVALID(PtlXCTArm(ct, 0, nullptr));
    INVALID(PtlXNIStat(ni, 0, nullptr, &zero));
    INVALID(PtlXNIStat(ni, 0, &name, nullptr));
    INVALID(PtlXPeerNAL(ni, target, nullptr));
    expect(target_eq, PTL_EVENT_LINK);
    INVALID(PtlPTFree(ni, SPARE_PT));
}

CASE(bad_portal_and_queue_arguments, ALONE)
{
    ptl_pt_index_t index = UNTOUCHED, beyond = (ptl_pt_index_t)limits.max_pt_index + 1;
    ptl_handle_eq_t eq = UNTOUCHED;
    INVALID(PtlPTAlloc(ni, PTL_PT_ALLOC_OPTIONS_MASK + 1, PTL_EQ_NONE, PTL_PT_ANY, &index));
    INVALID(PtlPTAlloc(ni, 0, source_md, PTL_PT_ANY, &index));
    INVALID(PtlPTAlloc(ni, 0, PTL_EQ_NONE, beyond, &index));
    RETURNS(PTL_PT_IN_USE, PtlPTAlloc(ni, 0, PTL_EQ_NONE, PT, &index));
    RETURNS(PTL_PT_EQ_NEEDED, PtlPTAlloc(ni, PTL_PT_FLOWCTRL, PTL_EQ_NONE, PTL_PT_ANY, &index));
    EQUAL(index, UNTOUCHED);
    for (const ptl_pt_index_t *pt = (ptl_pt_index_t[]){SPARE_PT, beyond, PTL_PT_ANY, 0}; *pt; pt++) {
        INVALID(PtlPTFree(ni, *pt));
        INVALID(PtlPTDisable(ni, *pt));
        INVALID(PtlPTEnable(ni, *pt));
        INVALID(try_post(.pt = *pt));
        INVALID(search_entry(PTL_SEARCH_ONLY, ENTRY(.pt = *pt)));
        INVALID(PtlXPTLowWater(ni, *pt, PTL_PRIORITY_LIST, 1, nullptr));
    }
    INVALID(PtlEQAlloc(ni, 0, &eq));
    RETURNS(PTL_NO_SPACE, PtlEQAlloc(ni, PTL_SIZE_MAX, &eq));
    EQUAL(eq, UNTOUCHED);
}

CASE(bad_descriptors_and_entries, ALONE | BOTH_LISTS)
{
    ptl_handle_any_t h = UNTOUCHED;
    ptl_iovec_t endless[] = {{source, PTL_SIZE_MAX / 2 + 1}, {source, PTL_SIZE_MAX / 2 + 1}};
    unsigned known = matching ? PTL_ME_APPEND_OPTIONS_MASK : PTL_LE_APPEND_OPTIONS_MASK;
    for (unsigned option = 1; option; option <<= 1) {
        if (!(option & (PTL_MD_OPTIONS_MASK | PTLX_MD_RETRY)))
            INVALID(PtlMDBind(ni, &MD(.options = option), &h));
        if (!(option & known))
            INVALID(append_entry(ENTRY(.options = option), &h));
    }
    INVALID(PtlMDBind(ni, &MD(.eq_handle = source_md), &h));
    INVALID(PtlMDBind(ni, &MD(.ct_handle = target_eq), &h));
    INVALID(PtlMDBind(ni, &MD(.start = endless, .length = 2, .options = PTL_IOVEC), &h));
    INVALID(PtlMDBind(ni, &MD(.start = TAG(4 * KIB), .length = 2, .options = PTL_IOVEC), &h));
    INVALID(append_entry(ENTRY(.start = endless, .length = 2, .options = PTL_IOVEC), &h));
    INVALID(append_entry(ENTRY(.ct = target_eq), &h));
    INVALID(append_entry(ENTRY(.list = 2), &h));
    INVALID(search_entry(2, ENTRY()));
    ptl_me_t me = me_of(ENTRY());
    ptl_handle_ct_t ct = new_ct();
    INVALID(PtlTriggeredMEAppend(ni, matching ? SPARE_PT : PT, &me, PTL_PRIORITY_LIST, nullptr, &h, ct, 1));
    INVALID(PtlTriggeredMEAppend(ni, PT, &me, PTL_PRIORITY_LIST, nullptr, &h, PTL_CT_NONE, 1));
    INVALID(PtlTriggeredMEUnlink(source_md, ct, 1));
    matching = !matching; /* the other kind of NI's calls */
    INVALID(append_entry(ENTRY(), &h));
    INVALID(search_entry(PTL_SEARCH_ONLY, ENTRY()));
    matching = !matching;
    EQUAL(h, UNTOUCHED);
    OK(PtlPTFree(ni, PT));
}

CASE(objects_of_two_nis_do_not_mix, ALONE)
{
    ptl_handle_ni_t first = ni;
    ptl_handle_any_t h, ct = new_ct();
    ptl_event_t event;
    ptl_ct_event_t value = {1, 0};
    OK(PtlNIInit(PTL_IFACE_DEFAULT, PTL_NI_NO_MATCHING | PTL_NI_PHYSICAL, PTL_PID_ANY, nullptr, nullptr, &ni));
    ptl_handle_any_t other_eq = new_eq(1), other_ct = new_ct(), other_md = new_md(.eq_handle = other_eq);
    ni = first;
    INVALID(PtlMDBind(ni, &MD(.eq_handle = other_eq), &h));
    INVALID(PtlMDBind(ni, &MD(.ct_handle = other_ct), &h));
    INVALID(PtlPTAlloc(ni, 0, other_eq, PTL_PT_ANY, &h));
    INVALID(try_post(.ct = other_ct));
    INVALID(issue(OP(.kind = PTLX_FETCH_ATOMIC, .get_md = other_md)));
    INVALID(issue_triggered(OP(), other_ct, 1));
    INVALID(PtlTriggeredCTInc(ct, value, other_ct, 1));
    INVALID(PtlEQPoll((ptl_handle_eq_t[]){target_eq, other_eq}, 2, 0, &event, &h));
    INVALID(PtlCTPoll((ptl_handle_ct_t[]){ct, other_ct}, (ptl_size_t[]){1, 1}, 2, 0, &value, &h));
}

/* The same mistakes, directly, inside a bundle, triggered and in a batch. */
CASE(bad_operations, ALONE | BOTH_ADDRESSES)
{
    uint64_t operand = 0;
    ptl_handle_ct_t ct = new_ct();
    ptl_handle_md_t released = new_md();
    OK(PtlMDRelease(released));
    const ptlx_op_t mistakes[] = {
        OP(.put_md = released),
        OP(.kind = PTLX_GET, .get_md = released),
        OP(.kind = PTLX_FETCH_ATOMIC, .get_md = released),
        OP(.length = BUFFER + 1),
        OP(.put_offset = BUFFER - 7),
        OP(.put_offset = PTL_SIZE_MAX - 3),
        OP(.kind = PTLX_GET, .get_offset = BUFFER - 7),
        OP(.kind = PTLX_GET, .get_offset = 8, .length = PTL_SIZE_MAX),
        OP(.kind = PTLX_FETCH_ATOMIC, .get_offset = BUFFER - 7),
        OP(.kind = PTLX_FETCH_ATOMIC, .put_offset = BUFFER - 7),
        OP(.ack_req = PTL_OC_ACK_REQ + 1),
        OP(.pt_index = PTL_PT_ANY),
        OP(.kind = PTLX_GET, .pt_index = PTL_PT_ANY),
        logical ? OP(.target = anyone) : OP(.put_md = PTL_INVALID_HANDLE),
        OP(.kind = PTLX_ATOMIC, .length = 12),
        OP(.kind = PTLX_ATOMIC, .length = limits.max_atomic_size + 8),
        OP(.kind = PTLX_ATOMIC, .operation = PTL_OP_LAST),
        OP(.kind = PTLX_ATOMIC, .datatype = PTL_DATATYPE_LAST),
        OP(.kind = PTLX_FETCH_ATOMIC, .length = limits.max_fetch_atomic_size + 8),
        OP(.kind = PTLX_SWAP, .operation = PTL_CSWAP, .operand = nullptr),
        OP(.kind = PTLX_SWAP, .operation = PTL_MSWAP, .operand = &operand, .length = 16),
    };
    post(.options = PTL_ME_EVENT_COMM_DISABLE);
    for (size_t i = 0; i < COUNT(mistakes); i++) {
        int codes[4] = {issue(mistakes[i]), issue_triggered(mistakes[i], ct, 1), PtlXSubmit(&mistakes[i], 1, nullptr)};
        OK(PtlStartBundle(ni));
        put(); /* whatever is remembered of good calls must not excuse a bad one */
        get();
        codes[3] = issue(mistakes[i]);
        OK(PtlEndBundle(ni));
        for (size_t way = 0; way < COUNT(codes); way++)
            if (codes[way] != PTL_ARG_INVALID)
                fail("mistake %zu, made in way %zu, returned %s", i, way, PtlXCodeName(codes[way]));
    }
    increment(ct, 1);
    EQUAL(statistic("messages_sent"), 2 * COUNT(mistakes));
    OK(PtlMDRelease(source_md));
    OK(PtlMDRelease(sink_md));
}
