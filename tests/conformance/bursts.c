/* Bursts of short operations, which the library may queue and pack: no caller can tell. */
#include "fixture.h"

#include <sys/mman.h>
#include <unistd.h>

#define QUIET (PTL_ME_USE_ONCE | PTL_ME_EVENT_UNLINK_DISABLE)
#define UNACKED .ack_req = PTL_NO_ACK_REQ

/* The library queues a burst while its progress thread stands by, as it does after these
 * exchanges, and until it has seen a delay. So each case's burst is its process's first. */
static void exchange_a_few(void)
{
    TARGET post(.length = 0, .bits = ALL_BITS, .options = PTL_ME_EVENT_COMM_DISABLE);
    for (int i = 0; i < 200 && is_initiator; i++)
        put(.length = 0, .match_bits = ALL_BITS);
}

/* The progress thread finds the first half, and has gone to sleep by the second. */
CASE(a_burst_leaves_with_no_further_call, BOTH_ADDRESSES)
{
    enum { HALF = 5 };
    ptl_handle_md_t md = new_md(.eq_handle = PTL_EQ_NONE);
    TARGET post(.options = PTL_ME_EVENT_COMM_DISABLE);
    exchange_a_few();
    for (size_t end = HALF; end <= 2 * HALF; end += HALF) {
        for (size_t i = end - HALF; i < end && is_initiator; i++)
            launch(.put_md = md, .put_offset = 8 * i, .remote_offset = 8 * i, UNACKED);
        if (is_target) {
            ARRIVES(remote, pattern, 8 * end);
            board[0] = end;
        }
        EVENTUALLY(board[0] >= end);
        sleep_us(20000);
    }
}

static size_t length_of(size_t i) { return i % 50 == 49 ? 5000 : i % 10 == 9 ? 500 + i % 30 : i % 20; }

static void keep_order_and_refuse_at_once(bool bundled)
{
    enum { MESSAGES = 400, SLOT = 8 * KIB, SHORT_ENTRY = 11 };
    TARGET for (size_t i = 0; i < MESSAGES; i++)
        post(.start = remote + SLOT * i, .length = i % 7 ? SLOT : SHORT_ENTRY, .bits = i, .options = QUIET, .tag = i);
    ptl_handle_ct_t ct = new_ct();
    ptl_handle_md_t md = new_md(.ct_handle = ct, .options = PTL_MD_EVENT_CT_SEND | PTL_MD_EVENT_CT_BYTES);
    exchange_a_few();
    INITIATOR {
        size_t bytes = 0;
        OK(bundled ? PtlStartBundle(ni) : PTL_OK);
        for (size_t i = 0; i < MESSAGES; bytes += length_of(i++)) {
            if (i % 37 == 36) {
                INVALID(issue(OP(.put_md = md, .put_offset = BUFFER - 7, UNACKED)));
                INVALID(issue(OP(.put_md = md, .pt_index = PTL_PT_ANY, UNACKED)));
            }
            launch(.put_md = md, .put_offset = i, .length = length_of(i), .match_bits = i, .hdr_data = ~i,
                   .user_ptr = TAG(i), UNACKED);
        }
        OK(bundled ? PtlEndBundle(ni) : PTL_OK);
        for (size_t i = 0; i < MESSAGES; i++)
            expect(initiator_eq, PTL_EVENT_SEND, .tag = i, .mlength = length_of(i));
        expect_count(ct, bytes, 0);
    }
    TARGET for (size_t i = 0; i < MESSAGES; i++) {
        size_t length = length_of(i), kept = i % 7 || length < SHORT_ENTRY ? length : SHORT_ENTRY;
        expect(target_eq, PTL_EVENT_PUT, .tag = i, .rlength = length, .mlength = kept, .hdr_data = ~i);
        SAME(remote + SLOT * i, pattern + i, kept);
        FILLED(remote + SLOT * i + kept, 0, 64);
    }
}

CASE(a_burst_keeps_order_and_refuses_at_once, BOTH_ADDRESSES) { keep_order_and_refuse_at_once(false); }
CASE(a_bundle_keeps_order_and_refuses_at_once, BOTH_ADDRESSES) { keep_order_and_refuse_at_once(true); }

CASE(a_hole_fails_only_its_own_put_of_a_run, 0)
{
    enum { MESSAGES = 60, BAD_SOURCE = 21, BAD_SINK = 40 };
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    unsigned char *holed = mmap(nullptr, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(holed != MAP_FAILED && mprotect(holed + page, page, PROT_NONE) == 0);
    TARGET post(.start = holed, .length = 2 * page);
    INITIATOR {
        ptl_handle_md_t md = new_md(.start = holed, .length = 2 * page);
        put();
        OK(PtlStartBundle(ni));
        for (size_t i = 0; i < MESSAGES; i++)
            launch(.put_md = md, .put_offset = i == BAD_SOURCE ? page : 0, .remote_offset = i == BAD_SINK ? page : 8,
                   .hdr_data = i, .user_ptr = TAG(i), UNACKED);
        OK(PtlEndBundle(ni));
        for (size_t i = 0; i < MESSAGES; i++)
            expect(initiator_eq, PTL_EVENT_SEND, .tag = i, .fail = i == BAD_SOURCE ? PTL_NI_SEGV : PTL_NI_OK);
    }
    TARGET {
        expect(target_eq, PTL_EVENT_PUT);
        for (size_t i = 0; i < MESSAGES; i++)
            if (i != BAD_SOURCE)
                expect(target_eq, PTL_EVENT_PUT, .hdr_data = i, .fail = i == BAD_SINK ? PTL_NI_SEGV : PTL_NI_OK);
        expect_nothing(target_eq);
    }
}

/* The target makes no call between its appends and the messages, so they are still queued. */
CASE(queued_appends_match_in_order_and_go_stale, 0)
{
    enum { ENTRIES = 40, TRIGGERED = ENTRIES };
    ptl_handle_any_t entries[ENTRIES];
    ptl_handle_ct_t ct = new_ct();
    unsigned options = QUIET | PTL_ME_EVENT_CT_COMM;
    TARGET {
        ptl_me_t last = me_of(ENTRY(.options = QUIET));
        OK(PtlTriggeredMEAppend(ni, PT, &last, PTL_PRIORITY_LIST, TAG(TRIGGERED), &entries[0], ct, 5));
        for (size_t i = 0; i < ENTRIES; i++)
            entries[i] = post(.options = options, .ct = ct, .tag = i);
    }
    INITIATOR for (size_t i = 0; i <= ENTRIES; i++)
        put(.hdr_data = i);
    TARGET {
        for (size_t i = 0; i <= ENTRIES; i++)
            expect(target_eq, PTL_EVENT_PUT, .tag = i, .hdr_data = i);
        for (size_t i = 0; i < 300; i++)
            post(.options = options, .ct = ct);
        for (size_t i = 0; i < ENTRIES; i++)
            INVALID(unlink_entry(entries[i]));
    }
}
