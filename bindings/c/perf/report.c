/* Prints results as a table or as JSON, and progress for whoever is watching. */
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "perf.h"

#define COLUMNS "%-19s %12s  %-9s %11s %12s %12s\n"
#define CLEAR_LINE "\r\033[K"

/* How often a log, as opposed to a terminal, hears of progress. */
#define LOG_SECONDS 5.0

struct text {
    char s[48];
};

static struct text size_text(const struct row *row)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB"};
    struct text t;
    if (workload_named(row->workload)->traits & TALLY) {
        snprintf(t.s, sizeof t.s, "%" PRIu64, row->size);
        return t;
    }
    uint64_t size = row->size;
    int unit = 0;
    for (; unit < 3 && size && size % KIB == 0; unit++)
        size /= KIB;
    int length = snprintf(t.s, sizeof t.s, "%" PRIu64 " %s", size, units[unit]);
    if (row->offset)
        snprintf(t.s + length, sizeof t.s - (size_t)length, " +%" PRIu64, row->offset);
    return t;
}

/* Writes value with the first of four units, each 1000 times the last, that suits it. */
static struct text scaled(double value, const char *const units[4])
{
    struct text t;
    int unit = 0;
    for (; unit < 3 && value >= 1000; unit++)
        value /= 1000;
    snprintf(t.s, sizeof t.s, "%.*f %s", value < 100 ? 2 : 1, value, units[unit]);
    return t;
}

static void print_table_row(const struct workload *w, const struct row *row, const struct result *r)
{
    static bool has_heading;
    if (!has_heading)
        printf(COLUMNS, "workload", "size", "transport", "result", "rate", "bandwidth");
    has_heading = true;

    double at_once = w->traits & COLLECTIVE ? 1 : net_ranks / 2;
    struct text value = {""}, rate = {""}, bandwidth = {""};
    switch (w->steps->unit) {
    case CPU_SHARE:
        snprintf(value.s, sizeof value.s, "%.3f %%", 100 * r->value);
        break;
    case BYTES:
        snprintf(value.s, sizeof value.s, "%.1f MiB", r->value / MIB);
        break;
    case SECONDS:
        value = scaled(r->value * 1e9, (const char *[]){"ns", "us", "ms", "s"});
        rate = scaled(at_once / r->value, (const char *[]){"/s", "k/s", "M/s", "G/s"});
        if (row->size && !(w->traits & TALLY))
            bandwidth = scaled(at_once * (double)row->size / r->value,
                               (const char *[]){"B/s", "kB/s", "MB/s", "GB/s"});
        break;
    }
    printf(COLUMNS, w->name, w->traits & SIZELESS ? "" : size_text(row).s, r->transport, value.s,
           rate.s, bandwidth.s);
}

static void print_json_row(const struct options *o, const struct workload *w, const struct row *row,
                           const struct result *r)
{
    static const char *const units[] = {
        [SECONDS] = "seconds", [CPU_SHARE] = "cpu_share", [BYTES] = "bytes"};
    printf("{\"workload\": \"%s\", \"size\": %" PRIu64 ", \"offset\": %" PRIu64 ", \"ranks\": %d, "
           "\"threads\": %d, \"transport\": \"%s\", \"unit\": \"%s\", \"value\": %.6g, "
           "\"min\": %.6g, \"max\": %.6g, \"iterations\": %ld",
           w->name, row->size, row->offset, net_ranks / o->threads, o->threads, r->transport,
           units[w->steps->unit], r->value, r->min, r->max, r->iterations);
    if (net_idioms)
        printf(", \"blocking_send\": %s, \"blocking_receive\": %s",
               r->idioms & NET_BLOCKING_SEND ? "true" : "false",
               r->idioms & NET_BLOCKING_RECEIVE ? "true" : "false");
    puts("}");
}

void report_name(const struct workload *workload, const struct row *row)
{
    fputs(workload->name, stdout);
    if (!(workload->traits & SIZELESS))
        printf(":%" PRIu64, row->size);
    if (row->offset)
        printf("+%" PRIu64, row->offset);
    putchar('\n');
}

void report(const struct options *options, const struct workload *workload, const struct row *row,
            const struct result *result)
{
    if (isatty(STDERR_FILENO))
        fputs(CLEAR_LINE, stderr);
    if (options->json)
        print_json_row(options, workload, row, result);
    else
        print_table_row(workload, row, result);
    if (fflush(stdout) != 0)
        fail("cannot write the results: %m");
}

void report_progress(const struct row *row, size_t done, size_t total)
{
    static double last;
    bool terminal = isatty(STDERR_FILENO);
    if (done == 0)
        last = now();
    if (!terminal && now() - last < LOG_SECONDS)
        return;
    last = now();
    fprintf(stderr, "%s[%zu/%zu] %s %s%s", terminal ? CLEAR_LINE : "", done + 1, total,
            row->workload, size_text(row).s, terminal ? " " : "\n");
}
