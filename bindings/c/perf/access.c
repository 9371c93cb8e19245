/* One-sided workloads. The leader accesses its peer, which waits in the library. */
#include <inttypes.h>
#include <string.h>

#include "perf.h"

enum { WINDOW = 64 };

static int window_of(const struct bench *b)
{
    return b->traits & WINDOWED ? affordable(b, WINDOW) : 1;
}

static size_t offset_of(const struct bench *b, int n)
{
    return b->row.offset + (size_t)n * b->stride;
}

void conceal(struct bench *b)
{
    (void)b;
    net_conceal();
}

/* Times the leader's calls of access_window, each of which ends in a flush. */
static double run_windows(struct bench *b, long iterations, void (*access_window)(struct bench *))
{
    double start = start_together();
    for (long i = 0; i < iterations; i++, b->round++)
        if (b->leads)
            access_window(b);
    double elapsed = now() - start;
    net_barrier();
    net_sync();
    return elapsed / ((double)iterations * b->window);
}

/* ---- Put ---- */

static void expose_sinks(struct bench *b, int leader_sinks)
{
    int window = window_of(b);
    make_buffers(b, window, b->leads ? window : 0, b->leads ? leader_sinks : window);
    net_expose(b->sinks, b->stride * (size_t)b->sink_count);
}

static void prepare_put(struct bench *b)
{
    expose_sinks(b, 0);
}

static void put_window(struct bench *b)
{
    for (int n = 0; n < b->window; n++) {
        stamp_source(b, n, b->round);
        net_put(source(b, n), b->size, b->peer, offset_of(b, n));
    }
    net_flush(b->peer);
}

double run_puts(struct bench *b, long iterations, void (*put_all)(struct bench *))
{
    double time = run_windows(b, iterations, put_all);
    for (int n = 0; n < b->sink_count; n++)
        check_stamp(b, n, b->round - 1);
    return time;
}

static double run_put(struct bench *b, long iterations)
{
    return run_puts(b, iterations, put_window);
}

const struct steps put_steps = {.prepare = prepare_put, .run = run_put, .finish = conceal};

/* ---- Get. The sources keep the stamp of round 0. ---- */

static void prepare_get(struct bench *b)
{
    int window = window_of(b);
    make_buffers(b, window, b->leads ? 0 : window, b->leads ? window : 0);
    net_expose(b->sources, b->stride * (size_t)b->source_count);
}

static void get_window(struct bench *b)
{
    for (int n = 0; n < b->window; n++) {
        erase_stamp(b, n);
        net_get(sink(b, n), b->size, b->peer, offset_of(b, n));
    }
    net_flush(b->peer);
    for (int n = 0; n < b->window; n++)
        check_stamp(b, n, 0);
}

static double run_get(struct bench *b, long iterations)
{
    return run_windows(b, iterations, get_window);
}

const struct steps get_steps = {.prepare = prepare_get, .run = run_get, .finish = conceal};

/* ---- Get from a target that computes ---- */

/* Long enough for whatever served one get to have gone to sleep before the next. */
#define PAUSE 250e-6

static double run_busy_get(struct bench *b, long iterations)
{
    (void)iterations;
    size_t count = 0, most = (size_t)(b->row.seconds / PAUSE) + 1;
    double *times = b->extra = reallocate(b->extra, most * sizeof *times);
    double deadline = start_together() + b->row.seconds;
    if (b->leads) {
        do {
            compute_until(now() + PAUSE);
            double start = now();
            get_window(b);
            times[count++] = now() - start;
        } while (count < most && now() + 2 * PAUSE < deadline);
    } else {
        compute_until(deadline);
    }
    net_barrier();
    return b->leads ? median(times, count) : 0;
}

const struct steps busy_get_steps = {.prepare = prepare_get, .run = run_busy_get, .finish = conceal};

/* ---- Atomics. Each round adds i + 1 to element i. ---- */

void check_sums(const struct bench *b, int n, size_t first, uint64_t rounds)
{
    for (uint64_t sum, i = first; i < b->size / sizeof sum; i++) {
        memcpy(&sum, sink(b, n) + i * sizeof sum, sizeof sum);
        if (sum != rounds * (i + 1))
            fail("%s:%zu: corrupt payload on rank %d: element %" PRIu64 " is %" PRIu64 ", not %" PRIu64,
                 b->row.workload, b->size, net_rank, i, sum, rounds * (i + 1));
    }
}

/* The leader's sinks hold what it fetched, which is one round behind. */
static void check_atomics(struct bench *b)
{
    for (int n = 0; n < b->sink_count; n++)
        check_sums(b, n, 0, b->round - b->leads);
}

void fill_addends(struct bench *b)
{
    for (int n = 0; n < b->source_count; n++)
        for (uint64_t addend = 1; addend <= b->size / sizeof addend; addend++)
            memcpy(source(b, n) + (addend - 1) * sizeof addend, &addend, sizeof addend);
}

static void prepare_sums(struct bench *b, int leader_sinks)
{
    expose_sinks(b, leader_sinks);
    fill_addends(b);
}

static void prepare_add(struct bench *b)
{
    prepare_sums(b, 0);
}

static void add_window(struct bench *b)
{
    for (int n = 0; n < b->window; n++)
        net_add(source(b, n), b->size, b->peer, offset_of(b, n));
    net_flush(b->peer);
}

static double run_add(struct bench *b, long iterations)
{
    return run_windows(b, iterations, add_window);
}

const struct steps add_steps = {
    .prepare = prepare_add, .run = run_add, .check = check_atomics, .finish = conceal};

static void prepare_fetch_add(struct bench *b)
{
    prepare_sums(b, 1);
}

static void fetch_add_once(struct bench *b)
{
    net_fetch_add(sink(b, 0), source(b, 0), b->size, b->peer, offset_of(b, 0));
    net_flush(b->peer);
    check_sums(b, 0, b->size / sizeof(uint64_t) - 1, b->round);
}

static double run_fetch_add(struct bench *b, long iterations)
{
    return run_windows(b, iterations, fetch_add_once);
}

const struct steps fetch_add_steps = {
    .prepare = prepare_fetch_add, .run = run_fetch_add, .check = check_atomics, .finish = conceal};
