/* Usage: workout NAL PART...
 * Runs the parts, and checks for each that libportals carried its messages over NAL. */
#include "workout.h"

#include <portals4_ext.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int rank, ranks, partner, next, previous;

static const struct {
    const char *name;
    void (*run)(void);
    uint64_t least_bytes; /* that each rank and its partner move between them */
} parts[] = {
    {"sizes", sizes, 256 * MIB},
    {"wildcards", wildcards, MIB},
    {"probes", probes, MIB},
    {"cancels", cancels, MIB},
    {"flood", flood, 100000},
    {"collectives", collectives, MIB},
    {"nonblocking_collectives", nonblocking_collectives, MIB},
    {"fences", fences, MIB},
    {"locks", locks, 1000},
    {"swaps", swaps, 400},
    {"dynamic_windows", dynamic_windows, MIB},
};

void failed(const char *condition, const char *file, int line)
{
    fprintf(stderr, "%s:%d: rank %d: %s is false\n", file, line, rank, condition);
    MPI_Abort(WORLD, 1);
    abort();
}

static uint64_t word_at(size_t at, unsigned seed) { return (at + ((uint64_t)seed << 32) + 1) * 0x9e3779b97f4a7c15; }

void fill(void *buffer, size_t length, unsigned seed)
{
    size_t at = 0;
    for (; at + 8 <= length; at += 8)
        memcpy((char *)buffer + at, &(uint64_t){word_at(at, seed)}, 8);
    memcpy((char *)buffer + at, &(uint64_t){word_at(at, seed) >> 8}, length - at);
}

int holds(const void *buffer, size_t length, unsigned seed)
{
    size_t at = 0;
    for (; at + 8 <= length; at += 8)
        if (memcmp((const char *)buffer + at, &(uint64_t){word_at(at, seed)}, 8) != 0)
            return 0;
    return memcmp((const char *)buffer + at, &(uint64_t){word_at(at, seed) >> 8}, length - at) == 0;
}

/* Statistics belong to the interface, which this NI shares with Open MPI's. */
static uint64_t bytes_moved(ptl_handle_ni_t ni)
{
    const char *name;
    uint64_t value, sum = 0;
    for (unsigned i = 0; PtlXNIStat(ni, i, &name, &value) == PTL_OK; i++)
        if (strcmp(name, "bytes_sent") == 0 || strcmp(name, "bytes_received") == 0)
            sum += value;
    return sum;
}

int main(int argc, char **argv)
{
    ptl_handle_ni_t ni;
    ptl_process_t id;
    const char *nal;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    CHECK(ranks % 2 == 0 && argc > 2);
    partner = (rank + ranks / 2) % ranks;
    next = (rank + 1) % ranks;
    previous = (rank + ranks - 1) % ranks;
    CHECK(PtlInit() == PTL_OK);
    CHECK(PtlNIInit(PTL_IFACE_DEFAULT, PTL_NI_MATCHING | PTL_NI_PHYSICAL, PTL_PID_ANY, nullptr, nullptr, &ni) == PTL_OK);

    for (int i = 2; i < argc; i++) {
        size_t p = 0;
        while (strcmp(parts[p].name, argv[i]) != 0)
            CHECK(++p < sizeof parts / sizeof parts[0]);
        uint64_t before = bytes_moved(ni);
        double start = MPI_Wtime();
        MPI_Barrier(WORLD);
        parts[p].run();
        MPI_Barrier(WORLD);
        CHECK(bytes_moved(ni) - before >= parts[p].least_bytes);
        if (rank == 0)
            printf("%s passed in %.2f s\n", argv[i], MPI_Wtime() - start);
        fflush(stdout);
    }

    CHECK(PtlGetPhysId(ni, &id) == PTL_OK);
    MPI_Sendrecv_replace(&id, sizeof id, MPI_BYTE, partner, 0, partner, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(PtlXPeerNAL(ni, id, &nal) == PTL_OK && strcmp(nal, argv[1]) == 0);
    MPI_Barrier(WORLD);
    CHECK(PtlNIFini(ni) == PTL_OK);
    PtlFini();
    return MPI_Finalize();
}
