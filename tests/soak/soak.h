/* What the soak's supervisor and its ranks share. */
#ifndef SOAK_H
#define SOAK_H

#include "job.h"

enum {
    RANKS = 8,
    SURVIVORS = 2,    /* rank 0 is never killed or closed, and rank 1 is never killed */
    MOST_THREADS = 3, /* of a rank */
    WINDOW = 24,      /* operations that a rank has under way, each in a slot */
    LONG_SLOTS = MOST_THREADS,
    LONGEST_SHORT = 33 * KIB,
    LONGEST = 640 * KIB,
    PATTERN = LONGEST + 64 * KIB,
    ERAS = 64,       /* that have counts of their own */
    SCRIBBLE = 0xee, /* fills the buffers that are not in use */
};

enum { SHORT, LONG, READABLE, COUNTS }; /* match bits */

enum { SUCCEEDED, FAILED, UNEXPECTED, TRIGGERED, BUNDLED, TALLIES };

struct member {
    atomic_uint life;    /* odd while it can be sent to; the supervisor makes it even before it ends that life */
    atomic_uint outages; /* odd while it is silent for so long that its peers may give up */
    _Atomic ptl_process_t address;
    atomic_bool reopen, keep_address;
    atomic_uint settled[MOST_THREADS]; /* the last roll call that each thread has finished */
    atomic_uint since[WINDOW];         /* the tick at which an unfinished operation began, or zero */
    atomic_ullong ticket[WINDOW];      /* of the put that has yet to land, or zero */
    atomic_ulong tallies[TALLIES];
};

extern struct world {
    uint64_t seed;
    bool routed;
    atomic_uint tick; /* the supervisor's clock, which stands still if the whole job does */
    /* While this is not zero, ranks send only what it takes to have an answer from every peer. */
    atomic_uint roll_call;
    atomic_bool over;
    struct member members[RANKS];
    unsigned char pattern[PATTERN];
} *world;

static inline int threads_of(int r) { return r % 3 == 1 ? MOST_THREADS : 1; }

/* An era is a time in which nothing may make two ranks lose each other, once one has answered. */
static inline unsigned era_with(int r)
{
    struct member *a = &world->members[rank], *b = &world->members[r];
    return a->life + a->outages + b->life + b->outages;
}

/* A ticket names a put, and says where in the pattern its payload starts. */
union ticket {
    struct {
        uint64_t rank : 3, slot : 5, target : 3, era : 20;
        uint64_t sure : 1; /* the target had answered in that era before it began */
        uint64_t serial : 32;
    };
    uint64_t word;
};

static inline size_t payload_offset(union ticket t) { return (size_t)t.serial * 61 % (PATTERN - LONGEST); }

/* What fetch-adds count in: by initiator, intended target, thread and era. */
typedef uint64_t counts_t[RANKS][RANKS][MOST_THREADS][ERAS];

/* rank.c */
void run_rank(void);

/* initiator.c. Each thread has an initiator, which is made anew in each life. */
struct initiator;
struct initiator *open_initiator(ptl_handle_ni_t ni, int thread, ptl_handle_eq_t *eq);
bool issue(struct initiator *); /* reports whether an event is sure to come */
void completed(struct initiator *, const ptl_event_t *);

/* target.c. One thread at a time takes its events. */
ptl_handle_eq_t open_target(ptl_handle_ni_t ni);
void arrived(const ptl_event_t *);

/* hosts.c. A host is a network namespace, and rank r lives on number r % HOSTS. */
enum { HOSTS = 4 };
void make_hosts(void);
pid_t start_on_host(int r, void (*body)(void));
void restart_gateway(void); /* from its first call on, all traffic goes through one */
void stop_gateway(void);
void plug(int host, bool in);
void reset_connections(int host);

/* growth.c */
void check_growth(int r, pid_t pid, bool warm);

#endif
