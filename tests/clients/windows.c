/* One-sided calls. */
#include "workout.h"

#include <stdint.h>
#include <stdlib.h>

#define WINDOW (4 * MIB)
#define ROUNDS 50

static char local[WINDOW];

void fences(void)
{
    char *base;
    MPI_Win win;
    MPI_Win_allocate(WINDOW, 1, MPI_INFO_NULL, WORLD, &base, &win);
    for (int length = 1; length <= WINDOW; length *= 4) {
        fill(local, length, rank + length);
        MPI_Win_fence(0, win);
        MPI_Put(local, length, MPI_BYTE, next, 0, length, MPI_BYTE, win);
        MPI_Win_fence(0, win);
        CHECK(holds(base, length, previous + length));
        MPI_Get(local, length, MPI_BYTE, partner, 0, length, MPI_BYTE, win);
        MPI_Win_fence(0, win);
        CHECK(holds(local, length, (partner + ranks - 1) % ranks + length));
    }

    enum { COUNT = 20000 };
    long *sums = (long *)base, *terms = malloc(COUNT * sizeof *terms);
    for (int i = 0; i < COUNT; i++)
        sums[i] = terms[i] = i;
    MPI_Win_fence(0, win);
    for (int r = 0; r < ranks; r++)
        MPI_Accumulate(terms, COUNT, MPI_LONG, r, 0, COUNT, MPI_LONG, MPI_SUM, win);
    MPI_Win_fence(0, win);
    for (int i = 0; i < COUNT; i++)
        CHECK(sums[i] == (long)i * (ranks + 1));
    free(terms);
    MPI_Win_free(&win);
}

/* Every rank counts in two words of rank 0: under an exclusive lock, and by fetching. */
void locks(void)
{
    long words[2] = {0}, seen, one = 1;
    int64_t tickets = 0;
    MPI_Win win;
    MPI_Win_create(words, sizeof words, sizeof(long), MPI_INFO_NULL, WORLD, &win);
    for (int i = 0; i < ROUNDS; i++) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
        MPI_Get(&seen, 1, MPI_LONG, 0, 0, 1, MPI_LONG, win);
        MPI_Win_flush(0, win);
        seen++;
        MPI_Put(&seen, 1, MPI_LONG, 0, 0, 1, MPI_LONG, win);
        MPI_Win_unlock(0, win);
    }
    MPI_Barrier(WORLD);

    MPI_Win_lock_all(0, win);
    for (int i = 0; i < ROUNDS; i++) {
        MPI_Fetch_and_op(&one, &seen, MPI_LONG, 0, 1, MPI_SUM, win);
        MPI_Win_flush(0, win);
        tickets += seen;
    }
    MPI_Win_unlock_all(win);

    long total = ranks * ROUNDS;
    MPI_Allreduce(MPI_IN_PLACE, &tickets, 1, MPI_INT64_T, MPI_SUM, WORLD);
    MPI_Win_free(&win);
    CHECK(tickets == total * (total - 1) / 2);
    CHECK(rank != 0 || (words[0] == total && words[1] == total));
}

/* Every rank counts in one word of rank 0, by compare and swap. */
void swaps(void)
{
    long word = 0, seen = 0, guess, wanted;
    MPI_Win win;
    MPI_Win_create(&word, sizeof word, sizeof word, MPI_INFO_NULL, WORLD, &win);
    MPI_Win_lock_all(0, win);
    for (int i = 0; i < ROUNDS; i += seen == guess) {
        wanted = (guess = seen) + 1;
        MPI_Compare_and_swap(&wanted, &guess, &seen, MPI_LONG, 0, 0, win);
        MPI_Win_flush(0, win);
    }
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
    CHECK(rank != 0 || word == ranks * ROUNDS);
}

void dynamic_windows(void)
{
    MPI_Win win;
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
    for (int length = 16; length <= WINDOW; length *= 8) {
        MPI_Aint address;
        char *memory = malloc(length);
        MPI_Win_attach(win, memory, length);
        MPI_Get_address(memory, &address);
        MPI_Sendrecv_replace(&address, 1, MPI_AINT, partner, 0, partner, 0, WORLD, MPI_STATUS_IGNORE);
        fill(local, length, rank);
        MPI_Win_lock(MPI_LOCK_SHARED, partner, 0, win);
        MPI_Put(local, length, MPI_BYTE, partner, address, length, MPI_BYTE, win);
        MPI_Win_flush(partner, win);
        fill(local, length, ranks);
        MPI_Get(local, length, MPI_BYTE, partner, address, length, MPI_BYTE, win);
        MPI_Win_unlock(partner, win);
        MPI_Barrier(WORLD);
        CHECK(holds(local, length, rank) && holds(memory, length, partner));
        MPI_Win_detach(win, memory);
        free(memory);
    }
    MPI_Win_free(&win);
}
