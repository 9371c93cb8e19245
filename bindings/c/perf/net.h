/* What the workloads need from a communication library. portals/ and mpi/ each
 * implement it, and the linker picks one. A call that fails ends the process. */
#ifndef PERF_NET_H
#define PERF_NET_H

#include <stddef.h>

struct options;

/* ---- The job ---- */

/* A rank is one thread of one process. The two ranks of a pair are in different processes. */
extern thread_local int net_rank;
extern int net_ranks;

/* Resident bytes that opening the library and reaching the peers added. */
extern long net_resident;

/* Calls work in each rank of the job, once all can reach each other. */
void net_run(const struct options *options, void (*work)(const struct options *));

/* What carries this process's messages to peer. */
const char *net_transport(int peer);

void net_barrier(void);

/* Copies up to NET_MAX_SHARED bytes from rank 0 to every rank. */
enum { NET_MAX_SHARED = 256 };
void net_share(void *data, size_t size);

/* Returns, on rank 0, the largest of the ranks' values. None is negative. */
double net_largest(double value);

/* ---- Tagged messages ---- */

enum { NET_MAX_RECEIVES = 64, NET_MAX_SENDS = 8192 }; /* outstanding at once */

/* Other ways to write the same exchange, which some libraries run faster. */
enum {
    NET_BLOCKING_SEND = 1,    /* net_send returns only when the buffer is free */
    NET_BLOCKING_RECEIVE = 2, /* net_post only takes note, and the wait receives */
};
extern const unsigned net_idioms; /* those that this library has */
void net_use_idioms(unsigned idioms);

void net_post(void *buffer, size_t size, int source, int tag);
void net_send(const void *buffer, size_t size, int target, int tag);

/* A send that is complete only when it has met its receive. */
void net_send_acked(const void *buffer, size_t size, int target, int tag);

/* Waits for the oldest count receives. No later one may complete before them. */
void net_wait_receives(int count);

/* Waits until every send is complete and its buffer free. */
void net_wait_sends(void);

/* Tell the library that a burst of posts or sends lies between them. */
void net_start_bundle(void);
void net_end_bundle(void);

/* Posts receives that nothing will match, with tags from first_tag on. Every other
 * one accepts any source. */
enum { NET_DECOYS = 4096 };
void net_post_decoys(int source, int first_tag);
void net_cancel_decoys(void);

/* Between these, messages that total up to size bytes may arrive before their
 * receives, which must all complete. */
void net_lend_space(void *space, size_t size);
void net_reclaim_space(void);

/* Between these, the two calls below move size bytes as the given pieces of source
 * and of each receive's buffer. */
enum { NET_MAX_PIECES = 1024 };
struct net_piece {
    size_t offset, size;
};
void net_start_scatter(void *source, const struct net_piece *pieces, int count);
void net_end_scatter(void);
void net_post_scattered(void *buffer, int source, int tag);
void net_send_scattered(int target, int tag);

/* ---- One-sided access ---- */

/* Every rank calls these together. In between, peers may access base. */
void net_expose(void *base, size_t size);
void net_conceal(void);

void net_put(const void *buffer, size_t size, int target, size_t offset);
void net_get(void *buffer, size_t size, int target, size_t offset);

/* Sums of 64-bit integers, over at most net_max_atomic() bytes. */
void net_add(const void *buffer, size_t size, int target, size_t offset);
void net_fetch_add(void *before, const void *buffer, size_t size, int target, size_t offset);
size_t net_max_atomic(void);

/* Waits until the accesses to target have taken effect there and here. */
void net_flush(int target);

/* Lets this process read what peers have flushed to it. */
void net_sync(void);

#endif
