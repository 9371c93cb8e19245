/* Full queues, flow control and disabled portals. */
#include "fixture.h"

CASE(rule15_a_full_queue_overwrites_its_oldest_event, BOTH_LISTS)
{
    enum { ROOM = 5, MESSAGES = 100 };
    ptl_handle_eq_t eq = new_eq(ROOM);
    ptl_handle_ct_t ct = new_ct();
    TARGET {
        replace_portal(0, eq);
        post(.ct = ct, .options = PTL_ME_EVENT_CT_COMM);
    }
    INITIATOR for (unsigned i = 0; i < MESSAGES; i++) put(.hdr_data = i);
    TARGET {
        ptl_event_t event;
        expect_count(ct, MESSAGES, 0);
        RETURNS(PTL_EQ_DROPPED, PtlEQGet(eq, &event));
        EQUAL(event.type, PTL_EVENT_PUT);
        CHECK(event.hdr_data > 0 && event.hdr_data <= MESSAGES - ROOM);
        for (ptl_hdr_data_t i = event.hdr_data + 1; i < MESSAGES; i++)
            expect(eq, PTL_EVENT_PUT, .hdr_data = i);
        expect_nothing(eq);
        EQUAL(statistic("events_overwritten"), event.hdr_data);
    }
}

static void stays_disabled_until_enabled(ptl_handle_eq_t eq)
{
    TARGET post(.tag = 1, .bits = 1, .options = PTL_ME_EVENT_COMM_DISABLE);
    INITIATOR {
        for (ptlx_op_kind_t kind = PTLX_PUT; kind <= PTLX_SWAP; kind++)
            fails(PTL_NI_PT_DISABLED, OF_KIND(kind), .match_bits = 1);
        fails(PTL_NI_PT_DISABLED, .length = LONG, .match_bits = 1);
    }
    TARGET {
        expect_nothing(eq);
        CHECK(statistic("drop_portal_disabled") >= 1);
        OK(PtlPTEnable(ni, PT));
    }
    /* A NAL may tell the initiator that the portal is back, and that takes a moment. */
    INITIATOR for (ptl_event_t ack = {.ni_fail_type = PTL_NI_PT_DISABLED}; ack.ni_fail_type != PTL_NI_OK;) {
        EQUAL(ack.ni_fail_type, PTL_NI_PT_DISABLED);
        launch(.match_bits = 1);
        expect(initiator_eq, PTL_EVENT_SEND);
        ack = expect(initiator_eq, PTL_EVENT_ACK, .fail = ANY);
    }
}

CASE(rule15_no_match_disables_the_portal, BOTH_LISTS)
{
    TARGET replace_portal(PTL_PT_FLOWCTRL, target_eq);
    INITIATOR fails(PTL_NI_PT_DISABLED);
    TARGET expect(target_eq, PTL_EVENT_PT_DISABLED, .pt = PT, .fail = ANY);
    stays_disabled_until_enabled(target_eq);
}

static void run_out_of_headers(unsigned portal_options, unsigned entry_options, ptl_ni_fail_t outcome)
{
    open_fixture(&(ptl_ni_limits_t){.max_unexpected_headers = 3});
    TARGET {
        replace_portal(portal_options, target_eq);
        post_overflow(.options = PTL_ME_EVENT_COMM_DISABLE | entry_options);
    }
    INITIATOR {
        for (int i = 0; i < 3; i++)
            put();
        fails(outcome, .remote_offset = 8);
    }
    TARGET {
        FILLED(remote + 8, 0, 8);
        EQUAL(statistic("drop_no_header_space"), 1);
    }
}

CASE(rule15_no_header_space_disables_the_portal, UNOPENED)
{
    run_out_of_headers(PTL_PT_FLOWCTRL, 0, PTL_NI_PT_DISABLED);
    TARGET expect(target_eq, PTL_EVENT_PT_DISABLED, .pt = PT, .fail = ANY);
    stays_disabled_until_enabled(target_eq);
}

CASE(rule15_an_entry_can_silence_pt_disabled, UNOPENED)
{
    run_out_of_headers(PTL_PT_FLOWCTRL, PTL_ME_EVENT_FLOWCTRL_DISABLE, PTL_NI_PT_DISABLED);
    stays_disabled_until_enabled(target_eq);
}

CASE(rule22_the_header_limit_is_enforced, UNOPENED | BOTH_LISTS)
{
    run_out_of_headers(0, 0, PTL_NI_DROPPED);
    TARGET search(PTL_SEARCH_DELETE, .options = PTL_ME_USE_ONCE | PTL_ME_EVENT_OVER_DISABLE);
    INITIATOR put();
}

/* Whatever the mix of lengths, a message is either refused or has all its events. */
CASE(rule15_a_full_queue_disables_the_portal_and_loses_nothing, BOTH_LISTS)
{
    enum { MESSAGES = 60 };
    ptl_handle_eq_t eq = new_eq(9);
    TARGET {
        replace_portal(PTL_PT_FLOWCTRL, eq);
        for (int i = 0; i < MESSAGES; i++)
            post(.options = PTL_ME_USE_ONCE);
    }
    INITIATOR {
        ptl_handle_md_t md = new_md(.options = PTL_MD_EVENT_SEND_DISABLE);
        for (int i = 0; i < MESSAGES; i++)
            launch(.put_md = md, .length = i % 3 ? LONG : 8);
        for (int i = 0; i < MESSAGES; i++) {
            ptl_ni_fail_t outcome = expect(initiator_eq, PTL_EVENT_ACK, .fail = ANY).ni_fail_type;
            CHECK(outcome == PTL_NI_OK || outcome == PTL_NI_PT_DISABLED);
            board[0] += outcome == PTL_NI_OK;
        }
        CHECK(board[0] >= 4 && board[0] < MESSAGES);
    }
    TARGET {
        unsigned seen[PTL_EVENT_SEARCH + 1] = {0};
        for (unsigned i = 0; i < 2 * board[0] + 1; i++) {
            ptl_event_t event;
            OK(PtlEQWait(eq, &event));
            seen[event.type]++;
        }
        expect_nothing(eq);
        EQUAL(seen[PTL_EVENT_PUT], board[0]);
        EQUAL(seen[PTL_EVENT_AUTO_UNLINK], board[0]);
        EQUAL(seen[PTL_EVENT_PT_DISABLED], 1);
        EQUAL(statistic("drop_queue_full"), 1);
    }
}

CASE(rule15_portals_that_share_a_queue_each_have_a_reserved_slot, 0)
{
    enum { PORTALS = 20 };
    ptl_handle_eq_t eq = new_eq(1);
    ptl_pt_index_t index;
    TARGET for (ptl_pt_index_t i = 0; i < PORTALS; i++) OK(PtlPTAlloc(ni, PTL_PT_FLOWCTRL, eq, SPARE_PT + i, &index));
    INITIATOR for (ptl_pt_index_t i = 0; i < PORTALS; i++) fails(PTL_NI_PT_DISABLED, .pt_index = SPARE_PT + i);
    TARGET for (ptl_pt_index_t i = 0; i < PORTALS; i++)
        expect(eq, PTL_EVENT_PT_DISABLED, .pt = SPARE_PT + i, .fail = ANY);
}

CASE(rule15_a_queue_keeps_its_events_when_a_portal_is_freed, ALONE)
{
    ptl_handle_eq_t eq = new_eq(2);
    replace_portal(PTL_PT_FLOWCTRL, eq);
    for (unsigned i = 0; i < 2; i++)
        OK(unlink_entry(post(.link = true, .tag = i)));
    fails(PTL_NI_PT_DISABLED);
    replace_portal(0, eq);
    for (unsigned i = 0; i < 2; i++)
        expect(eq, PTL_EVENT_LINK, .tag = i);
    expect(eq, PTL_EVENT_PT_DISABLED, .fail = ANY);
}

/* Flow control cannot refuse the process's own calls, so their events must find room. */
CASE(rule15_a_flow_controlled_queue_keeps_the_events_of_appends, ALONE | BOTH_LISTS)
{
    enum { HEADERS = 10000, TAKEN_EARLY = 100 };
    ptl_handle_eq_t eq = new_eq(2);
    replace_portal(PTL_PT_FLOWCTRL, eq);
    post_overflow(.options = PTL_ME_EVENT_COMM_DISABLE);
    for (unsigned i = 0; i < HEADERS; i++)
        put(.hdr_data = i);
    for (unsigned i = 0; i < HEADERS; i++) {
        post(.options = PTL_ME_USE_ONCE | PTL_ME_EVENT_UNLINK_DISABLE, .tag = i);
        if (i < TAKEN_EARLY)
            expect(eq, PTL_EVENT_PUT_OVERFLOW, .tag = i, .hdr_data = i);
    }
    post(.link = true);
    fails(PTL_NI_PT_DISABLED);
    for (unsigned i = TAKEN_EARLY; i < HEADERS; i++)
        expect(eq, PTL_EVENT_PUT_OVERFLOW, .tag = i, .hdr_data = i);
    expect(eq, PTL_EVENT_LINK);
    expect(eq, PTL_EVENT_PT_DISABLED, .fail = ANY);
    expect_nothing(eq);
    EQUAL(statistic("events_overwritten"), 0);
}

CASE(portals_can_be_disabled_by_hand, 0)
{
    TARGET OK(PtlPTDisable(ni, PT));
    stays_disabled_until_enabled(target_eq);
}

CASE(portals_can_start_disabled, 0)
{
    TARGET replace_portal(PTL_PT_ALLOC_DISABLED, target_eq);
    stays_disabled_until_enabled(target_eq);
}
