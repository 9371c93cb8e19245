/* What a library does, and costs, while the program is not calling it. */
#include <time.h>

#include "perf.h"

/* ---- A transfer to a receiver that computes ---- */

enum { TAG = 1 };

/* The receiver computes for long enough that a transfer at 1 GB/s fits. A library
 * that waits for the receiver's next call shows about this time. */
#define COMPUTE_SECONDS 10e-3
#define COMPUTE_SECONDS_PER_BYTE 1e-9

/* For the receiver to leave the library, and for the library to fall asleep. */
#define HEAD_START 1e-3

static void prepare_overlap(struct bench *b)
{
    make_buffers(b, 1, b->leads, !b->leads);
}

static double run_overlap(struct bench *b, long iterations)
{
    double total = 0;
    for (long i = 0; i < iterations; i++, b->round++) {
        if (b->leads) {
            stamp_source(b, 0, b->round);
            compute_until(start_together() + HEAD_START);
            double start = now();
            net_send_acked(source(b, 0), b->size, b->peer, TAG);
            net_wait_sends();
            total += now() - start;
        } else {
            net_post(sink(b, 0), b->size, b->peer, TAG);
            compute_until(start_together() + HEAD_START + COMPUTE_SECONDS +
                          COMPUTE_SECONDS_PER_BYTE * (double)b->size);
            net_wait_receives(1);
            check_stamp(b, 0, b->round);
        }
    }
    return total / (double)iterations;
}

const struct steps overlap_steps = {.prepare = prepare_overlap, .run = run_overlap};

/* ---- Idle cost ---- */

#define SETTLE_SECONDS 20e-3

static double cpu_seconds(void)
{
    struct timespec t;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &t);
    return (double)t.tv_sec + (double)t.tv_nsec * 1e-9;
}

static double run_idle(struct bench *b, long iterations)
{
    (void)iterations;
    start_together();
    sleep_for(SETTLE_SECONDS);
    double start = now(), used = cpu_seconds();
    sleep_for(b->row.seconds);
    double share = (cpu_seconds() - used) / (now() - start);
    sleep_for(SETTLE_SECONDS); /* so that no peer's next message falls in the interval */
    return share;
}

const struct steps idle_steps = {.run = run_idle, .unit = CPU_SHARE};

static double run_memory(struct bench *b, long iterations)
{
    (void)b;
    (void)iterations;
    return (double)net_resident;
}

const struct steps memory_steps = {.run = run_memory, .unit = BYTES};
