/* What the soak and the scale tests share. A supervisor that never loads the engine
 * forks the ranks, and they meet in shared memory. */
#ifndef JOB_H
#define JOB_H

#include <err.h>
#include <portals4_ext.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define KIB ((size_t)1 << 10)

extern int rank; /* -1 in the supervisor */

/* It skips the library's work at exit, which may be what is wrong. */
#define REQUIRE(condition, format, ...) \
    ((condition) ? (void)0 : (warnx("rank %d: " format, rank, ##__VA_ARGS__), _exit(1)))
#define OK(call) REQUIRE((call) == PTL_OK, "%s: %s", #call, PtlXLastError())

/* Zeroed memory that all ranks forked later share. */
void *shared_memory(size_t size);

/* Each forks a process that does not outlive the supervisor. */
pid_t start_child(void);
pid_t start_rank(int number, void (*body)(void));

/* Reaps the ranks that have ended, each of which must have succeeded, and counts them. */
int reap(void);

/* Opens a physical matching NI. */
ptl_handle_ni_t open_ni(ptl_interface_t iface, ptl_process_t *id);

/* An entry for anyone, with no events but those of messages. */
void expose(ptl_handle_ni_t ni, ptl_pt_index_t pt, void *start, size_t length, ptl_match_bits_t bits, unsigned options);

ptl_handle_md_t bind_md(ptl_handle_ni_t ni, void *start, size_t length, ptl_handle_eq_t eq);

struct usage {
    long private_kib, shared_kib, descriptors, threads;
};
struct usage usage_of(pid_t pid);

double seconds_on(clockid_t clock);

/* Seeded numbers below limit. Each thread has a seed of its own. */
void seed_with(uint64_t seed);
uint64_t draw(uint64_t limit);
void fill_randomly(unsigned char *bytes, size_t n);

#endif
