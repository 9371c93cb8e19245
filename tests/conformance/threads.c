/* Several threads in the library at once. */
#include "spawn.h"

#define THREADS 4
#define ROUNDS 1500

static ptl_handle_ct_t shared_ct;

/* Each thread has its own queue and descriptors, but shares the entry and its counter. */
static void *round_trips(void *argument)
{
    size_t me = (size_t)argument, share = BUFFER / THREADS;
    ptl_handle_eq_t eq = new_eq(4);
    for (size_t i = 0; i < ROUNDS; i++) {
        size_t n = lengths[i % (LENGTHS - 3)];
        ptl_handle_md_t from = new_md(.eq_handle = eq, .options = PTL_MD_EVENT_SEND_DISABLE);
        ptl_handle_md_t to = new_md(.start = sink + me * share, .length = share, .eq_handle = eq);
        ptlx_op_t op = OP(.put_md = from, .get_md = to, .put_offset = i + me, .length = n, .remote_offset = me * share,
                          .target = is_target ? initiator : target);
        bool bundled = i % 5 == me;
        if (bundled)
            OK(PtlStartBundle(ni));
        OK(issue(op));
        if (bundled)
            OK(PtlEndBundle(ni));
        expect(eq, PTL_EVENT_ACK, .mlength = n);
        op.kind = PTLX_GET;
        OK(issue(op));
        expect(eq, PTL_EVENT_REPLY, .mlength = n);
        SAME(sink + me * share, pattern + i + me, n);
        OK(PtlMDRelease(from));
        OK(PtlMDRelease(to));
        OK(unlink_entry(post(.bits = 1 + me)));
    }
    return nullptr;
}

CASE(threads_move_data_both_ways, LENGTHY)
{
    shared_ct = new_ct();
    EVERYONE post(.ct = shared_ct, .options = PTL_ME_EVENT_CT_COMM | PTL_ME_EVENT_COMM_DISABLE);
    run_threads(round_trips, THREADS);
    expect_count(shared_ct, 2 * THREADS * ROUNDS, 0);
}

static atomic_uchar times_taken[THREADS * ROUNDS];

static void *take_events(void *argument)
{
    for (size_t i = 0; i < ROUNDS; i++) {
        ptl_event_t event;
        ptl_size_t taken;
        int code;
        do {
            switch ((uintptr_t)argument) {
            case 0: code = PtlEQGet(target_eq, &event); break;
            case 1: code = PtlEQPoll(&target_eq, 1, 1, &event, &(unsigned){0}); break;
            case 2: code = PtlXEQTake(target_eq, &event, 1, 1, PTL_TIME_FOREVER, &taken); break;
            default: code = PtlEQWait(target_eq, &event);
            }
        } while (code == PTL_EQ_EMPTY);
        OK(code);
        EQUAL(event.match_bits, ~event.hdr_data);
        times_taken[event.hdr_data]++;
    }
    return nullptr;
}

static void *send_events(void *argument)
{
    ptl_handle_md_t md = new_md(.eq_handle = PTL_EQ_NONE);
    for (size_t i = (size_t)argument; i < THREADS * ROUNDS; i += THREADS)
        launch(.put_md = md, .hdr_data = i, .match_bits = ~i, .ack_req = PTL_NO_ACK_REQ);
    return nullptr;
}

static void *send_or_take(void *argument)
{
    if ((uintptr_t)argument < THREADS)
        return is_target ? take_events(argument) : nullptr;
    return is_initiator ? send_events(TAG((uintptr_t)argument - THREADS)) : nullptr;
}

CASE(each_event_goes_to_one_thread, 0)
{
    TARGET post(.ignore = ALL_BITS);
    run_threads(send_or_take, 2 * THREADS);
    TARGET for (size_t i = 0; i < COUNT(times_taken); i++) EQUAL(times_taken[i], 1);
}

static void *wait_for_count(void *threshold)
{
    ptl_ct_event_t value;
    OK(PtlCTWait(shared_ct, (ptl_size_t)threshold, &value));
    CHECK(value.success >= (ptl_size_t)threshold);
    return nullptr;
}

CASE(threads_wait_on_one_counter, 0)
{
    pthread_t threads[2 * THREADS];
    shared_ct = new_ct();
    TARGET {
        post(.ct = shared_ct, .options = PTL_ME_EVENT_CT_COMM | PTL_ME_EVENT_COMM_DISABLE);
        for (size_t i = 0; i < COUNT(threads); i++)
            threads[i] = spawn(wait_for_count, 1 + i / 2);
        sleep_us(DOZE_US);
    }
    for (size_t i = 0; i < THREADS; i++) {
        INITIATOR if (i % 2 == 0) put();
        TARGET {
            if (i % 2 == 1)
                increment(shared_ct, 1);
            join(threads[2 * i]);
            join(threads[2 * i + 1]);
        }
    }
}

#define WAYS 5

/* Returns the code of an endless wait, on shared_ct in the first two ways. */
static void *wait_for_ever(void *way)
{
    ptl_event_t event;
    ptl_ct_event_t value;
    ptl_size_t n = 1;
    unsigned which;
    switch ((uintptr_t)way) {
    case 0: return TAG(PtlCTWait(shared_ct, 1, &value));
    case 1: return TAG(PtlCTPoll(&shared_ct, &n, 1, PTL_TIME_FOREVER, &value, &which));
    case 2: return TAG(PtlEQWait(target_eq, &event));
    case 3: return TAG(PtlEQPoll(&target_eq, 1, PTL_TIME_FOREVER, &event, &which));
    default: return TAG(PtlXEQTake(target_eq, &event, 1, 1, PTL_TIME_FOREVER, &n));
    }
}

/* A thread that was slow to start finds the deed done, and gets late_code. */
static void end_waits(void (*deed)(void), uintptr_t code, uintptr_t late_code)
{
    pthread_t threads[WAYS];
    bool seen = false;
    while (!seen) {
        open_fixture(nullptr);
        shared_ct = new_ct();
        for (size_t way = 0; way < WAYS; way++)
            threads[way] = spawn(wait_for_ever, way);
        sleep_us(DOZE_US);
        deed();
        seen = true;
        for (size_t way = 0; way < WAYS; way++) {
            uintptr_t got = join(threads[way]);
            EQUAL(got, got == late_code ? late_code : code);
            seen &= got == code;
        }
    }
}

CASE(rule17_abort_ends_every_wait_until_fini, ALONE | UNOPENED)
{
    end_waits(PtlAbort, PTL_ABORTED, PTL_ABORTED);
    for (size_t way = 0; way < WAYS; way++)
        EQUAL(wait_for_ever(TAG(way)), PTL_ABORTED);
    OK(PtlCTFree(shared_ct)); /* which is what a program aborts for */
    OK(PtlEQFree(target_eq));
    for (size_t way = 0; way < WAYS; way++)
        EQUAL(wait_for_ever(TAG(way)), PTL_ABORTED);
    RETURNS(PTL_ABORTED, PtlEQPoll(&target_eq, 1, 0, &(ptl_event_t){0}, &(unsigned){0}));
    PtlFini();
    open_fixture(nullptr);
    fails(PTL_NI_DROPPED);
}

static void free_both(void)
{
    OK(PtlCTFree(shared_ct));
    OK(PtlEQFree(target_eq));
    sleep_us(DOZE_US);
    close_ni();
}

CASE(freeing_an_object_interrupts_its_waiters, ALONE | UNOPENED)
{
    end_waits(free_both, PTL_INTERRUPTED, PTL_ARG_INVALID);
}
CASE(closing_an_ni_interrupts_its_waiters, ALONE | UNOPENED) { end_waits(close_ni, PTL_INTERRUPTED, PTL_ARG_INVALID); }

static void *open_and_close(void *argument)
{
    unsigned kind = (uintptr_t)argument % 2 ? PTL_NI_MATCHING : PTL_NI_NO_MATCHING;
    for (int i = 0; i < 50; i++) {
        ptl_handle_any_t handle, eq;
        OK(PtlInit());
        OK(PtlNIInit(PTL_IFACE_DEFAULT, kind | PTL_NI_PHYSICAL, PTL_PID_ANY, nullptr, nullptr, &handle));
        OK(PtlEQAlloc(handle, 8, &eq));
        expect_nothing(eq);
        OK(PtlEQFree(eq));
        OK(PtlNIFini(handle));
        PtlFini();
    }
    return nullptr;
}

CASE(threads_open_and_close_at_once, UNOPENED)
{
    run_threads(open_and_close, THREADS);
    RETURNS(PTL_NO_INIT, PtlAtomicSync());
}

static void *has_own_error(void *argument)
{
    CHECK(strcmp(PtlXLastError(), "") == 0);
    INVALID(PtlCTFree(0));
    return argument;
}

CASE(the_last_error_belongs_to_a_thread, ALONE)
{
    char saved[512];
    CHECK(strcmp(PtlXLastError(), "") == 0);
    INVALID(issue(OP(.length = BUFFER + 1)));
    const char *text = PtlXLastError();
    CHECK(strchr(text, ' ') && strlen(text) < sizeof saved);
    strcpy(saved, text);
    join(spawn(has_own_error, 0));
    expect_nothing(target_eq);
    new_ct();
    CHECK(strcmp(text, saved) == 0 && strcmp(PtlXLastError(), saved) == 0);
    INVALID(PtlEQFree(0));
    CHECK(strcmp(PtlXLastError(), saved) != 0);
}
