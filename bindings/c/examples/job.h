/* What a launcher such as mpiexec would do for the examples: start the processes, and
 * tell each where the others are. */
#ifndef JOB_H
#define JOB_H

#include <portals4_ext.h>

/* Ends the job unless a Portals call succeeds. */
#define MUST(call) job_check((call), #call)
void job_check(int code, const char *call);

/* Forks, and returns in each of ranks processes with its rank and a logical NI.
 * matching is PTL_NI_MATCHING or PTL_NI_NO_MATCHING. */
ptl_rank_t job_start(unsigned ranks, unsigned matching, ptl_handle_ni_t *ni);

/* Waits for every rank, without using Portals. */
void job_barrier(void);

/* Waits for every rank, and closes the library. */
void job_end(void);

/* Waits for a counter to reach test, and ends the job if it counts a failure. */
void job_await(ptl_handle_ct_t ct, ptl_size_t test);

#endif
