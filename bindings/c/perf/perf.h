/* The parts of portals-perf that do not depend on the library being measured. */
#ifndef PERF_H
#define PERF_H

#include <stdint.h>

#include "net.h"

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)

/* ---- options.c and rows.c ---- */

/* One measurement to make. Rank 0 sends it to the others as it is. */
struct row {
    char workload[32];
    uint64_t size;
    uint64_t offset;     /* of each buffer from a cache line boundary */
    uint64_t iterations; /* or 0 to fill seconds */
    uint64_t memory;     /* the most bytes in a window, unless one message has more */
    double seconds;
};

enum role { LOCAL, SERVER, CLIENT };

struct options {
    enum role role;
    const char *host; /* the server, for a client */
    unsigned pid;     /* the server's */
    int processes, threads; /* threads in each */
    bool bind, json, list;
    unsigned timeout;
    const char *fifo;
    size_t sweep;        /* the largest size, or 0 */
    struct row defaults; /* what rows do not say themselves */
    struct row *rows;
    size_t row_count;
};

void parse_options(int argc, char **argv, struct options *options);

/* Reads a size such as 64K from *text, and moves past it. */
bool parse_size(const char **text, size_t *size);

/* Appends the rows that NAME[:SIZE[+OFFSET],...] stands for. */
void add_rows(struct options *options, const char *text);

/* ---- Workloads ---- */

/* A row in progress. Ranks work in pairs, which the even rank leads and times. */
struct bench {
    struct row row;
    size_t size;
    int peer;
    bool leads;
    unsigned traits;
    char *sources, *sinks; /* this rank's buffers */
    int source_count, sink_count;
    int window;     /* distinct messages: sink n receives the peer's source n % window */
    size_t stride;  /* from one buffer to the next */
    uint64_t round; /* counted alike by both ranks, for the stamps */
    long lap;       /* iterations that it takes to write every sink */
    void *extra;    /* the workload's own, from malloc */
};

enum traits {
    SIZELESS = 1 << 0,
    COLLECTIVE = 1 << 1, /* takes any number of ranks, not pairs */
    ONE_RUN = 1 << 2,    /* a single run lasts as long as the row should */
    INTEGERS = 1 << 3,   /* the payload is a vector for atomics */
    WINDOWED = 1 << 4,
    BUNDLED = 1 << 5,
    ACKED = 1 << 6,
    SCATTERED = 1 << 7,
    DECOYS = 1 << 8,
    FINELY = 1 << 9, /* scattered over as many pieces as there can be */
    TALLY = 1 << 10, /* the size is a number of entries or masks, not of bytes */
    MASKED = 1 << 11,
    HEADERS = 1 << 12,
};

enum unit { SECONDS, CPU_SHARE, BYTES };

/* Every rank makes the same calls. All but run may be NULL. */
struct steps {
    void (*prepare)(struct bench *b);
    /* Returns the figure for one operation, on a leading rank. */
    double (*run)(struct bench *b, long iterations);
    void (*check)(struct bench *b); /* in place of check_sinks */
    void (*finish)(struct bench *b);
    unsigned idioms; /* those that leave the workload's meaning alone */
    enum unit unit;
};

struct workload {
    const char *name;
    size_t size; /* the default */
    const struct steps *steps;
    unsigned traits;
    const char *help;
};

extern const struct steps pingpong_steps, stream_steps, unexpected_steps, barrier_steps;
extern const struct steps put_steps, get_steps, add_steps, fetch_add_steps;
extern const struct steps busy_get_steps, overlap_steps, idle_steps, memory_steps;

/* Those that only the linked library can run, up to one without a name. */
extern const struct workload net_workloads[];

/* These return NULL if there is no such workload. */
const struct workload *workload_at(size_t index);
const struct workload *workload_named(const char *name);

/* ---- access.c ---- */

/* The last step of a workload that has called net_expose. */
void conceal(struct bench *b);

/* Times the leader's calls of put_all, which puts each source to its sink and waits. */
double run_puts(struct bench *b, long iterations, void (*put_all)(struct bench *));

/* Fills the sources so that each round adds i + 1 to element i. */
void fill_addends(struct bench *b);

/* Checks that sink n holds so many rounds' sums, from element first on. */
void check_sums(const struct bench *b, int n, size_t first, uint64_t rounds);

/* ---- payload.c ---- */

/* How many buffers of b's size to use, of the number wanted, to bound memory. */
int affordable(const struct bench *b, int wanted);

/* Allocates the buffers, fills the sources and erases the sinks. */
void make_buffers(struct bench *b, int window, int sources, int sinks);
void free_buffers(struct bench *b);

static inline char *source(const struct bench *b, int n)
{
    return b->sources + b->row.offset + (size_t)n * b->stride;
}

static inline char *sink(const struct bench *b, int n)
{
    return b->sinks + b->row.offset + (size_t)n * b->stride;
}

/* A stamp takes up a message's first and last 8 bytes, and is cheap enough for the
 * timed loop. check_sinks checks all the bytes between. */
void stamp_source(struct bench *b, int n, uint64_t round);
void check_stamp(const struct bench *b, int n, uint64_t round);
void erase_stamp(struct bench *b, int n);
void check_sinks(struct bench *b);
void erase_sinks(struct bench *b);

/* ---- measure.c and report.c ---- */

/* Where several pairs work at once, each run counts as the slowest pair's. */
struct result {
    double value;    /* the median of the runs */
    double min, max; /* of the runs */
    long iterations;
    unsigned idioms;
    const char *transport;
};

struct result measure(const struct workload *workload, const struct row *row, unsigned timeout);

/* Waits for all ranks, and returns the time. */
double start_together(void);

void report_progress(const struct row *row, size_t done, size_t total);
void report(const struct options *options, const struct workload *workload, const struct row *row,
            const struct result *result);

/* Prints row as the command line would give it. */
void report_name(const struct workload *workload, const struct row *row);

/* ---- system.c ---- */

enum { EXIT_USAGE = 2 };
[[noreturn]] void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
[[noreturn]] void fail_usage(const char *format, ...) __attribute__((format(printf, 1, 2)));
void *reallocate(void *memory, size_t size);

double now(void);
void compute_until(double deadline);
void sleep_for(double seconds);
long resident_bytes(void);

/* Sorts values, and returns the middle one. */
double median(double *values, size_t count);

/* Ends the process unless it is called again within seconds. Zero turns that off. */
void watchdog(unsigned seconds);

#endif
