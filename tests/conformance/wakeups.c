/* A lost wake-up is hidden by any later message. Here there is none: each side waits for
 * the other, in every way that it can, after pauses on either side of the engine's timers. */
#include "spawn.h"

#include <stdlib.h>

#define MOST_THREADS 3
#define ROUNDS 300

static ptl_handle_ct_t arrivals[MOST_THREADS];
static ptl_handle_md_t md;

static volatile uint64_t *flag_of(uintptr_t thread) { return (uint64_t *)(remote + thread * MIB); }

static void await_round(uintptr_t thread, uint64_t round, long way)
{
    int fd;
    if (way == 0) {
        EVENTUALLY(*flag_of(thread) == round);
    } else if (way == 1) {
        OK(PtlXCTArm(arrivals[thread], 2 * round, &fd));
        CHECK(readable(fd, -1));
    }
    expect_count(arrivals[thread], 2 * round, 0);
}

static void *rally(void *argument)
{
    uintptr_t thread = (uintptr_t)argument;
    unsigned short state[3] = {(unsigned short)seed, (unsigned short)thread, (unsigned short)rank};
    for (uint64_t round = 1; round <= ROUNDS; round++) {
        if (is_target)
            await_round(thread, round, nrand48(state) % 4);
        if (nrand48(state) % 2)
            sleep_us(nrand48(state) % (100 << nrand48(state) % 5));
        memcpy(source + thread * MIB, &round, sizeof round);
        ptlx_op_t op = OP(.put_md = md, .target = process(!rank), .match_bits = thread, .ack_req = PTL_NO_ACK_REQ);
        op.put_offset = thread * MIB;
        OK(issue(op));
        op.put_offset += op.remote_offset = sizeof round;
        op.length = (size_t)1 << nrand48(state) % 20;
        OK(issue(op));
        if (is_initiator)
            await_round(thread, round, nrand48(state) % 4);
    }
    return nullptr;
}

static void play(size_t threads)
{
    md = new_md(.eq_handle = PTL_EQ_NONE);
    EVERYONE for (size_t i = 0; i < threads; i++)
        post(.start = remote + i * MIB, .length = MIB, .bits = i, .ct = arrivals[i] = new_ct(),
             .options = PTL_ME_EVENT_CT_COMM | PTL_ME_EVENT_COMM_DISABLE);
    if (threads == 1)
        rally(0);
    else
        run_threads(rally, threads);
}

CASE(a_lone_thread_misses_no_wake_up, APART) { play(1); }
CASE(several_threads_miss_no_wake_up, APART) { play(MOST_THREADS); }
