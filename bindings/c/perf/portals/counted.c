/* Workloads that MPI has no words for: non-matching puts that are only counted, and
 * operations that counters trigger. */
#include "backend.h"

enum { WINDOW = 64, MAX_CHAIN = 1024 };

static thread_local struct tally arrivals, sends;
static thread_local ptl_handle_md_t md;

static void expose(struct bench *b)
{
    expose_counted(b->sinks, b->stride * (size_t)b->sink_count, &arrivals);
    sends = open_tally(window_ni);
    md = bind_memory(window_ni, PTL_MD_EVENT_CT_SEND, sends.ct);
}

static void put(const struct bench *b, const void *buffer, size_t size, int sink_number)
{
    MUST(PtlPut(md, address(buffer), size, PTL_NO_ACK_REQ, AT(b->peer, PORTAL_WINDOW), 0,
                b->row.offset + (size_t)sink_number * b->stride, nullptr, 0));
    sends.due++;
}

static void put_when(const void *buffer, size_t size, int rank, size_t offset, struct tally trigger)
{
    MUST(PtlTriggeredPut(md, address(buffer), size, PTL_NO_ACK_REQ, AT(rank, PORTAL_WINDOW),
                         0, offset, nullptr, 0, trigger.ct, trigger.due));
    sends.due++;
}

static void await_arrivals(int count)
{
    arrivals.due += (ptl_size_t)count;
    await(&arrivals);
}

/* ---- Counted ping-pong and stream ---- */

static void prepare_pingpong(struct bench *b)
{
    make_buffers(b, 1, 1, 1);
    expose(b);
}

static void serve(struct bench *b)
{
    put(b, source(b, 0), b->size, 0);
    await(&sends);
    stamp_source(b, 0, b->round + 1);
}

static double run_counted_pingpong(struct bench *b, long iterations)
{
    double start = start_together();
    for (long i = 0; i < iterations; i++, b->round++) {
        if (b->leads)
            serve(b);
        await_arrivals(1);
        check_stamp(b, 0, b->round);
        if (!b->leads)
            serve(b);
    }
    return (now() - start) / (2.0 * (double)iterations);
}

static void prepare_stream(struct bench *b)
{
    int window = affordable(b, WINDOW);
    make_buffers(b, window, b->leads ? 0 : window, b->leads ? window : 0);
    expose(b);
}

static double run_counted_stream(struct bench *b, long iterations)
{
    double start = start_together();
    for (long i = 0; i < iterations; i++, b->round++) {
        if (b->leads)
            put(b, nullptr, 0, 0); /* the sinks are free */
        await_arrivals(b->leads ? b->window : 1);
        for (int n = 0; n < b->sink_count; n++)
            check_stamp(b, n, b->round);
        for (int n = 0; n < b->source_count; n++) {
            stamp_source(b, n, b->round);
            put(b, source(b, n), b->size, n);
        }
        await(&sends);
    }
    return (now() - start) / ((double)iterations * b->window);
}

/* ---- Counted atomics, which nothing acknowledges ---- */

static void prepare_add(struct bench *b)
{
    prepare_stream(b);
    fill_addends(b);
}

static double run_counted_add(struct bench *b, long iterations)
{
    double start = start_together();
    for (long i = 0; i < iterations; i++, b->round++) {
        for (int n = 0; n < b->source_count; n++, sends.due++)
            MUST(PtlAtomic(md, address(source(b, n)), b->size, PTL_NO_ACK_REQ,
                           AT(b->peer, PORTAL_WINDOW), 0, b->row.offset + (size_t)n * b->stride,
                           nullptr, 0, PTL_SUM, PTL_UINT64_T));
        await_arrivals(b->leads ? b->window : 1);
        if (b->leads)
            put(b, nullptr, 0, 0);
    }
    await(&sends);
    return (now() - start) / ((double)iterations * b->window);
}

static void check_add(struct bench *b)
{
    net_sync();
    for (int n = 0; n < b->sink_count; n++)
        check_sums(b, n, 0, b->round);
}

/* ---- Triggered ping-pong: chains are posted untimed, then run with no calls ---- */

static double run_chain(struct bench *b, long length)
{
    stamp_source(b, 0, b->round);
    for (long i = b->leads; i < length; i++) {
        arrivals.due++;
        put_when(source(b, 0), b->size, b->peer, b->row.offset, arrivals);
    }
    double start = start_together();
    if (b->leads)
        put(b, source(b, 0), b->size, 0);
    await_arrivals(b->leads);
    double elapsed = now() - start;
    await(&sends);
    check_stamp(b, 0, b->round++);
    return elapsed;
}

static double run_triggered_pingpong(struct bench *b, long iterations)
{
    double elapsed = 0;
    for (long left = iterations; left > 0; left -= MAX_CHAIN)
        elapsed += run_chain(b, left < MAX_CHAIN ? left : MAX_CHAIN);
    return elapsed / (2.0 * (double)iterations);
}

/* ---- Triggered barrier ----
 *
 * Ranks form a binary tree. One counter takes a rank's own entry and its children's
 * reports, which trigger its report, and then its parent's release, which triggers
 * the release of the children. */

static double run_triggered_barrier(struct bench *b, long iterations)
{
    (void)b;
    int first_child = 2 * net_rank + 1, children = 0;
    while (children < 2 && first_child + children < net_ranks)
        children++;
    double start = start_together();
    for (long i = 0; i < iterations; i++) {
        arrivals.due += (ptl_size_t)children + 1;
        if (net_rank != 0) {
            put_when(nullptr, 0, (net_rank - 1) / 2, 0, arrivals);
            arrivals.due++;
        }
        for (int child = first_child; child < first_child + children; child++)
            put_when(nullptr, 0, child, 0, arrivals);
        MUST(PtlCTInc(arrivals.ct, (ptl_ct_event_t){1, 0}));
        await(&arrivals);
    }
    await(&sends);
    return (now() - start) / (double)iterations;
}

const struct steps
    counted_pingpong_steps = {prepare_pingpong, run_counted_pingpong, .finish = conceal},
    counted_stream_steps = {prepare_stream, run_counted_stream, .finish = conceal},
    counted_add_steps = {prepare_add, run_counted_add, check_add, .finish = conceal},
    triggered_pingpong_steps = {prepare_pingpong, run_triggered_pingpong, .finish = conceal},
    triggered_barrier_steps = {expose, run_triggered_barrier, .finish = conceal};
