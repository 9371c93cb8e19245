/* The overflow list, unexpected headers and searches. */
#include "fixture.h"

#define PACKED (PTL_ME_MANAGE_LOCAL | PTL_ME_EVENT_COMM_DISABLE)

/* Leaves headers whose hdr_data counts from zero, and whose bits alternate from zero. */
static ptl_handle_any_t leave_headers(unsigned count)
{
    ptl_handle_any_t overflow = PTL_INVALID_HANDLE;
    TARGET overflow = post_overflow(.options = matching ? PACKED : PTL_ME_EVENT_COMM_DISABLE, .tag = 99);
    INITIATOR for (unsigned i = 0; i < count; i++)
        put(.hdr_data = i, .match_bits = i % 2, .put_offset = 8 * i, .remote_offset = 8 * i);
    return overflow;
}

CASE(rule02_appends_claim_headers_in_arrival_order, EVERY_KIND)
{
    leave_headers(4);
    TARGET {
        post_overflow(.link = true, .tag = 1);
        expect(target_eq, PTL_EVENT_LINK, .tag = 1);
        post(.options = PTL_ME_USE_ONCE | PTL_ME_EVENT_UNLINK_DISABLE, .ignore = 1, .tag = 2);
        expect(target_eq, PTL_EVENT_PUT_OVERFLOW, .tag = 2, .hdr_data = 0);
        post(.link = true, .ignore = 1, .from = initiator, .tag = 3);
        for (unsigned i = 1; i < 4; i++)
            expect(target_eq, PTL_EVENT_PUT_OVERFLOW, .tag = 3, .hdr_data = i);
        expect(target_eq, PTL_EVENT_LINK, .tag = 3);
    }
    INITIATOR EQUAL(put().ptl_list, PTL_PRIORITY_LIST);
    TARGET expect(target_eq, PTL_EVENT_PUT, .tag = 3);
}

CASE(rule02_appends_claim_only_what_matches, 0)
{
    leave_headers(4);
    TARGET {
        ptl_process_t stranger = initiator;
        stranger.phys.pid--;
        post(.ignore = 1, .from = stranger);
        post(.bits = 2);
        post(.bits = 1);
        expect(target_eq, PTL_EVENT_PUT_OVERFLOW, .hdr_data = 1, .bits = 1);
        expect(target_eq, PTL_EVENT_PUT_OVERFLOW, .hdr_data = 3, .bits = 1);
    }
}

CASE(rule02_headers_can_be_turned_off, BOTH_LISTS)
{
    ptl_handle_any_t overflow = PTL_INVALID_HANDLE;
    TARGET overflow = post_overflow(.options = PTL_ME_UNEXPECTED_HDR_DISABLE);
    INITIATOR put();
    TARGET {
        expect(target_eq, PTL_EVENT_PUT, .list = PTL_OVERFLOW_LIST);
        post();
        OK(unlink_entry(overflow));
    }
}

CASE(rule03_overflow_events_point_into_the_overflow_buffer, EVERY_KIND)
{
    static const ptl_event_kind_t events[] = {PTL_EVENT_PUT_OVERFLOW, PTL_EVENT_GET_OVERFLOW, PTL_EVENT_ATOMIC_OVERFLOW,
                                              PTL_EVENT_FETCH_ATOMIC_OVERFLOW, PTL_EVENT_FETCH_ATOMIC_OVERFLOW};
    TARGET post_overflow(.length = 200, .options = PTL_ME_EVENT_COMM_DISABLE);
    INITIATOR for (ptlx_op_kind_t kind = PTLX_PUT; kind <= PTLX_SWAP; kind++)
        succeeds(OF_KIND(kind), .remote_offset = 48u * kind, .length = 16, .hdr_data = 77);
    TARGET {
        unsigned char *unused = new_buffer(KIB);
        post(.start = unused, .length = KIB, .tag = 5);
        for (ptlx_op_kind_t kind = PTLX_PUT; kind <= PTLX_SWAP; kind++) {
            ptl_event_t event = expect(target_eq, events[kind], .tag = 5, .start = remote + 48 * kind, .pt = PT,
                                       .offset = 48u * kind, .rlength = 16, .mlength = kind == PTLX_SWAP ? 8 : 16,
                                       .hdr_data = kind == PTLX_GET ? 0 : 77);
            EQUAL(event.initiator.rank, initiator.rank);
            EQUAL(event.atomic_type, kind >= PTLX_ATOMIC ? PTL_UINT64_T : 0);
        }
        SAME(remote, pattern, 16);
        FILLED(unused, 0, KIB);
    }
}

/* The target appends at the first sight of the data, while most is still to come. */
CASE(rule03_a_claim_waits_for_the_data, APART)
{
    enum { SIZE = 8 * BUFFER };
    unsigned char *buffer = new_buffer(SIZE);
    ptl_iovec_t pieces[8];
    for (size_t i = 0; i < COUNT(pieces); i++)
        pieces[i] = (ptl_iovec_t){source, BUFFER};
    TARGET post_overflow(.start = buffer, .length = SIZE, .options = PTL_ME_USE_ONCE, .tag = 1);
    if (is_initiator) {
        put(.put_md = new_md(.start = pieces, .length = COUNT(pieces), .options = PTL_IOVEC), .length = SIZE);
        return;
    }
    EVENTUALLY(buffer[0] || buffer[SIZE - 1]);
    post(.options = PTL_ME_USE_ONCE | PTL_ME_EVENT_UNLINK_DISABLE, .tag = 2);
    expect(target_eq, PTL_EVENT_PUT, .tag = 1);
    for (size_t i = COUNT(pieces); i-- > 0;)
        SAME(buffer + i * BUFFER, pattern, BUFFER);
    unsigned seen = 0;
    for (int i = 0; i < 2; i++) {
        ptl_event_t event;
        OK(PtlEQWait(target_eq, &event));
        seen |= 1u << event.type;
    }
    EQUAL(seen, 1u << PTL_EVENT_AUTO_UNLINK | 1u << PTL_EVENT_PUT_OVERFLOW);
    expect(target_eq, PTL_EVENT_AUTO_FREE, .tag = 1);
}

CASE(rule04_a_satisfied_entry_is_never_linked, BOTH_LISTS)
{
    leave_headers(1);
    TARGET {
        ptl_handle_any_t entry = post(.options = PTL_ME_USE_ONCE, .link = true, .tag = 1);
        expect(target_eq, PTL_EVENT_PUT_OVERFLOW, .tag = 1);
        expect(target_eq, PTL_EVENT_AUTO_UNLINK, .tag = 1);
        INVALID(unlink_entry(entry));
    }
    INITIATOR EQUAL(put().ptl_list, PTL_OVERFLOW_LIST);
}

CASE(rule05_auto_unlink_follows_every_data_event, 0)
{
    for (int round = 0; round < 10; round++) {
        TARGET post(.length = 3 * MIB + 8, .min_free = 1, .options = PTL_ME_MANAGE_LOCAL);
        INITIATOR {
            ptl_handle_md_t md = new_md(.options = PTL_MD_EVENT_SEND_DISABLE);
            launch(.put_md = md, .length = 3 * MIB);
            launch(.put_md = md, .length = 8); /* unlinks the entry, and may finish first */
            expect(initiator_eq, PTL_EVENT_ACK);
            expect(initiator_eq, PTL_EVENT_ACK);
        }
        TARGET {
            ptl_size_t moved = expect(target_eq, PTL_EVENT_PUT).mlength;
            expect(target_eq, PTL_EVENT_PUT, .mlength = 3 * MIB + 8 - moved);
            expect(target_eq, PTL_EVENT_AUTO_UNLINK);
        }
    }
}

CASE(rule05_auto_free_follows_every_reference, 0)
{
    TARGET post_overflow(.length = 16, .min_free = 1, .options = PACKED, .tag = 9);
    INITIATOR {
        put(.match_bits = 1);
        put(.match_bits = 2);
    }
    TARGET {
        expect(target_eq, PTL_EVENT_AUTO_UNLINK, .tag = 9);
        post(.bits = 2);
        expect(target_eq, PTL_EVENT_PUT_OVERFLOW, .start = remote + 8);
        search(PTL_SEARCH_ONLY, .bits = 1);
        expect(target_eq, PTL_EVENT_SEARCH, .start = remote);
        expect_nothing(target_eq);
        search(PTL_SEARCH_DELETE, .bits = 1);
        expect(target_eq, PTL_EVENT_PUT_OVERFLOW, .start = remote);
        expect(target_eq, PTL_EVENT_AUTO_FREE, .tag = 9, .pt = PT);
    }
}

CASE(rule09_searches, BOTH_LISTS)
{
    leave_headers(3);
    TARGET {
        search(PTL_SEARCH_ONLY, .ignore = 1, .options = PTL_ME_USE_ONCE, .tag = 1);
        expect(target_eq, PTL_EVENT_SEARCH, .tag = 1, .hdr_data = 0, .start = remote, .mlength = 8, .rlength = 8);
        search(PTL_SEARCH_ONLY, .ignore = 1, .tag = 2);
        for (unsigned i = 0; i < 3; i++)
            expect(target_eq, PTL_EVENT_SEARCH, .tag = 2, .hdr_data = i, .start = remote + 8 * i);
        search(PTL_SEARCH_DELETE, .ignore = 1, .options = PTL_ME_USE_ONCE, .tag = 3);
        expect(target_eq, PTL_EVENT_PUT_OVERFLOW, .tag = 3, .hdr_data = 0);
        search(PTL_SEARCH_DELETE, .ignore = 1, .tag = 4);
        for (unsigned i = 1; i < 3; i++)
            expect(target_eq, PTL_EVENT_PUT_OVERFLOW, .tag = 4, .hdr_data = i);
        for (ptl_search_op_t op = PTL_SEARCH_ONLY; op <= PTL_SEARCH_DELETE; op++) {
            search(op, .ignore = 1, .tag = 5, .options = PTL_ME_EVENT_COMM_DISABLE | PTL_ME_EVENT_SUCCESS_DISABLE);
            expect(target_eq, PTL_EVENT_SEARCH, .tag = 5, .fail = PTL_NI_NO_MATCH, .pt = PT);
        }
    }
    INITIATOR EQUAL(put().ptl_list, PTL_OVERFLOW_LIST); /* no search was linked */
}

/* A failure marks the end of every search but a use-once one that found its header. */
CASE(rule09_searches_count, 0)
{
    static const struct {
        ptl_search_op_t op;
        unsigned options, bits, success, failure;
    } steps[] = {
        {PTL_SEARCH_ONLY, 0, 0, 3, 1},
        {PTL_SEARCH_ONLY, PTL_ME_EVENT_CT_BYTES, 1, 16, 1},
        {PTL_SEARCH_ONLY, PTL_ME_USE_ONCE, 0, 1, 0},
        {PTL_SEARCH_ONLY, PTL_ME_USE_ONCE, 2, 0, 1},
        {PTL_SEARCH_DELETE, PTL_ME_USE_ONCE, 0, 1, 0},
        {PTL_SEARCH_DELETE, 0, 0, 2, 1},
        {PTL_SEARCH_DELETE, 0, 0, 0, 1},
        {PTL_SEARCH_DELETE, PTL_ME_USE_ONCE, 0, 0, 1},
    };
    leave_headers(5);
    TARGET for (size_t i = 0; i < COUNT(steps); i++) {
        ptl_handle_ct_t ct = new_ct();
        search(steps[i].op, .bits = steps[i].bits, .options = steps[i].options | PTL_ME_EVENT_CT_OVERFLOW, .ct = ct);
        expect_count(ct, steps[i].success, steps[i].failure);
        drain(target_eq);
    }
}

CASE(overflow_events_can_be_counted_instead, BOTH_LISTS)
{
    leave_headers(3);
    TARGET {
        ptl_handle_ct_t ct = new_ct();
        unsigned quiet = PTL_ME_EVENT_OVER_DISABLE | PTL_ME_EVENT_UNLINK_DISABLE;
        post(.ignore = 1, .ct = ct, .options = quiet | PTL_ME_USE_ONCE | PTL_ME_EVENT_CT_COMM);
        expect_count(ct, 0, 0);
        post(.ignore = 1, .ct = ct, .options = quiet | PTL_ME_USE_ONCE | PTL_ME_EVENT_CT_OVERFLOW);
        expect_count(ct, 1, 0);
        post(.ignore = 1, .ct = ct, .options = quiet | PTL_ME_EVENT_CT_OVERFLOW | PTL_ME_EVENT_CT_BYTES);
        expect_count(ct, 9, 0);
    }
}

CASE(headers_pin_their_entry_and_go_with_their_portal, BOTH_LISTS)
{
    ptl_handle_any_t overflow = leave_headers(1);
    TARGET {
        RETURNS(PTL_IN_USE, unlink_entry(overflow));
        RETURNS(PTL_PT_IN_USE, PtlPTFree(ni, PT));
        search(PTL_SEARCH_DELETE, .options = PTL_ME_EVENT_OVER_DISABLE);
        OK(unlink_entry(overflow));
        post_overflow(.options = PTL_ME_USE_ONCE | PTL_ME_EVENT_UNLINK_DISABLE);
    }
    INITIATOR put();
    TARGET {
        expect(target_eq, PTL_EVENT_PUT);
        replace_portal(0, target_eq);
        search(PTL_SEARCH_ONLY);
        expect(target_eq, PTL_EVENT_SEARCH, .fail = PTL_NI_NO_MATCH);
    }
}

CASE(claimed_headers_can_reserve_room, 0)
{
    unsigned reserving = PTL_ME_MANAGE_LOCAL | PTL_ME_LOCAL_INC_UH_RLENGTH;
    TARGET post_overflow(.length = 0, .options = PTL_ME_EVENT_COMM_DISABLE);
    INITIATOR for (unsigned i = 0; i < 4; i++) put(.length = 30, .hdr_data = i);
    TARGET {
        ptl_handle_me_t used_up = post(.options = reserving, .length = 100, .min_free = 20, .link = true, .tag = 1);
        for (unsigned i = 0; i < 3; i++)
            expect(target_eq, PTL_EVENT_PUT_OVERFLOW, .tag = 1, .hdr_data = i, .rlength = 30, .mlength = 0);
        expect(target_eq, PTL_EVENT_AUTO_UNLINK, .tag = 1);
        OK(PtlMEUnlink(used_up)); /* as existing programs expect, though only once */
        INVALID(PtlMEUnlink(used_up));
        post(.options = reserving, .length = 100, .min_free = 20, .link = true, .tag = 2);
        expect(target_eq, PTL_EVENT_PUT_OVERFLOW, .tag = 2, .hdr_data = 3);
        expect(target_eq, PTL_EVENT_LINK, .tag = 2);
    }
    INITIATOR EQUAL(put().remote_offset, 30);
    TARGET expect(target_eq, PTL_EVENT_PUT, .tag = 2, .start = remote + 30);
}

/* As MPI does: the payload of a long unexpected message stays behind, to be fetched. */
CASE(long_unexpected_message_is_fetched_later, 0)
{
    TARGET post_overflow(.start = nullptr, .length = 0, .options = PTL_ME_EVENT_COMM_DISABLE);
    INITIATOR {
        post(.start = source, .bits = 5, .options = PTL_ME_USE_ONCE | PTL_ME_EVENT_SUCCESS_DISABLE);
        ptl_event_t ack = put(.length = LONG, .hdr_data = 5);
        EQUAL(ack.ptl_list, PTL_OVERFLOW_LIST);
        EQUAL(ack.mlength, 0);
    }
    TARGET {
        EQUAL(statistic("bytes_direct") + statistic("bytes_streamed"), 0);
        post(.options = PTL_ME_USE_ONCE | PTL_ME_EVENT_UNLINK_DISABLE);
        ptl_event_t event = expect(target_eq, PTL_EVENT_PUT_OVERFLOW, .mlength = 0, .rlength = LONG);
        get(.target = event.initiator, .match_bits = event.hdr_data, .length = event.rlength);
        SAME(sink, pattern, LONG);
    }
}
