/* Runs one row: finds how many iterations fill a run, times several runs, and checks
 * the payloads. Rank 0 makes each decision, and shares it. */
#include <stdlib.h>

#include "perf.h"

enum { RUNS = 9, MIN_RUNS = 3, MAX_RUNS = 4 * RUNS, TRIALS = 3 };

/* Above this, the copy decides the time whatever the idiom. */
#define MAX_IDIOM_SIZE (64 * KIB)

struct trial {
    struct bench bench;
    const struct steps *steps;
    unsigned timeout;
};

double start_together(void)
{
    net_barrier();
    return now();
}

static long agree(long value)
{
    net_share(&value, sizeof value);
    return value;
}

static double run(struct trial *t, long iterations)
{
    watchdog(t->timeout + (unsigned)t->bench.row.seconds);
    double value = t->steps->run(&t->bench, iterations);
    return net_ranks > 2 ? net_largest(t->bench.leads ? value : 0) : value;
}

/* Returns the iterations that take about seconds, and warms everything up. */
static long calibrate(struct trial *t, double seconds)
{
    long iterations = t->bench.lap;
    run(t, iterations);
    for (;;) {
        double start = now();
        run(t, iterations);
        double shortfall = seconds / (now() - start);
        if (agree(shortfall < 4)) {
            long enough = agree((long)((double)iterations * shortfall));
            return enough > t->bench.lap ? enough : t->bench.lap;
        }
        iterations *= 4;
    }
}

/* Tries each combination of the idioms in turn, several times, and keeps the fastest. */
static unsigned choose_idioms(struct trial *t, unsigned allowed, long iterations)
{
    double times[NET_BLOCKING_SEND + NET_BLOCKING_RECEIVE + 1][TRIALS];
    for (int trial = 0; trial < TRIALS; trial++)
        for (unsigned idioms = 0; idioms <= allowed; idioms++)
            if (!(idioms & ~allowed)) {
                net_use_idioms(idioms);
                times[idioms][trial] = run(t, iterations);
            }
    unsigned best = 0;
    for (unsigned idioms = 1; idioms <= allowed; idioms++)
        if (!(idioms & ~allowed) && median(times[idioms], TRIALS) < median(times[best], TRIALS))
            best = idioms;
    best = (unsigned)agree(best);
    net_use_idioms(best);
    return best;
}

static void time_runs(struct trial *t, struct result *result)
{
    const struct row *row = &t->bench.row;
    long iterations = calibrate(t, row->seconds / RUNS);
    unsigned allowed = row->size <= MAX_IDIOM_SIZE ? t->steps->idioms & net_idioms : 0;
    if (allowed)
        result->idioms = choose_idioms(t, allowed, iterations / 4 + 1);
    if (row->iterations)
        iterations = (long)row->iterations;

    double values[MAX_RUNS], deadline = now() + row->seconds;
    size_t count = 0;
    do
        values[count++] = run(t, iterations);
    while (!row->iterations && count < MAX_RUNS && agree(count < MIN_RUNS || now() < deadline));
    result->value = median(values, count);
    result->min = values[0];
    result->max = values[count - 1];
    result->iterations = iterations * (long)count;
}

/* Checks what the timed runs left. Any of them could have written those bytes, so it
 * then checks that a single lap fills empty sinks too. */
static void check(struct trial *t, bool again)
{
    if (t->steps->check) {
        t->steps->check(&t->bench);
        return;
    }
    check_sinks(&t->bench);
    if (again) {
        erase_sinks(&t->bench);
        run(t, t->bench.lap);
        check_sinks(&t->bench);
    }
}

struct result measure(const struct workload *workload, const struct row *row, unsigned timeout)
{
    struct trial t = {.steps = workload->steps, .timeout = timeout};
    t.bench = (struct bench){
        .row = *row,
        .size = row->size,
        .peer = (net_rank ^ 1) < net_ranks ? net_rank ^ 1 : 0,
        .leads = net_rank % 2 == 0,
        .traits = workload->traits,
        .lap = 1,
    };
    struct result result = {.iterations = 1};
    watchdog(timeout);
    net_use_idioms(0);
    if (t.steps->prepare)
        t.steps->prepare(&t.bench);
    if (workload->traits & ONE_RUN)
        result.value = result.min = result.max = run(&t, 1);
    else
        time_runs(&t, &result);
    check(&t, !(workload->traits & ONE_RUN));
    net_barrier(); /* no result is reported unless every rank's check passed */
    result.transport = net_transport(t.bench.peer);
    if (t.steps->finish)
        t.steps->finish(&t.bench);
    free_buffers(&t.bench);
    free(t.bench.extra);
    return result;
}
