/* portals-perf: measures a communication library with checked payloads. */
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "perf.h"

static_assert(sizeof(struct row) <= NET_MAX_SHARED, "a row must fit in one net_share");

/* On rank 0, ends the job over a row that it cannot run, or returns false to leave
 * the row out of a sweep. */
static bool can_run(const struct options *o, const struct row *row)
{
    const struct workload *w = workload_named(row->workload);
    if (o->processes % 2 != 0 && !(w->traits & COLLECTIVE))
        fail_usage("%s runs in pairs, so it needs an even number of ranks", w->name);
    if (!(w->traits & INTEGERS) || row->size <= net_max_atomic())
        return true;
    if (!o->sweep)
        fail_usage("%s takes at most %zu bytes, not %" PRIu64, w->name, net_max_atomic(), row->size);
    return false;
}

/* Runs rank 0's rows on every rank. A row without a workload marks the end. */
static void run_rows(const struct options *o)
{
    for (size_t next = 0;; next++) {
        struct row row = {0};
        if (net_rank == 0) {
            while (next < o->row_count && !can_run(o, &o->rows[next]))
                next++;
            if (next < o->row_count && o->list) {
                report_name(workload_named(o->rows[next].workload), &o->rows[next]);
                continue;
            }
            if (next < o->row_count) {
                row = o->rows[next];
                report_progress(&row, next, o->row_count);
            }
        }
        net_share(&row, sizeof row);
        row.workload[sizeof row.workload - 1] = '\0';
        if (!row.workload[0])
            return;
        const struct workload *w = workload_named(row.workload);
        if (!w)
            fail("the client asks for a workload that this version lacks");
        struct result result = measure(w, &row, o->timeout);
        watchdog(0); /* whoever reads the results may take their time */
        if (net_rank == 0)
            report(o, w, &row, &result);
    }
}

/* Every rank sleeps on a pipe of its own between rows, so that several jobs can take
 * turns on the same cores. */
static void follow_fifo(const struct options *given)
{
    struct options own = *given, *o = &own;
    o->rows = nullptr;
    char path[PATH_MAX], word[256];
    snprintf(path, sizeof path, "%s.%d", o->fifo, net_rank);
    FILE *pipe = fopen(path, "r");
    if (!pipe)
        fail("cannot read %s: %m", path);
    while (fscanf(pipe, "%255s", word) == 1) {
        o->row_count = 0;
        add_rows(o, word);
        run_rows(o);
    }
    fclose(pipe);
    free(o->rows);
}

static void work(const struct options *o)
{
    watchdog(0);
    if (o->fifo)
        follow_fifo(o);
    else
        run_rows(o);
    watchdog(o->timeout);
}

int main(int argc, char **argv)
{
    struct options options;
    parse_options(argc, argv, &options);
    net_run(&options, work);
    free(options.rows);
    return EXIT_SUCCESS;
}
