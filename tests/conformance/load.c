/* Progress, back-pressure and what an NI costs. */
#include "fixture.h"

#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#define COUNTED (PTL_ME_EVENT_CT_COMM | PTL_ME_EVENT_COMM_DISABLE)

static size_t resident(void)
{
    char line[128];
    size_t kib = 0;
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status) && sscanf(line, "VmRSS: %zu", &kib) != 1)
        ;
    fclose(status);
    CHECK(kib > 0);
    return kib * KIB;
}

static void check_growth(size_t before, size_t most)
{
    size_t after = resident();
    if (after > before + most)
        fail("resident memory grew by %zu KiB", (after - before) / KIB);
}

CASE(operations_complete_while_the_target_makes_no_calls, APART | BOTH_LISTS)
{
    ptl_event_t event;
    TARGET post(.options = PTL_ME_EVENT_COMM_DISABLE);
    for (unsigned round = 1; round <= 10; round++) {
        if (is_target) { /* it has just left the library, after each kind of wait */
            RETURNS(PTL_EQ_EMPTY, PtlEQPoll(&target_eq, 1, round % 2, &event, &(unsigned){0}));
            board[0] = round;
            while (board[1] < round)
                ;
            continue;
        }
        EVENTUALLY(board[0] == round);
        for (ptlx_op_kind_t kind = PTLX_PUT; kind <= PTLX_SWAP; kind++)
            succeeds(OF_KIND(kind));
        put(.length = LONG, .put_offset = round);
        get(.length = LONG);
        SAME(sink, pattern + round, LONG);
        board[1] = round;
    }
}

CASE(operations_complete_while_nobody_makes_calls, 0)
{
    TARGET post(.options = PTL_ME_EVENT_COMM_DISABLE);
    ptl_handle_md_t from = new_md(.eq_handle = PTL_EQ_NONE), to = new_md(.start = sink, .eq_handle = PTL_EQ_NONE);
    for (size_t i = 1; i < LENGTHS; i++) {
        if (is_initiator)
            launch(.put_md = from, .put_offset = i, .length = lengths[i], .ack_req = PTL_NO_ACK_REQ);
        TARGET ARRIVES(remote, pattern + i, lengths[i]);
        INITIATOR {
            launch(.kind = PTLX_GET, .get_md = to, .length = lengths[i]);
            ARRIVES(sink, pattern + i, lengths[i]);
        }
    }
    EVENTUALLY(PtlMDRelease(from) == PTL_OK);
}

/* Both ranks send to each other, and look at nothing until they have finished. */
static void flood(size_t messages, size_t length, ptlx_op_kind_t kind, ptl_ack_req_t ack)
{
    ptl_handle_ct_t arrived = new_ct(), ended = new_ct();
    unsigned last_sign = ack == PTL_NO_ACK_REQ ? PTL_MD_EVENT_CT_SEND : PTL_MD_EVENT_CT_ACK | PTL_MD_EVENT_CT_REPLY;
    ptl_handle_md_t md = new_md(.eq_handle = PTL_EQ_NONE, .ct_handle = ended, .options = PTL_MD_VOLATILE | last_sign);
    ptlx_op_t op = OP(.kind = kind, .put_md = md, .get_md = md, .length = length, .ack_req = ack,
                      .target = is_target ? initiator : target);
    EVERYONE post(.ct = arrived, .options = COUNTED);
    messages /= shortening;
    size_t before = resident();
    for (size_t i = 0; i < messages; i++) {
        OK(issue(op));
        if (i % (messages / 16) == 0)
            check_growth(before, 48 * MIB);
    }
    expect_count(ended, messages, 0);
    expect_count(arrived, messages, 0);
    check_growth(before, 48 * MIB);
}

CASE(a_million_unwaited_puts_both_ways, LENGTHY) { flood(1000000, 8, PTLX_PUT, PTL_NO_ACK_REQ); }
CASE(a_million_acknowledged_puts_both_ways, LENGTHY) { flood(1000000, 64, PTLX_PUT, PTL_CT_ACK_REQ); }
CASE(a_flood_of_volatile_puts_both_ways, LENGTHY) { flood(20000, limits.max_volatile_size, PTLX_PUT, PTL_NO_ACK_REQ); }
CASE(a_flood_of_gets_both_ways, LENGTHY) { flood(20000, 16 * KIB, PTLX_GET, PTL_ACK_REQ); }
CASE(a_flood_of_long_puts_both_ways, LENGTHY) { flood(4000, 100 * KIB, PTLX_PUT, PTL_CT_ACK_REQ); }

/* Without options, the puts are bundled. */
static void send_to_a_stopped_target(unsigned options)
{
    enum { MESSAGES = 300000 };
    ptl_handle_ct_t ct = new_ct();
    TARGET post(.ct = ct, .options = COUNTED);
    INITIATOR {
        ptl_handle_md_t md = new_md(.eq_handle = PTL_EQ_NONE, .options = options);
        put();
        size_t before = resident();
        stop_rank(1, 300);
        OK(options ? PTL_OK : PtlStartBundle(ni));
        for (size_t i = 0; i < MESSAGES; i++)
            launch(.put_md = md, .length = 256, .ack_req = PTL_NO_ACK_REQ);
        OK(options ? PTL_OK : PtlEndBundle(ni));
        check_growth(before, 48 * MIB);
    }
    TARGET expect_count(ct, MESSAGES + 1, 0);
}

CASE(a_stopped_target_holds_back_volatile_puts, APART | LENGTHY) { send_to_a_stopped_target(PTL_MD_VOLATILE); }
CASE(a_stopped_target_holds_back_a_bundle, APART | LENGTHY) { send_to_a_stopped_target(0); }

CASE(a_stopped_target_holds_back_no_caller_that_retries, APART | LENGTHY)
{
    ptl_handle_ct_t ct = new_ct();
    TARGET post(.ct = ct, .options = COUNTED);
    INITIATOR {
        ptl_handle_md_t md = new_md(.eq_handle = PTL_EQ_NONE, .options = PTLX_MD_RETRY);
        ptlx_op_t op = OP(.put_md = md, .length = 16 * KIB, .ack_req = PTL_NO_ACK_REQ);
        put();
        stop_rank(1, 600000);
        for (board[0] = 1; issue(op) == PTL_OK; board[0]++)
            CHECK(board[0] < 100000);
        CHECK(strstr(PtlXLastError(), "call again"));
        resume_rank(1);
        EVENTUALLY(issue(op) != PTL_NO_SPACE);
        board[0]++;
    }
    TARGET expect_count(ct, board[0], 0);
}

CASE(rule22_a_million_unexpected_headers, ALONE | LENGTHY)
{
    enum { HEADERS = 1000000 };
    ptl_handle_ct_t ct = new_ct();
    ptl_handle_md_t md = new_md(.eq_handle = PTL_EQ_NONE);
    post_overflow(.options = COUNTED, .ct = ct);
    for (size_t i = 0; i < HEADERS; i++)
        launch(.put_md = md, .match_bits = i, .ack_req = PTL_NO_ACK_REQ);
    expect_count(ct, HEADERS, 0);
    post(.ignore = ALL_BITS, .ct = ct, .options = PTL_ME_EVENT_CT_OVERFLOW | PTL_ME_EVENT_OVER_DISABLE);
    expect_count(ct, 2 * HEADERS, 0);
}

CASE(rule22_an_ni_takes_memory_only_as_used, UNOPENED)
{
    /* Older kernels give a whole huge page to any thread whose stack happens to be aligned. */
    CHECK(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0) == 0);
    size_t before = resident();
    open_fixture(nullptr);
    new_eq(1000000);
    TARGET post(.options = PTL_ME_EVENT_COMM_DISABLE);
    INITIATOR put();
    check_growth(before, 16 * MIB);
}

static double processor_time(void)
{
    struct rusage used;
    getrusage(RUSAGE_SELF, &used);
    return (double)(used.ru_utime.tv_sec + used.ru_stime.tv_sec) +
           (double)(used.ru_utime.tv_usec + used.ru_stime.tv_usec) / 1e6;
}

/* This counts processor time, which the machine's load does not stretch. The target
 * idles inside the library, and the initiator outside. */
CASE(an_idle_process_costs_nothing, 0)
{
    ptl_event_t event;
    TARGET post(.options = PTL_ME_EVENT_COMM_DISABLE);
    INITIATOR put(.length = LONG);
    sleep_us(100000);
    double before = processor_time();
    if (is_initiator)
        sleep_us(1000000);
    else
        RETURNS(PTL_EQ_EMPTY, PtlEQPoll(&target_eq, 1, 1000, &event, &(unsigned){0}));
    double used = processor_time() - before;
    if (used >= 0.01)
        fail("an idle second took %.1f ms", 1000 * used);
}

CASE(everyone_sends_to_everyone, CROWD | BOTH_ADDRESSES)
{
    enum { SHARE = 300 * KIB };
    ptl_handle_ct_t ct = new_ct();
    ptl_handle_md_t md = new_md(.eq_handle = PTL_EQ_NONE);
    EVERYONE for (int r = ranks; r-- > 0;)
        post(.start = remote + r * SHARE, .from = process(r), .ct = ct, .options = COUNTED);
    for (int r = 0; r < ranks; r++) {
        launch(.put_md = md, .target = process(r), .put_offset = rank * SHARE, .ack_req = PTL_NO_ACK_REQ);
        launch(.put_md = md, .target = process(r), .put_offset = rank * SHARE + 8, .remote_offset = 8,
               .length = SHARE - 8, .ack_req = PTL_NO_ACK_REQ);
    }
    expect_count(ct, 2 * ranks, 0);
    SAME(remote, pattern, ranks * SHARE);
}

CASE(a_crowd_passes_a_thousand_barriers, CROWD | LENGTHY)
{
    enum { STEPS = 3, BARRIERS = 1000 };
    ptl_handle_ct_t cts[STEPS];
    ptl_handle_md_t md = new_md(.eq_handle = PTL_EQ_NONE);
    ptl_ct_event_t value;
    EVERYONE for (unsigned step = 0; step < STEPS; step++)
        post(.bits = step, .ct = cts[step] = new_ct(), .options = COUNTED);
    for (ptl_size_t i = 1; i <= BARRIERS; i++) {
        board[0]++;
        for (unsigned step = 0; step < STEPS; step++) {
            launch(.put_md = md, .target = process((rank + (1 << step)) % ranks), .match_bits = step,
                   .ack_req = PTL_NO_ACK_REQ);
            OK(PtlCTWait(cts[step], i, &value));
        }
        CHECK(board[0] >= i * ranks);
    }
}
