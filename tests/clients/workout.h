/* An MPI program in parts, each of which checks its own results. */
#ifndef WORKOUT_H
#define WORKOUT_H

#include <mpi.h>
#include <stddef.h>

#define MIB (1 << 20)
#define WORLD MPI_COMM_WORLD

/* There is an even number of ranks. partner is in the other half, so on the other host if there are two. */
extern int rank, ranks, partner, next, previous;

#define CHECK(condition) ((condition) ? (void)0 : failed(#condition, __FILE__, __LINE__))
[[noreturn]] void failed(const char *condition, const char *file, int line);

/* Bytes that depend on their place and on a seed. */
void fill(void *buffer, size_t length, unsigned seed);
int holds(const void *buffer, size_t length, unsigned seed);

void sizes(void), wildcards(void), probes(void), cancels(void), flood(void);
void collectives(void), nonblocking_collectives(void);
void fences(void), locks(void), swaps(void), dynamic_windows(void);

#endif
