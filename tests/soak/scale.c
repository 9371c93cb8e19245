/* Usage: scale all-to-all PROCESSES | server PEERS | map RANKS, with the NAL in PTL_NALS.
 * Each checks its traffic, and prints what a peer or rank costs as "name value" lines. */
#include "job.h"

#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum {
    MOST = 4096,
    INTERFACES = 8, /* each is a peer of its own, so a server's clients need few processes */
    LONG = 300 * KIB,
};

static struct {
    atomic_uint arrivals;
    ptl_process_t addresses[MOST];
    unsigned char pattern[LONG + MOST];
} *shared;

static int size, processes;

static void barrier(void)
{
    static unsigned wanted;
    wanted += (unsigned)processes;
    if (++shared->arrivals == wanted)
        syscall(SYS_futex, &shared->arrivals, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
    for (unsigned seen; (seen = shared->arrivals) < wanted;)
        syscall(SYS_futex, &shared->arrivals, FUTEX_WAIT, seen, nullptr, nullptr, 0);
}

struct end {
    ptl_handle_ni_t ni;
    ptl_handle_eq_t eq;
    ptl_handle_md_t md;
};

/* Peer number n offers the pattern from offset n on. */
static struct end open_end(ptl_interface_t iface, int n)
{
    struct end end = {.ni = open_ni(iface, &shared->addresses[n])};
    OK(PtlEQAlloc(end.ni, MOST, &end.eq));
    OK(PtlPTAlloc(end.ni, 0, PTL_EQ_NONE, 0, &(ptl_pt_index_t){0}));
    expose(end.ni, 0, shared->pattern + n, LONG, 0, 0);
    end.md = bind_md(end.ni, nullptr, PTL_SIZE_MAX, end.eq);
    return end;
}

/* Gets length bytes from each of count peers at once. */
static void gather(struct end end, int first, int count, size_t length)
{
    unsigned char *sink = calloc((size_t)count, length);
    for (int i = 0; i < count; i++)
        OK(PtlGet(end.md, (uintptr_t)(sink + i * length), length, shared->addresses[first + i], 0, 0, 0, nullptr));
    for (int i = 0; i < count; i++) {
        ptl_event_t event;
        OK(PtlEQWait(end.eq, &event));
        REQUIRE(event.ni_fail_type == PTL_NI_OK, "a get has %s", PtlXFailName(event.ni_fail_type));
    }
    for (int i = 0; i < count; i++)
        REQUIRE(!memcmp(sink + i * length, shared->pattern + first + i, length), "peer %d sent wrong bytes", first + i);
    free(sink);
}

static void report(struct usage before, int peers)
{
    struct usage after = usage_of(getpid());
    printf("private_bytes %.1f\nshared_bytes %.1f\ndescriptors %.2f\nthreads %ld\n",
           (double)(after.private_kib - before.private_kib) * 1024 / peers,
           (double)(after.shared_kib - before.shared_kib) * 1024 / peers,
           (double)(after.descriptors - before.descriptors) / peers, after.threads);
}

static void all_to_all(void)
{
    struct end end = open_end(0, rank);
    struct usage before = usage_of(getpid());
    barrier();
    gather(end, 0, size, 100);
    gather(end, (rank + 1) % size, 1, LONG);
    barrier();
    if (rank == 0)
        report(before, size - 1);
    barrier();
}

/* Prints the time of an empty poll, in the best of many batches. */
static void time_polls(struct end end, const char *when)
{
    enum { BATCHES = 100, POLLS = 10000 };
    double best = 1;
    for (int batch = 0; batch < BATCHES; batch++) {
        usleep(2000); /* so that they outlast a noisy spell */
        double start = seconds_on(CLOCK_THREAD_CPUTIME_ID);
        for (int i = 0; i < POLLS; i++)
            REQUIRE(PtlEQGet(end.eq, &(ptl_event_t){0}) == PTL_EQ_EMPTY, "an event was not due");
        double took = (seconds_on(CLOCK_THREAD_CPUTIME_ID) - start) / POLLS;
        best = took < best ? took : best;
    }
    printf("poll_ns_%s %.0f\n", when, best * 1e9);
}

static void serve(void)
{
    struct end end = open_end(0, 0);
    barrier();
    gather(end, 1, 1, 100);
    time_polls(end, "with_one_peer");
    struct usage before = usage_of(getpid());
    barrier();
    barrier();
    gather(end, 1, size, 100);
    report(before, size - 1);
    time_polls(end, "with_all_peers");
    barrier();
}

static void server(void)
{
    if (rank == 0) {
        serve();
        return;
    }
    struct end ends[INTERFACES];
    int first = 1 + (rank - 1) * INTERFACES, count = 0;
    for (; count < INTERFACES && first + count <= size; count++)
        ends[count] = open_end((ptl_interface_t)count, first + count);
    barrier();
    barrier();
    for (int i = 0; i < count; i++)
        gather(ends[i], 0, 1, 100);
    barrier();
    barrier();
}

/* This process is the last rank, which is the worst case for finding it. */
static void map(void)
{
    ptl_handle_ni_t ni;
    ptl_process_t *ranks = malloc((size_t)size * sizeof *ranks), id;
    OK(PtlNIInit(0, PTL_NI_MATCHING | PTL_NI_LOGICAL, PTL_PID_ANY, nullptr, nullptr, &ni));
    OK(PtlGetPhysId(ni, &ranks[size - 1]));
    for (int i = 0; i < size - 1; i++)
        ranks[i] = (ptl_process_t){.phys = {0x7f010000 + (unsigned)i / 64, (unsigned)i % 64}};
    struct usage before = usage_of(getpid());
    double start = seconds_on(CLOCK_MONOTONIC);
    OK(PtlSetMap(ni, (ptl_size_t)size, ranks));
    double took = seconds_on(CLOCK_MONOTONIC) - start;
    report(before, size);
    printf("milliseconds %.1f\n", took * 1e3);
    OK(PtlGetId(ni, &id));
    REQUIRE(id.rank == (ptl_rank_t)size - 1, "this process is rank %u", id.rank);
}

int main(int argc, char **argv)
{
    size = argc == 3 ? atoi(argv[2]) : 0;
    void (*body)(void) = size < 2                         ? nullptr
                         : !strcmp(argv[1], "map")        ? map
                         : size >= MOST                   ? nullptr
                         : !strcmp(argv[1], "server")     ? server
                         : !strcmp(argv[1], "all-to-all") ? all_to_all
                                                          : nullptr;
    REQUIRE(body, "usage: scale all-to-all PROCESSES | server PEERS | map RANKS");
    processes = body == map ? 1 : body == all_to_all ? size : 1 + (size + INTERFACES - 1) / INTERFACES;
    setenv("PTL_IFACE_NAME", "lo,lo,lo,lo,lo,lo,lo,lo", 1);
    shared = shared_memory(sizeof *shared);
    seed_with(1);
    fill_randomly(shared->pattern, sizeof shared->pattern);
    for (int r = 0; r < processes; r++)
        start_rank(r, body);
    for (int left = processes; left > 0; left -= reap())
        waitid(P_ALL, 0, &(siginfo_t){0}, WEXITED | WNOWAIT);
    return 0;
}
