/* What the files of the Portals backend share. */
#ifndef PERF_PORTALS_BACKEND_H
#define PERF_PORTALS_BACKEND_H

#include <portals4_ext.h>

#include "../perf.h"

/* Ends the process unless a Portals call succeeds. */
#define MUST(call)                                                                                 \
    do {                                                                                           \
        int code_ = (call);                                                                        \
        if (code_ != PTL_OK)                                                                       \
            fail_call(#call, code_);                                                               \
    } while (0)
[[noreturn]] void fail_call(const char *call, int code);

/* ---- job.c ---- */

/* The ranks of a process share its NIs, and each has portals of its own. */
enum { PORTAL_CONTROL, PORTAL_MESSAGES, PORTAL_WINDOW, PORTAL_LISTS, PORTALS_PER_RANK };

struct place {
    ptl_process_t process;
    ptl_pt_index_t portals; /* the first */
};

extern thread_local ptl_handle_ni_t matching_ni;
extern thread_local ptl_ni_limits_t limits;
extern thread_local struct place *places; /* by rank */

/* The two arguments of an operation that name one of a rank's portals. */
#define AT(rank, portal) places[rank].process, places[rank].portals + (portal)

static inline ptl_pt_index_t own_portal(ptl_pt_index_t portal)
{
    return places[net_rank].portals + portal;
}

#define ANY_PROCESS ((ptl_process_t){.phys = {PTL_NID_ANY, PTL_PID_ANY}})

/* Opens an NI at this process's address. */
ptl_handle_ni_t open_ni(unsigned matching);

/* A counter, and the value that it will reach. */
struct tally {
    ptl_handle_ct_t ct;
    ptl_size_t due;
};
struct tally open_tally(ptl_handle_ni_t ni);
void await(const struct tally *tally);

/* A descriptor over all memory, in which a buffer's offset is its address. */
ptl_handle_md_t bind_memory(ptl_handle_ni_t ni, unsigned options, ptl_handle_ct_t ct);

static inline ptl_size_t address(const void *buffer)
{
    return (uintptr_t)buffer;
}

/* ---- launch.c ---- */

/* Returns in each of count new processes, with its number. The caller stays to watch
 * them, and exits as they do. */
int launch(int count);

/* Among launched ranks, fills places with the one that each has set for itself. */
void exchange_places(void);

/* Binds to count allowed cores from the first given on, unless the ranks would have to share. */
void bind_to_cores(int first, int count);

/* ---- messages.c ---- */

/* Options of an entry that takes puts, and has events only about those. */
enum { QUIET = PTL_ME_OP_PUT | PTL_ME_EVENT_LINK_DISABLE | PTL_ME_EVENT_UNLINK_DISABLE };

void open_messages(void);

/* An entry that packs unexpected messages into space, for as long as they fit whole. */
ptl_handle_me_t append_overflow(ptl_pt_index_t portal, void *space, size_t size);

/* ---- counted.c, events.c and lists.c ---- */

extern const struct steps counted_pingpong_steps, counted_stream_steps, counted_add_steps;
extern const struct steps triggered_pingpong_steps, triggered_barrier_steps, put_events_steps;
extern const struct steps list_steps;

/* ---- window.c ---- */

/* Non-matching; open from net_expose to net_conceal. */
extern thread_local ptl_handle_ni_t window_ni;

/* net_expose, but arrivals counts the puts that land. */
void expose_counted(void *base, size_t size, struct tally *arrivals);

#endif
