/* Bundles, and appends that the library may defer: no caller can tell. */
#include "spawn.h"

#define QUIET (PTL_ME_USE_ONCE | PTL_ME_EVENT_UNLINK_DISABLE)

CASE(bundles_nest_and_keep_order, EVERY_KIND)
{
    enum { MESSAGES = 3000 };
    TARGET {
        OK(PtlStartBundle(ni));
        for (size_t i = 0; i < MESSAGES; i++)
            post(.start = remote + 8 * i, .length = 8, .options = QUIET, .tag = i);
        OK(PtlEndBundle(ni));
    }
    INITIATOR {
        ptl_handle_ct_t ct = new_ct();
        ptl_handle_md_t md = new_md(.eq_handle = PTL_EQ_NONE);
        OK(PtlStartBundle(ni));
        for (size_t i = 0; i < MESSAGES; i++) {
            ptlx_op_t op = OP(OF_KIND(i % 7 > PTLX_SWAP ? PTLX_PUT : i % 7), .put_md = md, .get_md = md,
                              .get_offset = MIB, .ack_req = PTL_NO_ACK_REQ);
            if (i % 500 == 0)
                OK(PtlStartBundle(ni));
            OK(i % 97 == 0 ? issue_triggered(op, ct, 0) : i % 89 == 0 ? PtlXSubmit(&op, 1, nullptr) : issue(op));
            if (i % 500 == 250)
                OK(PtlEndBundle(ni));
        }
        OK(PtlEndBundle(ni));
        INVALID(PtlEndBundle(ni));
    }
    TARGET for (size_t i = 0; i < MESSAGES; i++)
        expect(target_eq, target_event(i % 7 > PTLX_SWAP ? PTLX_PUT : i % 7), .tag = i);
}

CASE(ending_a_bundle_sends_it, 0)
{
    TARGET post(.options = PTL_ME_EVENT_COMM_DISABLE);
    if (is_initiator) {
        OK(PtlStartBundle(ni));
        launch();
        OK(PtlEndBundle(ni));
    }
    TARGET ARRIVES(remote, pattern, 8);
    INITIATOR await_op(OP(), PTL_NI_OK);
}

CASE(other_calls_see_what_a_bundle_holds, 0)
{
    ptl_handle_ct_t ct = new_ct();
    ptl_handle_any_t entry, owner;
    OK(PtlStartBundle(ni));
    entry = post(.options = QUIET);
    RETURNS(PTL_PT_IN_USE, PtlPTFree(ni, PT));
    OK(PtlNIHandle(entry, &owner));
    OK(unlink_entry(entry));
    OK(unlink_entry(post(.options = QUIET, .link = true)));
    expect(target_eq, PTL_EVENT_LINK);
    TARGET {
        post(.options = PTL_ME_EVENT_COMM_DISABLE);
        expect_nothing(target_eq);
    }
    INITIATOR {
        ptl_handle_md_t md = new_md(.ct_handle = ct, .eq_handle = PTL_EQ_NONE, .options = PTL_MD_EVENT_CT_REPLY);
        ptl_ct_event_t value = {0};
        launch(.kind = PTLX_GET, .get_md = md);
        while (value.success == 0)
            OK(PtlCTGet(ct, &value));
        launch(.kind = PTLX_GET, .get_md = md);
        EVENTUALLY(PtlMDRelease(md) == PTL_OK);
        expect_count(ct, 2, 0);
        INVALID(issue(OP(.kind = PTLX_GET, .get_md = md)));
    }
    /* The case ends, and closes the NI, with the bundle still open. */
}

/* Run with and without a bundle, after the same append has been accepted. */
static void appends_fail_at_once(void)
{
    ptl_handle_any_t entries[4];
    ptl_handle_ct_t freed = new_ct();
    ptl_pt_index_t index;
    OK(PtlPTAlloc(ni, 0, target_eq, SPARE_PT, &index));
    OK(unlink_entry(post(.options = QUIET, .pt = SPARE_PT, .ct = freed)));
    OK(PtlPTFree(ni, SPARE_PT));
    OK(PtlCTFree(freed));
    INVALID(try_post(.options = QUIET, .pt = SPARE_PT));
    INVALID(try_post(.options = QUIET, .ct = freed));
    INVALID(try_post(.options = QUIET | 1u << 30));
    INVALID(try_post(.options = QUIET, .list = 2));
    for (int i = 0; i < 3; i++)
        entries[i] = post(.options = QUIET);
    RETURNS(PTL_LIST_TOO_LONG, try_post(.options = QUIET));
    OK(PtlPTAlloc(ni, 0, target_eq, SPARE_PT, &index));
    entries[3] = post(.options = QUIET, .pt = SPARE_PT);
    RETURNS(PTL_NO_SPACE, try_post(.options = QUIET, .pt = SPARE_PT));
    for (int i = 0; i < 4; i++)
        OK(unlink_entry(entries[i]));
    OK(PtlPTFree(ni, SPARE_PT));
}

CASE(appends_fail_at_once, ALONE | UNOPENED | EVERY_KIND)
{
    open_fixture(&(ptl_ni_limits_t){.max_entries = 4, .max_list_size = 3});
    appends_fail_at_once();
    OK(PtlStartBundle(ni));
    appends_fail_at_once();
    OK(PtlEndBundle(ni));
}

/* The target never calls the library between its append and the message. */
CASE(an_append_is_in_time_for_any_later_message, BOTH_LISTS)
{
    for (size_t i = 0; i < 300; i++) {
        if (is_target) {
            if (i % 2)
                OK(PtlStartBundle(ni));
            post(.options = QUIET, .tag = i);
            if (i % 2)
                OK(PtlEndBundle(ni));
            board[0] = i + 1;
        }
        if (is_initiator) {
            EVENTUALLY(board[0] > i);
            put(.length = i % 10 ? 8 : 100 * KIB);
            board[1] = i + 1;
        }
        EVENTUALLY(board[1] > i);
        if (is_target)
            expect(target_eq, PTL_EVENT_PUT, .tag = i);
    }
}

static void *take_event(void *type)
{
    expect(target_eq, (ptl_event_kind_t)(uintptr_t)type);
    return nullptr;
}

/* Appends with a visible effect, a LINK event or a claim, and then calls nothing. */
CASE(an_append_wakes_a_waiting_thread_or_descriptor, BOTH_LISTS)
{
    TARGET post_overflow(.options = PTL_ME_EVENT_COMM_DISABLE);
    for (int round = 0; round < 8; round++) {
        bool claims = round & 1, armed = round & 2, bundled = round & 4;
        ptl_event_kind_t type = claims ? PTL_EVENT_PUT_OVERFLOW : PTL_EVENT_LINK;
        TARGET { /* only an append like the last is deferred */
            OK(unlink_entry(post(.options = QUIET, .link = !claims)));
            drain(target_eq);
        }
        INITIATOR if (claims) put();
        TARGET {
            pthread_t waiter = armed ? pthread_self() : spawn(take_event, type);
            int fd = -1;
            if (armed)
                OK(PtlXEQArm(target_eq, &fd));
            sleep_us(DOZE_US);
            if (bundled)
                OK(PtlStartBundle(ni));
            ptl_handle_any_t entry = post(.options = QUIET, .link = !claims);
            if (bundled)
                OK(PtlEndBundle(ni));
            if (armed) {
                CHECK(readable(fd, -1));
                take_event(TAG(type));
            } else {
                join(waiter);
            }
            RETURNS(claims ? PTL_ARG_INVALID : PTL_OK, unlink_entry(entry));
        }
    }
}

CASE(a_claim_fires_a_trigger_with_no_further_call, 0)
{
    ptl_handle_ct_t ct = new_ct();
    unsigned counted = QUIET | PTL_ME_EVENT_OVER_DISABLE | PTL_ME_EVENT_CT_OVERFLOW;
    INITIATOR post(.start = sink, .bits = 1, .options = PTL_ME_EVENT_COMM_DISABLE);
    TARGET {
        post_overflow(.options = PTL_ME_EVENT_COMM_DISABLE);
        OK(unlink_entry(post(.ct = ct, .options = counted)));
    }
    INITIATOR put();
    if (is_target) {
        OK(issue_triggered(OP(.put_md = new_md(.eq_handle = PTL_EQ_NONE), .target = initiator, .match_bits = 1), ct,
                           1));
        sleep_us(DOZE_US);
        post(.ct = ct, .options = counted);
        EVENTUALLY(board[0] || (is_initiator && sink[7]));
    }
    INITIATOR {
        ARRIVES(sink, pattern, 8);
        board[0] = 1;
    }
}

static void *put_without_waiting(void *argument)
{
    launch(.hdr_data = (uintptr_t)argument, .remote_offset = 8 * (uintptr_t)argument, .ack_req = PTL_NO_ACK_REQ);
    return nullptr;
}

/* A put that happens before another, in whichever thread, arrives before it. */
CASE(bundles_keep_order_between_threads, 0)
{
    TARGET post();
    INITIATOR {
        OK(PtlStartBundle(ni));
        put_without_waiting(TAG(0));
        join(spawn(put_without_waiting, 1));
        put_without_waiting(TAG(2));
        OK(PtlEndBundle(ni));
        for (int i = 0; i < 3; i++)
            expect(initiator_eq, PTL_EVENT_SEND);
    }
    TARGET for (unsigned i = 0; i < 3; i++) expect(target_eq, PTL_EVENT_PUT, .hdr_data = i);
}

static void *append_and_exit(void *argument)
{
    post(.options = QUIET, .tag = (uintptr_t)argument);
    return nullptr;
}

CASE(appends_keep_order_between_threads, 0)
{
    TARGET for (uintptr_t i = 0; i < 8; i += 2) {
        append_and_exit(TAG(i));
        join(spawn(append_and_exit, i + 1));
    }
    INITIATOR for (int i = 0; i < 8; i++) put();
    TARGET for (unsigned i = 0; i < 8; i++) expect(target_eq, PTL_EVENT_PUT, .tag = i);
}
