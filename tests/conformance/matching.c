/* Which entry a message lands on, where in it, and how much of it. */
#include "fixture.h"

#include <unistd.h>

#define ONCE (PTL_ME_USE_ONCE | PTL_ME_EVENT_UNLINK_DISABLE)

CASE(rule01_priority_first_then_oldest, EVERY_KIND)
{
    TARGET {
        post_overflow(.tag = 4, .options = ONCE);
        post_overflow(.tag = 5, .options = ONCE, .ignore = 0, .bits = 0x13);
        post(.tag = 1, .options = ONCE, .bits = 0x10, .ignore = 0x0f);
        post(.tag = 2, .options = ONCE, .bits = 0x13, .from = initiator);
        post(.tag = 3, .options = ONCE, .bits = 0x13);
    }
    INITIATOR {
        for (int i = 1; i <= 5; i++)
            EQUAL(put(.match_bits = 0x13).ptl_list, i <= 3 ? PTL_PRIORITY_LIST : PTL_OVERFLOW_LIST);
        fails(PTL_NI_DROPPED, .match_bits = 0x13);
    }
    TARGET for (unsigned i = 1; i <= 5; i++) expect(target_eq, PTL_EVENT_PUT, .tag = i);
}

CASE(rule01_every_bit_counts_unless_ignored, 0)
{
    TARGET for (unsigned bit = 0; bit < 64; bit++) post(.tag = bit, .bits = 1ull << bit, .ignore = bit == 63 ? 6 : 0);
    INITIATOR {
        for (unsigned bit = 0; bit < 64; bit++)
            put(.match_bits = 1ull << bit);
        put(.match_bits = 1ull << 63 | 6);
        fails(PTL_NI_DROPPED, .match_bits = 1ull << 63 | 1);
        fails(PTL_NI_DROPPED, .match_bits = 0);
    }
    TARGET for (unsigned bit = 0; bit <= 64; bit++) expect(target_eq, PTL_EVENT_PUT, .tag = LEAST(bit, 63));
}

CASE(rule01_source_wildcards, BOTH_ADDRESSES)
{
    ptl_process_t wrong[] = {initiator, initiator, anyone, anyone}, right[] = {initiator, initiator, initiator, anyone};
    if (logical) {
        wrong[0].rank = wrong[1].rank = wrong[2].rank = wrong[3].rank = 1;
    } else {
        wrong[0].phys.nid = wrong[2].phys.nid = initiator.phys.nid + 1;
        wrong[1].phys.pid = wrong[3].phys.pid = initiator.phys.pid - 1;
        right[0].phys.nid = PTL_NID_ANY;
        right[1].phys.pid = PTL_PID_ANY;
    }
    TARGET {
        for (unsigned i = 0; i < 4; i++)
            post(.from = wrong[i], .tag = 99);
        for (unsigned i = 0; i < 4; i++)
            post(.from = right[i], .tag = i, .options = ONCE);
    }
    INITIATOR {
        for (unsigned i = 0; i < 4; i++)
            put();
        fails(PTL_NI_DROPPED);
    }
    TARGET for (unsigned i = 0; i < 4; i++) expect(target_eq, PTL_EVENT_PUT, .tag = i);
}

CASE(rule01_messages_of_any_size_match_in_order, BOTH_LISTS)
{
    enum { MESSAGES = 200 };
    TARGET for (unsigned i = 0; i < MESSAGES; i++) post(.tag = i, .options = ONCE);
    INITIATOR {
        ptl_handle_ct_t ct = new_ct();
        ptl_handle_md_t md = new_md(.eq_handle = PTL_EQ_NONE, .ct_handle = ct, .options = PTL_MD_EVENT_CT_ACK);
        for (unsigned i = 0; i < MESSAGES; i++)
            launch(.put_md = md, .length = lengths[draw(LENGTHS - 2)], .hdr_data = i, .ack_req = PTL_CT_ACK_REQ);
        expect_count(ct, MESSAGES, 0);
    }
    TARGET for (unsigned i = 0; i < MESSAGES; i++) {
        ptl_event_t event = expect(target_eq, PTL_EVENT_PUT);
        EQUAL(event.user_ptr, event.hdr_data);
    }
}

/* Unwaited writes and reads of one place, alternately at the limit and short. Each
 * read must see every earlier write and no later one. */
CASE(rule01_order_holds_at_the_ordered_size, BOTH_LISTS)
{
    enum { ROUNDS = 200 };
    size_t size = limits.max_waw_ordered_size;
    EQUAL(limits.max_war_ordered_size, size);
    TARGET post(.options = PTL_ME_EVENT_COMM_DISABLE);
    INITIATOR {
        ptl_handle_ct_t ct = new_ct();
        unsigned char *reads = new_buffer(ROUNDS * size), *wanted = new_buffer(size);
        ptl_handle_md_t from = new_md(.eq_handle = PTL_EQ_NONE);
        ptl_handle_md_t to = new_md(.start = reads, .length = ROUNDS * size, .eq_handle = PTL_EQ_NONE, .ct_handle = ct,
                                    .options = PTL_MD_EVENT_CT_REPLY);
        for (size_t i = 0; i < ROUNDS; i++) {
            launch(.put_md = from, .put_offset = i, .length = size, .ack_req = PTL_NO_ACK_REQ);
            launch(.put_md = from, .put_offset = 3 * i, .remote_offset = size - 8, .ack_req = PTL_NO_ACK_REQ);
            launch(.kind = PTLX_ATOMIC, .operation = PTL_BXOR, .put_md = from, .ack_req = PTL_NO_ACK_REQ);
            launch(OF_KIND(i % 2 ? PTLX_GET : PTLX_SWAP), .put_md = from, .get_md = to, .get_offset = i * size,
                   .length = size);
        }
        expect_count(ct, ROUNDS, 0);
        for (size_t i = 0; i < ROUNDS; i++) {
            memcpy(wanted, pattern + i, size);
            memcpy(wanted + size - 8, pattern + 3 * i, 8);
            for (size_t j = 0; j < 8; j++)
                wanted[j] ^= pattern[j];
            SAME(reads + i * size, wanted, size);
        }
    }
}

CASE(hints_change_nothing_that_matters, 0)
{
    TARGET {
        replace_portal(PTL_PT_ONLY_USE_ONCE | PTL_PT_ONLY_TRUNCATE | PTL_PT_MATCH_UNORDERED, target_eq);
        post(.bits = 1, .tag = 1, .options = PTL_ME_IS_ACCESSIBLE);
        post(.bits = 2, .tag = 2);
    }
    INITIATOR {
        ptl_handle_md_t md = new_md(.options = PTL_MD_UNORDERED);
        for (unsigned i = 0; i < 4; i++)
            put(.put_md = md, .match_bits = 2 - i % 2);
    }
    TARGET for (unsigned i = 0; i < 4; i++) expect(target_eq, PTL_EVENT_PUT, .tag = 2 - i % 2);
}

CASE(rule06_locally_managed_offsets, 0)
{
    static const size_t sizes[] = {3, 0, LONG, 100};
    size_t at = 0;
    TARGET post(.options = PTL_ME_MANAGE_LOCAL);
    for (size_t i = 0; i < COUNT(sizes); at += sizes[i++]) {
        INITIATOR EQUAL(put(.length = sizes[i], .put_offset = at, .remote_offset = 5 * BUFFER).remote_offset, at);
        TARGET expect(target_eq, PTL_EVENT_PUT, .start = remote + at, .offset = 5 * BUFFER, .mlength = sizes[i]);
    }
    TARGET SAME(remote, pattern, at);
    INITIATOR EQUAL(get(.remote_offset = 1).remote_offset, at);
    TARGET expect(target_eq, PTL_EVENT_GET, .start = remote + at, .offset = 1);
}

CASE(rule06_min_free, 0)
{
    TARGET {
        post(.tag = 1, .length = 100, .min_free = 20, .options = PTL_ME_MANAGE_LOCAL);
        post(.tag = 2, .length = 10, .min_free = 0, .options = PTL_ME_MANAGE_LOCAL);
    }
    INITIATOR {
        put(.length = 80); /* exactly min_free is left */
        put(.length = 1);
        EQUAL(put(.length = 30).mlength, 10);
        EQUAL(put(.length = 30).mlength, 0);
    }
    TARGET {
        expect(target_eq, PTL_EVENT_PUT, .tag = 1, .mlength = 80);
        expect(target_eq, PTL_EVENT_PUT, .tag = 1, .mlength = 1);
        expect(target_eq, PTL_EVENT_AUTO_UNLINK, .tag = 1);
        expect(target_eq, PTL_EVENT_PUT, .tag = 2, .mlength = 10);
        expect(target_eq, PTL_EVENT_PUT, .tag = 2, .mlength = 0);
    }
}

CASE(rule06_min_free_needs_manage_local, 0)
{
    TARGET post(.length = 16, .min_free = 100, .options = PTL_ME_EVENT_COMM_DISABLE);
    INITIATOR {
        put();
        put();
    }
}

CASE(rule06_may_align, 0)
{
    TARGET post(.length = 21, .options = PTL_ME_MANAGE_LOCAL | PTL_ME_MAY_ALIGN);
    INITIATOR {
        EQUAL(put(.length = 3).remote_offset, 0);
        EQUAL(put(.length = 8).remote_offset, 8);
        EQUAL(put(.length = 2).remote_offset, 16);
        EQUAL(put(.length = 2).mlength, 0);
    }
    TARGET {
        for (size_t at = 0; at <= 16; at += 8)
            expect(target_eq, PTL_EVENT_PUT, .start = remote + at);
        expect(target_eq, PTL_EVENT_PUT, .mlength = 0);
        FILLED(remote + 18, 0, 32);
    }
}

CASE(rule07_truncation, BOTH_LISTS)
{
    static const struct {
        size_t room, offset, asked, moved;
    } samples[] = {
        {10, 0, 11, 10},       {10, 4, 100, 6},  {10, 10, 8, 0},           {10, 11, 8, 0},
        {10, UINT64_MAX, 8, 0}, {10, 0, LONG, 10}, {LONG, 5, 2 * MIB, LONG - 5}, {LONG, UINT64_MAX - 8, LONG, 0},
    };
    for (size_t i = 0; i < COUNT(samples); i++) {
        size_t offset = samples[i].offset, asked = samples[i].asked, moved = samples[i].moved;
        TARGET {
            memset(remote, 0, 2 * MIB);
            post(.length = samples[i].room, .options = ONCE);
            post(.length = samples[i].room, .options = ONCE);
        }
        INITIATOR {
            memset(sink, 0, asked);
            EQUAL(put(.remote_offset = offset, .length = asked).mlength, moved);
            EQUAL(get(.remote_offset = offset, .length = asked).mlength, moved);
            SAME(sink, pattern, moved);
            FILLED(sink + moved, 0, asked - moved);
        }
        TARGET {
            expect(target_eq, PTL_EVENT_PUT, .rlength = asked, .mlength = moved, .offset = offset);
            expect(target_eq, PTL_EVENT_GET, .rlength = asked, .mlength = moved, .offset = offset);
            FILLED(remote + samples[i].room, 0, 2 * MIB - samples[i].room);
        }
    }
}

CASE(rule07_no_truncate_lets_the_search_go_on, 0)
{
    TARGET {
        post(.tag = 1, .length = 8, .options = PTL_ME_NO_TRUNCATE);
        post(.tag = 2, .length = 20, .options = PTL_ME_NO_TRUNCATE | PTL_ME_MANAGE_LOCAL);
        post(.tag = 3, .length = 0, .ignore = 1);
    }
    INITIATOR {
        put(.length = 8);
        put(.length = 8, .remote_offset = 1);
        put(.length = 13);
        put(.length = 12);
        get(.length = LONG);
    }
    TARGET {
        expect(target_eq, PTL_EVENT_PUT, .tag = 1);
        expect(target_eq, PTL_EVENT_PUT, .tag = 2);
        expect(target_eq, PTL_EVENT_PUT, .tag = 3);
        expect(target_eq, PTL_EVENT_PUT, .tag = 2, .start = remote + 8);
        expect(target_eq, PTL_EVENT_GET, .tag = 3);
    }
}

CASE(rule08_uid_is_checked_after_matching, BOTH_LISTS)
{
    ptl_handle_any_t guarded = PTL_INVALID_HANDLE;
    TARGET {
        guarded = post(.uid = geteuid() + 1, .options = PTL_ME_USE_ONCE);
        post(.uid = geteuid(), .tag = 2);
    }
    INITIATOR {
        for (ptlx_op_kind_t kind = PTLX_PUT; kind <= PTLX_SWAP; kind++)
            fails(PTL_NI_PERM_VIOLATION, OF_KIND(kind));
        fails(PTL_NI_PERM_VIOLATION, .length = LONG);
    }
    TARGET {
        FILLED(remote, 0, LONG);
        EQUAL(status_register(PTL_SR_PERMISSION_VIOLATIONS), 6);
        EQUAL(statistic("drop_permission"), 6);
        EQUAL(status_register(PTL_SR_OPERATION_VIOLATIONS), 0);
        EQUAL(status_register(PTL_SR_DROP_COUNT), 0);
        OK(unlink_entry(guarded));
    }
    INITIATOR put();
    TARGET expect(target_eq, PTL_EVENT_PUT, .tag = 2);
}

CASE(rule08_operation_rights, BOTH_LISTS)
{
    enum { PUT = PTL_ME_OP_PUT, GET = PTL_ME_OP_GET };
    static const unsigned needed[] = {PUT, GET, PUT, PUT | GET, PUT | GET}, granted[] = {0, PUT, GET, PUT | GET};
    int violations = 0;
    for (size_t i = 0; i < COUNT(granted); i++) {
        ptl_handle_any_t first = PTL_INVALID_HANDLE, second = PTL_INVALID_HANDLE;
        TARGET {
            first = post(.rights = granted[i], .tag = 1);
            second = post(.tag = 2);
        }
        for (ptlx_op_kind_t kind = PTLX_PUT; kind <= PTLX_SWAP; kind++) {
            bool allowed = (granted[i] & needed[kind]) == needed[kind];
            violations += !allowed;
            INITIATOR fails(allowed ? PTL_NI_OK : PTL_NI_OP_VIOLATION, OF_KIND(kind));
            TARGET if (allowed) expect(target_eq, target_event(kind), .tag = 1);
        }
        TARGET {
            OK(unlink_entry(first));
            OK(unlink_entry(second));
        }
    }
    TARGET {
        EQUAL(status_register(PTL_SR_OPERATION_VIOLATIONS), violations);
        EQUAL(statistic("drop_operation"), violations);
        EQUAL(status_register(PTL_SR_PERMISSION_VIOLATIONS), 0);
        EQUAL(status_register(PTL_SR_DROP_COUNT), 0);
    }
}

/* A linear search would take billions of steps. */
CASE(long_lists_are_indexed, 0)
{
    enum { ENTRIES = 60000 };
    ptl_handle_ct_t ct = new_ct();
    ptl_handle_md_t md = new_md(.eq_handle = PTL_EQ_NONE);
    unsigned counted = PTL_ME_USE_ONCE | PTL_ME_EVENT_SUCCESS_DISABLE | PTL_ME_EVENT_CT_COMM | PTL_ME_EVENT_CT_OVERFLOW;
    TARGET {
        post_overflow(.length = 0, .options = PTL_ME_EVENT_SUCCESS_DISABLE | PTL_ME_EVENT_CT_COMM, .ct = ct);
        for (uint64_t i = 0; i < ENTRIES; i++)
            post(.bits = i << 8, .ignore = i % 3, .from = i % 2 ? anyone : initiator, .start = remote + i, .length = 1,
                 .options = counted, .ct = ct);
    }
    INITIATOR for (uint64_t i = 2 * ENTRIES; i-- > 0;)
        launch(.put_md = md, .match_bits = i << 8, .put_offset = i, .length = 1, .ack_req = PTL_NO_ACK_REQ);
    TARGET {
        expect_count(ct, 2 * ENTRIES, 0);
        SAME(remote, pattern, ENTRIES);
        for (uint64_t i = ENTRIES; i < 2 * ENTRIES; i++)
            post(.bits = i << 8, .ignore = i % 3, .from = i % 2 ? anyone : initiator, .options = counted, .ct = ct);
        expect_count(ct, 3 * ENTRIES, 0);
    }
}

CASE(an_entry_is_not_unlinked_by_the_other_kinds_call, ALONE | BOTH_LISTS)
{
    ptl_handle_any_t entry = post();
    INVALID(matching ? PtlLEUnlink(entry) : PtlMEUnlink(entry));
    OK(unlink_entry(entry));
}
