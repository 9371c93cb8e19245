/* What the soak's supervisor (soak.c) and its ranks (traffic.c) share. */
#ifndef SOAK_H
#define SOAK_H

#include "job.h"

enum {
    RANKS = 8,
    WINDOW = 24, /* operations that a rank has under way */
    LONGEST = 640 * KIB,
    PATTERN = LONGEST + 64 * KIB,
};

/* A rank's life is odd while it can be sent to. The supervisor makes it even before it ends that life. */
struct member {
    atomic_uint life;
    _Atomic ptl_process_t address;
    atomic_bool reopen, keep_address;
    atomic_ulong succeeded, failed;
    atomic_uint since[WINDOW];    /* the tick at which an unfinished operation began, or zero */
    atomic_ullong ticket[WINDOW]; /* of the put that has yet to land, or zero */
};

extern struct world {
    uint64_t seed;
    atomic_uint tick; /* the supervisor's clock, which stands still if the whole job does */
    atomic_bool draining, over;
    struct member members[RANKS];
    unsigned char pattern[PATTERN];
} *world;

void run_traffic(void);

#endif
