/* Collectives, from every root. */
#include "workout.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static int blocking;

/* Makes the blocking call or the other. */
#define CALL(name, nonblocking_name, ...)                   \
    do {                                                    \
        MPI_Request request = MPI_REQUEST_NULL;             \
        if (blocking)                                       \
            MPI_##name(__VA_ARGS__);                        \
        else                                                \
            MPI_##nonblocking_name(__VA_ARGS__, &request);  \
        MPI_Wait(&request, MPI_STATUS_IGNORE);              \
    } while (0)

static void move_bytes(char *mine, char *all, int length, int root)
{
    unsigned seed = (unsigned)(length + root) * 64;
    fill(mine, length, seed + rank);
    CALL(Bcast, Ibcast, mine, length, MPI_BYTE, root, WORLD);
    CHECK(holds(mine, length, seed + root));

    fill(mine, length, seed + rank);
    CALL(Gather, Igather, mine, length, MPI_BYTE, all, length, MPI_BYTE, root, WORLD);
    for (int r = 0; r < ranks && rank == root; r++)
        CHECK(holds(all + r * length, length, seed + r));

    memset(mine, 0, length);
    CALL(Scatter, Iscatter, all, length, MPI_BYTE, mine, length, MPI_BYTE, root, WORLD);
    CHECK(holds(mine, length, seed + rank));
    if (root != 0)
        return;

    CALL(Allgather, Iallgather, mine, length, MPI_BYTE, all, length, MPI_BYTE, WORLD);
    for (int r = 0; r < ranks; r++) {
        CHECK(holds(all + r * length, length, seed + r));
        fill(mine + r * length, length, rank * ranks + r);
    }
    CALL(Alltoall, Ialltoall, mine, length, MPI_BYTE, all, length, MPI_BYTE, WORLD);
    for (int r = 0; r < ranks; r++)
        CHECK(holds(all + r * length, length, r * ranks + rank));
}

static void reduce(void *mine, void *result, int count, int root)
{
    int64_t *longs = mine, *sums = result;
    for (int i = 0; i < count; i++)
        longs[i] = i + rank + root;
    CALL(Reduce, Ireduce, longs, sums, count, MPI_INT64_T, MPI_SUM, root, WORLD);
    for (int i = 0; i < count && rank == root; i++)
        CHECK(sums[i] == (long)ranks * (i + root) + ranks * (ranks - 1) / 2);

    double *doubles = mine, *maxima = result;
    for (int i = 0; i < count; i++)
        doubles[i] = (i + rank) % ranks + root + 0.5;
    CALL(Allreduce, Iallreduce, doubles, maxima, count, MPI_DOUBLE, MPI_MAX, WORLD);
    for (int i = 0; i < count; i++)
        CHECK(maxima[i] == ranks + root - 0.5);
}

static void run(void)
{
    static const int lengths[] = {8, 64, 512, 4096, 40000, MIB};
    char *mine = malloc((size_t)ranks * MIB), *all = malloc((size_t)ranks * MIB);
    for (size_t i = 0; i < sizeof lengths / sizeof lengths[0]; i++) {
        for (int root = 0; root < ranks; root++) {
            move_bytes(mine, all, lengths[i], root);
            reduce(mine, all, lengths[i] / 8, root);
            CALL(Barrier, Ibarrier, WORLD);
        }
    }
    free(mine);
    free(all);
}

void collectives(void)
{
    blocking = 1;
    run();
}

void nonblocking_collectives(void)
{
    blocking = 0;
    run();
}
