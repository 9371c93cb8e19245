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
_Noreturn void fail_call(const char *call, int code);

/* ---- job.c ---- */

enum { PORTAL_CONTROL, PORTAL_MESSAGES, PORTAL_WINDOW };

extern ptl_handle_ni_t matching_ni;
extern ptl_ni_limits_t limits;
extern ptl_process_t *processes; /* by rank */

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

/* Returns in each of ranks new processes, with its rank. The caller stays to watch
 * them, and exits as they do. */
int launch(int ranks);

/* Among launched processes, fills processes with the id that each gives. */
void exchange_ids(ptl_process_t own);

/* Binds to the nth allowed core, unless the ranks would have to share. */
void bind_to_core(int n, int ranks);

/* ---- messages.c ---- */

void open_messages(void);

/* ---- window.c ---- */

extern ptl_handle_ni_t window_ni; /* non-matching; open from net_expose to net_conceal */

/* net_expose, but arrivals counts the puts that land. */
void expose_counted(void *base, size_t size, struct tally *arrivals);

#endif
