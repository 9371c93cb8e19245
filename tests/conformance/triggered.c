/* Triggered operations. */
#include "fixture.h"

#define ONE ((ptl_ct_event_t){1, 0})

CASE(rule18_every_kind_reads_its_source_when_it_fires, EVERY_KIND)
{
    ptl_handle_ct_t ct = new_ct();
    uint64_t *value = (uint64_t *)source, *fetched = (uint64_t *)sink, operand = 30;
    static const uint64_t fetches[] = {0, 10, 10, 20, 30};
    ptlx_op_t ops[PTLX_SWAP + 1];
    TARGET post();
    INITIATOR {
        for (ptlx_op_kind_t kind = PTLX_PUT; kind <= PTLX_SWAP; kind++) {
            ops[kind] = OP(.kind = kind, .operation = kind == PTLX_SWAP ? PTL_CSWAP : PTL_SUM, .operand = &operand,
                           .user_ptr = TAG(kind), .hdr_data = 4);
            OK(issue_triggered(ops[kind], ct, kind + 1u));
        }
        *(volatile uint64_t *)&operand = 0; /* but the operand was copied */
        *value = 10;
        for (ptlx_op_kind_t kind = PTLX_PUT; kind <= PTLX_SWAP; kind++) {
            expect_nothing(initiator_eq);
            increment(ct, 1);
            await_op(ops[kind], PTL_NI_OK);
            EQUAL(*fetched, fetches[kind]);
        }
    }
    TARGET {
        for (ptlx_op_kind_t kind = PTLX_PUT; kind <= PTLX_SWAP; kind++)
            expect(target_eq, target_event(kind), .hdr_data = kind == PTLX_GET ? 0 : 4);
        EQUAL(*(uint64_t *)remote, 10);
    }
}

CASE(rule18_a_volatile_source_is_also_read_when_it_fires, 0)
{
    ptl_handle_ct_t ct = new_ct();
    TARGET post(.options = PTL_ME_EVENT_COMM_DISABLE);
    INITIATOR {
        OK(issue_triggered(OP(.put_md = new_md(.options = PTL_MD_VOLATILE)), ct, 1));
        memset(source, 7, 8);
        increment(ct, 1);
        await_op(OP(), PTL_NI_OK);
    }
    TARGET FILLED(remote, 7, 8);
}

CASE(rule18_threshold_order_then_posting_order, 0)
{
    enum { TRIGGERS = 100000, THRESHOLDS = 5000, BATCH = 4000 };
    ptl_handle_ct_t ct = new_ct();
    ptl_handle_eq_t eq = new_eq(TRIGGERS);
    TARGET {
        replace_portal(0, eq);
        post(.ignore = ALL_BITS);
    }
    INITIATOR {
        ptl_handle_md_t md = new_md(.eq_handle = PTL_EQ_NONE);
        for (uint64_t i = 0; i < TRIGGERS; i++) {
            ptl_size_t threshold = 1 + draw(THRESHOLDS);
            OK(issue_triggered(OP(.put_md = md, .ack_req = PTL_NO_ACK_REQ, .hdr_data = threshold << 32 | i), ct,
                               threshold));
        }
        for (int i = 0; i < BATCH; i++)
            increment(ct, 1);
        OK(PtlCTSet(ct, (ptl_ct_event_t){THRESHOLDS, 0}));
    }
    TARGET for (uint64_t i = 0, previous = 0; i < TRIGGERS; i++) {
        uint64_t order = expect(eq, PTL_EVENT_PUT).hdr_data;
        CHECK(order > previous);
        previous = order;
    }
}

CASE(rule18_a_due_trigger_fires_at_once_and_failures_count, ALONE)
{
    ptl_handle_ct_t ct = new_ct(), result = new_ct();
    OK(PtlTriggeredCTInc(result, ONE, ct, 0));
    expect_count(result, 1, 0);
    OK(PtlTriggeredCTSet(result, (ptl_ct_event_t){40, 0}, ct, 3));
    OK(PtlTriggeredCTInc(result, (ptl_ct_event_t){0, 1}, ct, 3));
    increment(ct, 2);
    expect_count(result, 1, 0);
    OK(PtlCTInc(ct, (ptl_ct_event_t){0, 1}));
    expect_count(result, 40, 1);
}

CASE(a_long_chain_of_counters_needs_no_stack, ALONE)
{
    enum { LINKS = 100000 };
    ptl_handle_ct_t cts[] = {new_ct(), new_ct()};
    for (ptl_size_t i = LINKS; i-- > 0;)
        OK(PtlTriggeredCTInc(cts[(i + 1) % 2], ONE, cts[i % 2], 1 + i / 2));
    increment(cts[0], 1);
    expect_count(cts[0], LINKS / 2 + 1, 0);
    expect_count(cts[1], LINKS / 2, 0);
}

/* A ball goes back and forth, gaining one at each end, while both ranks sleep. */
CASE(chains_run_with_no_calls, BOTH_LISTS)
{
    enum { HOPS = 1000 };
    volatile uint64_t *ball = (uint64_t *)remote;
    ptl_handle_ct_t ct = new_ct();
    ptlx_op_t hop = OP(.kind = PTLX_ATOMIC, .put_md = new_md(.eq_handle = PTL_EQ_NONE), .ack_req = PTL_NO_ACK_REQ,
                       .target = is_target ? initiator : target);
    *(uint64_t *)source = 1;
    EVERYONE {
        post(.ct = ct, .options = PTL_ME_EVENT_CT_COMM | PTL_ME_EVENT_COMM_DISABLE);
        for (ptl_size_t i = 1; i + is_initiator <= HOPS; i++)
            OK(issue_triggered(hop, ct, i));
    }
    if (is_initiator)
        OK(issue(hop));
    EVENTUALLY(*ball == HOPS);
    expect_count(ct, HOPS, 0);
}

CASE(cancelled_triggers_leave_no_trace, 0)
{
    TARGET post();
    INITIATOR for (int freeing = 0; freeing < 2; freeing++) {
        ptl_handle_ct_t ct = new_ct(), other = new_ct();
        ptl_handle_md_t md = new_md(.ct_handle = other, .options = PTL_MD_EVENT_CT_SEND | PTL_MD_EVENT_CT_REPLY);
        ptl_handle_me_t entry;
        ptl_me_t me = me_of(ENTRY(.link = true));
        for (ptlx_op_kind_t kind = PTLX_PUT; kind <= PTLX_SWAP; kind++)
            OK(issue_triggered(OP(OF_KIND(kind), .put_md = md, .get_md = md), ct, 1));
        OK(PtlTriggeredCTInc(other, ONE, ct, 1));
        OK(PtlTriggeredMEAppend(ni, PT, &me, PTL_PRIORITY_LIST, nullptr, &entry, ct, 1));
        RETURNS(PTL_IN_USE, PtlMDRelease(md));
        if (freeing) {
            OK(PtlCTFree(ct));
        } else {
            OK(PtlCTCancelTriggered(ct));
            increment(ct, 5);
        }
        expect_count(other, 0, 0);
        OK(PtlMDRelease(md));
        INVALID(PtlMEUnlink(entry));
    }
}

CASE(a_trigger_on_a_freed_counter_does_nothing, ALONE)
{
    ptl_handle_ct_t ct = new_ct(), freed = new_ct();
    OK(PtlTriggeredCTInc(freed, ONE, ct, 1));
    OK(PtlCTFree(freed));
    ptl_handle_ct_t successor = new_ct();
    increment(ct, 1);
    expect_count(successor, 0, 0);
}

CASE(triggered_append_and_unlink, BOTH_ADDRESSES)
{
    ptl_handle_ct_t ct = new_ct();
    ptl_handle_me_t entry, cancelled;
    TARGET {
        ptl_me_t me = me_of(ENTRY(.link = true, .from = initiator));
        post_overflow(.options = PTL_ME_EVENT_COMM_DISABLE);
        OK(PtlTriggeredMEAppend(ni, PT, &me, PTL_PRIORITY_LIST, TAG(2), &cancelled, ct, 1));
        OK(PtlTriggeredMEAppend(ni, PT, &me, PTL_PRIORITY_LIST, TAG(1), &entry, ct, 1));
        memset(&me, 0xff, sizeof me);
        OK(PtlTriggeredMEUnlink(entry, ct, 2));
        OK(PtlMEUnlink(cancelled));
    }
    INITIATOR EQUAL(put().ptl_list, PTL_OVERFLOW_LIST);
    TARGET {
        increment(ct, 1);
        expect(target_eq, PTL_EVENT_PUT_OVERFLOW, .tag = 1);
        expect(target_eq, PTL_EVENT_LINK, .tag = 1);
    }
    INITIATOR EQUAL(put().ptl_list, PTL_PRIORITY_LIST);
    TARGET {
        expect(target_eq, PTL_EVENT_PUT, .tag = 1);
        increment(ct, 1);
        INVALID(PtlMEUnlink(entry));
    }
    INITIATOR EQUAL(put().ptl_list, PTL_OVERFLOW_LIST);
}

/* Each message's count appends the entry that the next one needs. */
CASE(a_triggered_append_is_in_time_for_the_next_message, 0)
{
    enum { MESSAGES = 500 };
    ptl_handle_ct_t ct = new_ct();
    TARGET for (ptl_size_t i = 0; i < MESSAGES; i++) {
        ptl_handle_me_t entry;
        ptl_me_t me = me_of(ENTRY(.start = remote + 8 * i, .ct = ct,
                                  .options = PTL_ME_USE_ONCE | PTL_ME_EVENT_CT_COMM | PTL_ME_EVENT_SUCCESS_DISABLE));
        OK(PtlTriggeredMEAppend(ni, PT, &me, PTL_PRIORITY_LIST, nullptr, &entry, ct, i));
    }
    INITIATOR {
        ptl_handle_md_t md = new_md(.eq_handle = PTL_EQ_NONE);
        for (size_t i = 0; i < MESSAGES; i++)
            launch(.put_md = md, .put_offset = 8 * i, .ack_req = PTL_NO_ACK_REQ);
    }
    TARGET {
        expect_count(ct, MESSAGES, 0);
        SAME(remote, pattern, 8 * MESSAGES);
    }
}

CASE(a_triggered_unlink_waits_for_headers, 0)
{
    ptl_handle_ct_t ct = new_ct();
    ptl_handle_me_t entry = PTL_INVALID_HANDLE;
    TARGET entry = post_overflow(.options = PTL_ME_EVENT_COMM_DISABLE | PTL_ME_EVENT_UNLINK_DISABLE);
    INITIATOR put();
    TARGET OK(PtlTriggeredMEUnlink(entry, ct, 0));
    INITIATOR fails(PTL_NI_DROPPED);
    TARGET {
        search(PTL_SEARCH_DELETE);
        expect(target_eq, PTL_EVENT_PUT_OVERFLOW, .start = remote);
        INVALID(PtlMEUnlink(entry));
        OK(PtlPTFree(ni, PT));
    }
}
