/* How operations end: acks, events, counts, and who owns a buffer when. */
#include "fixture.h"

#include <stdlib.h>

#define COUNT_ALL (PTL_MD_EVENT_CT_SEND | PTL_MD_EVENT_CT_ACK | PTL_MD_EVENT_CT_REPLY)

static void every_kind_fails(ptl_ni_fail_t outcome, ptl_process_t to, ptl_pt_index_t pt)
{
    for (ptlx_op_kind_t kind = PTLX_PUT; kind <= PTLX_SWAP; kind++)
        EQUAL(fails(outcome, OF_KIND(kind), .target = to, .pt_index = pt, .user_ptr = TAG(kind)).mlength, 0);
    fails(outcome, .kind = PTLX_PUT, .target = to, .pt_index = pt, .length = LONG);
    fails(outcome, .kind = PTLX_GET, .target = to, .pt_index = pt, .length = LONG);
    FILLED(sink, 0, LONG);
}

CASE(rule10_no_match_and_no_portal_fail, EVERY_KIND)
{
    INITIATOR {
        every_kind_fails(PTL_NI_DROPPED, target, PT);
        succeeds(.ack_req = PTL_NO_ACK_REQ); /* SEND says only that the buffer is free */
        succeeds(.ack_req = PTL_NO_ACK_REQ, .length = LONG);
        every_kind_fails(PTL_NI_DROPPED, target, SPARE_PT);
        OK(PtlMDRelease(source_md));
        OK(PtlMDRelease(sink_md));
    }
    TARGET {
        EQUAL(status_register(PTL_SR_DROP_COUNT), 16);
        EQUAL(statistic("drop_no_match"), 9);
        EQUAL(statistic("drop_no_portal"), 7);
    }
}

CASE(rule10_a_peer_that_has_left_fails, APART | BOTH_ADDRESSES)
{
    TARGET close_ni();
    INITIATOR {
        every_kind_fails(PTL_NI_UNDELIVERABLE, target, PT);
        CHECK(statistic("drop_undeliverable") >= 7);
    }
}

CASE(rule10_an_address_that_nobody_can_have_fails, 0)
{
    INITIATOR {
        ptl_process_t nobody = target;
        nobody.phys.pid = 1 << 20;
        every_kind_fails(PTL_NI_UNDELIVERABLE, nobody, PT);
        fails(PTL_NI_UNDELIVERABLE, .target = nobody, .ack_req = PTL_NO_ACK_REQ);

        /* With an ack asked for, SEND is the same whether or not the descriptor counts acks. */
        ptl_handle_ct_t ct = new_ct();
        launch(.put_md = new_md(.eq_handle = PTL_EQ_NONE, .ct_handle = ct, .options = PTL_MD_EVENT_CT_SEND),
               .target = nobody, .ack_req = PTL_CT_ACK_REQ);
        expect_count(ct, 1, 0);
    }
}

CASE(rule10_the_source_is_free_after_send, 0)
{
    TARGET post(.options = PTL_ME_EVENT_COMM_DISABLE);
    for (size_t i = 0; i < LENGTHS; i++) {
        INITIATOR {
            memcpy(source, pattern + i, lengths[i]);
            launch(.length = lengths[i]);
            expect(initiator_eq, PTL_EVENT_SEND);
            memset(source, 0, lengths[i]);
            expect(initiator_eq, PTL_EVENT_ACK);
        }
        TARGET SAME(remote, pattern + i, lengths[i]);
    }
}

CASE(rule11_ack_kinds, BOTH_LISTS)
{
    static const ptl_size_t events[] = {0, 1, 1, 1}, bytes[] = {0, 40, 40, 1};
    TARGET post(.length = 40, .options = PTL_ME_EVENT_COMM_DISABLE);
    INITIATOR for (ptl_ack_req_t ack = PTL_NO_ACK_REQ; ack <= PTL_OC_ACK_REQ; ack++) {
        for (unsigned in_bytes = 0; in_bytes <= PTL_MD_EVENT_CT_BYTES; in_bytes += PTL_MD_EVENT_CT_BYTES) {
            ptl_handle_ct_t ct = new_ct();
            ptl_handle_md_t md = new_md(.ct_handle = ct, .options = PTL_MD_EVENT_CT_ACK | in_bytes);
            succeeds(.put_md = md, .ack_req = ack, .length = 48);
            succeeds(.put_md = md, .ack_req = ack, .length = LONG);
            succeeds(.put_md = md, .ack_req = ack, .length = 48, .kind = PTLX_ATOMIC);
            get();
            expect_count(ct, 3 * (in_bytes ? bytes : events)[ack], 0);
            expect_nothing(initiator_eq);
        }
    }
}

CASE(descriptors_count_what_they_ask_for, 0)
{
    static const struct {
        unsigned option;
        ptl_size_t events, bytes;
    } samples[] = {{0, 0, 0}, {PTL_MD_EVENT_CT_SEND, 2, 16 + 64}, {PTL_MD_EVENT_CT_ACK, 1, 16},
                   {PTL_MD_EVENT_CT_REPLY, 2, 32 + 40}};
    TARGET post(.length = 40, .options = PTL_ME_EVENT_COMM_DISABLE);
    INITIATOR for (size_t i = 0; i < 2 * COUNT(samples); i++) {
        ptl_handle_ct_t ct = new_ct();
        ptl_handle_md_t md = new_md(.ct_handle = ct, .options = samples[i / 2].option | i % 2 * PTL_MD_EVENT_CT_BYTES);
        put(.put_md = md, .length = 16);
        get(.get_md = md, .length = 32);
        succeeds(.kind = PTLX_FETCH_ATOMIC, .put_md = md, .get_md = md, .length = 64);
        expect_count(ct, i % 2 ? samples[i / 2].bytes : samples[i / 2].events, 0);
    }
}

CASE(entries_count_what_they_ask_for, BOTH_LISTS)
{
    static const unsigned options[] = {0, PTL_ME_EVENT_CT_OVERFLOW, PTL_ME_EVENT_CT_COMM,
                                       PTL_ME_EVENT_CT_COMM | PTL_ME_EVENT_CT_BYTES};
    static const ptl_size_t counts[] = {0, 0, 5, 5 * 16};
    for (size_t i = 0; i < COUNT(options); i++) {
        ptl_handle_ct_t ct = new_ct();
        ptl_handle_any_t entry = PTL_INVALID_HANDLE;
        TARGET entry = post(.length = 16, .ct = ct, .options = options[i]);
        INITIATOR for (ptlx_op_kind_t kind = PTLX_PUT; kind <= PTLX_SWAP; kind++) succeeds(OF_KIND(kind), .length = 24);
        TARGET {
            for (ptlx_op_kind_t kind = PTLX_PUT; kind <= PTLX_SWAP; kind++)
                expect(target_eq, target_event(kind));
            expect_count(ct, counts[i], 0);
            OK(unlink_entry(entry));
        }
    }
}

CASE(entries_can_withhold_acks, BOTH_LISTS)
{
    TARGET post(.options = PTL_ME_ACK_DISABLE | PTL_ME_EVENT_COMM_DISABLE);
    INITIATOR {
        ptl_handle_ct_t ct = new_ct();
        ptl_handle_md_t md = new_md(.ct_handle = ct, .options = PTL_MD_EVENT_CT_ACK);
        for (size_t n = 8; n <= LONG; n += LONG - 8) {
            launch(.put_md = md, .length = n);
            expect(initiator_eq, PTL_EVENT_SEND);
        }
        get();
        expect_count(ct, 0, 0);
        OK(PtlMDRelease(md));
    }
}

/* Both sides act the moment that they see the last sign of an operation. */
CASE(rule12_completion_means_visible_and_free, BOTH_LISTS)
{
    ptl_handle_ct_t near = new_ct(), far = new_ct();
    for (unsigned i = 0; i < 300; i++) {
        size_t n = lengths[i % (LENGTHS - 2)];
        bool by_count = i / (LENGTHS - 2) % 2, reading = i % 3 == 0;
        ptl_handle_any_t entry = PTL_INVALID_HANDLE;
        ptl_handle_md_t md = PTL_INVALID_HANDLE;
        TARGET entry = post(.start = reading ? source : remote, .ct = far, .options = PTL_ME_EVENT_CT_COMM);
        if (is_initiator) {
            md = new_md(.start = reading ? sink : source, .ct_handle = near,
                        .options = PTL_MD_EVENT_CT_ACK | PTL_MD_EVENT_CT_REPLY | PTL_MD_EVENT_SEND_DISABLE);
            launch(.kind = reading ? PTLX_GET : PTLX_PUT, .put_md = md, .get_md = md, .length = n,
                   .put_offset = i, .remote_offset = reading ? i : 0);
            if (by_count)
                expect_count(near, i + 1, 0);
            else
                expect(initiator_eq, reading ? PTL_EVENT_REPLY : PTL_EVENT_ACK);
            SAME(sink, pattern + i, reading ? n : 0);
            OK(PtlMDRelease(md));
            drain(initiator_eq);
        }
        TARGET {
            if (by_count)
                expect_count(far, i + 1, 0);
            else
                expect(target_eq, reading ? PTL_EVENT_GET : PTL_EVENT_PUT);
            SAME(remote, pattern + i, reading ? 0 : n);
            OK(unlink_entry(entry));
            drain(target_eq);
        }
    }
}

CASE(pending_operations_pin_their_descriptors, APART)
{
    TARGET post(.options = PTL_ME_EVENT_COMM_DISABLE);
    INITIATOR {
        put();
        stop_rank(1, 10000);
        launch(.kind = PTLX_FETCH_ATOMIC);
        RETURNS(PTL_IN_USE, PtlMDRelease(sink_md));
        resume_rank(1);
        await_op(OP(.kind = PTLX_FETCH_ATOMIC), PTL_NI_OK);
        OK(PtlMDRelease(source_md));
        OK(PtlMDRelease(sink_md));
    }
}

CASE(rule13_a_failure_counts_once_and_ends_waits, 0)
{
    INITIATOR for (ptl_ack_req_t ack = PTL_ACK_REQ; ack <= PTL_OC_ACK_REQ; ack++) {
        ptl_ct_event_t value;
        ptl_handle_ct_t ct = new_ct();
        ptl_handle_md_t md = new_md(.ct_handle = ct, .eq_handle = PTL_EQ_NONE,
                                    .options = PTL_MD_EVENT_CT_ACK | PTL_MD_EVENT_CT_REPLY | PTL_MD_EVENT_CT_BYTES);
        launch(.put_md = md, .length = 100, .ack_req = ack);
        OK(PtlCTWait(ct, 100, &value));
        EQUAL(value.failure, 1);
        launch(.kind = PTLX_GET, .get_md = md, .length = LONG);
        expect_count(ct, 0, 2);
    }
}

CASE(rule14_success_disable_hides_neither_link_nor_failures, BOTH_LISTS)
{
    ptl_handle_ct_t ct = new_ct();
    TARGET {
        post(.options = PTL_ME_EVENT_SUCCESS_DISABLE | PTL_ME_USE_ONCE, .link = true);
        post(.options = PTL_ME_EVENT_SUCCESS_DISABLE, .start = TAG(4 * KIB), .tag = 2);
        expect(target_eq, PTL_EVENT_LINK);
    }
    INITIATOR {
        ptl_handle_md_t md = new_md(.ct_handle = ct, .options = PTL_MD_EVENT_SUCCESS_DISABLE | COUNT_ALL);
        launch(.put_md = md);
        expect_count(ct, 2, 0);
        launch(.put_md = md);
        expect(initiator_eq, PTL_EVENT_ACK, .fail = PTL_NI_SEGV);
        expect_count(ct, 3, 1);
    }
    TARGET expect(target_eq, PTL_EVENT_PUT, .fail = PTL_NI_SEGV, .tag = 2);
}

/* Sends enough, from a buffer that is overwritten at once, that most has to wait. */
static void send_volatile(ptlx_op_kind_t kind, size_t size)
{
    enum { MESSAGES = 250 };
    ptl_handle_ct_t ct = new_ct();
    ptl_handle_md_t md = new_md(.eq_handle = PTL_EQ_NONE, .ct_handle = ct,
                                .options = PTL_MD_VOLATILE | PTL_MD_EVENT_CT_ACK | PTL_MD_EVENT_CT_REPLY);
    TARGET memset(remote, 0, BUFFER);
    INITIATOR {
        for (size_t i = 0; i < MESSAGES; i++) {
            uint64_t operand = 0;
            memcpy(source, pattern + i * size, size);
            launch(OF_KIND(kind), .put_md = md, .get_md = md, .get_offset = MIB, .length = size, .operand = &operand,
                   .remote_offset = i * size,
                   .operation = kind != PTLX_SWAP ? PTL_SUM : size == 8 ? PTL_CSWAP : PTL_SWAP);
            *(volatile uint64_t *)&operand = 1;
            memset(source, 0, size);
        }
        expect_count(ct, MESSAGES, 0);
    }
    TARGET SAME(remote, pattern, MESSAGES * size);
}

CASE(rule16_volatile_sources_are_copied_at_once, 0)
{
    TARGET post(.options = PTL_ME_EVENT_COMM_DISABLE);
    for (int bundled = 0; bundled < 2; bundled++) {
        if (bundled)
            OK(PtlStartBundle(ni));
        for (ptlx_op_kind_t kind = PTLX_PUT; kind <= PTLX_SWAP; kind++) {
            if (kind != PTLX_GET) {
                send_volatile(kind, limits.max_volatile_size);
                send_volatile(kind, 8);
            }
        }
    }
    OK(PtlEndBundle(ni));
}

CASE(rule16_a_longer_volatile_source_is_an_ordinary_one, 0)
{
    TARGET post();
    INITIATOR put(.put_md = new_md(.options = PTL_MD_VOLATILE), .length = limits.max_volatile_size + 1);
    TARGET {
        expect(target_eq, PTL_EVENT_PUT, .mlength = limits.max_volatile_size + 1);
        SAME(remote, pattern, limits.max_volatile_size + 1);
    }
}

CASE(unreliable_descriptors_take_only_unacknowledged_puts, 0)
{
    ptl_handle_md_t md = new_md(.options = PTL_MD_UNRELIABLE);
    TARGET post(.options = PTL_ME_EVENT_COMM_DISABLE);
    INITIATOR {
        succeeds(.put_md = md, .ack_req = PTL_NO_ACK_REQ);
        for (ptlx_op_kind_t kind = PTLX_PUT; kind <= PTLX_SWAP; kind++)
            INVALID(issue(OP(OF_KIND(kind), .put_md = md, .get_md = md)));
    }
}

CASE(counters_get_set_and_increment, ALONE)
{
    ptl_handle_ct_t ct = new_ct();
    ptl_ct_event_t value;
    expect_count(ct, 0, 0);
    increment(ct, 1ull << 40);
    OK(PtlCTInc(ct, (ptl_ct_event_t){0, 2}));
    OK(PtlCTGet(ct, &value));
    EQUAL(value.success, 1ull << 40);
    EQUAL(value.failure, 2);
    OK(PtlCTSet(ct, (ptl_ct_event_t){5, 0}));
    OK(PtlCTWait(ct, 3, &value));
    EQUAL(value.success, 5);
    EQUAL(value.failure, 0);
    increment(ct, (ptl_size_t)-2);
    expect_count(ct, 3, 0);
}

CASE(polls_over_several_counters, ALONE)
{
    ptl_handle_ct_t cts[] = {new_ct(), new_ct(), new_ct()};
    ptl_size_t tests[] = {1, 2, 3};
    ptl_ct_event_t value;
    unsigned which = 9;
    increment(cts[1], 1);
    RETURNS(PTL_CT_NONE_REACHED, PtlCTPoll(cts, tests, 3, 0, &value, &which));
    double start = now();
    RETURNS(PTL_CT_NONE_REACHED, PtlCTPoll(cts, tests, 3, 30, &value, &which));
    CHECK(now() - start >= 0.030);
    EQUAL(which, 9);
    OK(PtlCTInc(cts[2], (ptl_ct_event_t){0, 1}));
    OK(PtlCTPoll(cts, tests, 3, PTL_TIME_FOREVER, &value, &which));
    EQUAL(which, 2);
    EQUAL(value.failure, 1);
    increment(cts[1], 1);
    OK(PtlCTPoll(cts, tests, 3, 0, &value, &which));
    EQUAL(which, 1);
    EQUAL(value.success, 2);
}

CASE(polls_over_several_queues, 0)
{
    ptl_handle_eq_t eqs[] = {new_eq(1), target_eq, initiator_eq};
    ptl_event_t event;
    unsigned which;
    EVERYONE {
        double start = now();
        RETURNS(PTL_EQ_EMPTY, PtlEQPoll(eqs, 3, 30, &event, &which));
        CHECK(now() - start >= 0.030);
        post();
    }
    if (is_initiator)
        launch(.kind = PTLX_GET);
    TARGET {
        int code;
        while ((code = PtlEQPoll(eqs, 3, 0, &event, &which)) == PTL_EQ_EMPTY)
            ;
        OK(code);
        EQUAL(which, 1);
        EQUAL(event.type, PTL_EVENT_GET);
    }
    INITIATOR {
        OK(PtlEQPoll(eqs, 3, PTL_TIME_FOREVER, &event, &which));
        EQUAL(which, 2);
        EQUAL(event.type, PTL_EVENT_REPLY);
    }
}

CASE(queues_and_counters_may_be_freed_before_their_users, 0)
{
    ptl_handle_ct_t ct = new_ct();
    ptl_handle_eq_t eq = new_eq(4);
    ptl_handle_md_t md = new_md(.eq_handle = eq, .ct_handle = ct, .options = COUNT_ALL);
    replace_portal(0, eq);
    ptl_handle_any_t entry = post(.ct = ct, .options = PTL_ME_EVENT_CT_COMM);
    OK(PtlCTFree(ct));
    OK(PtlEQFree(eq));
    EVERYONE {
        ct = new_ct(); /* these may take the places of the old ones */
        eq = new_eq(4);
    }
    INITIATOR {
        launch(.put_md = md);
        get();
        SAME(sink, pattern, 8);
    }
    expect_count(ct, 0, 0);
    expect_nothing(eq);
    OK(PtlMDRelease(md));
    EVENTUALLY(unlink_entry(entry) == PTL_OK);
}
