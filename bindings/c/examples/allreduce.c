/* An offloaded allreduce. Each rank posts its part of a binary tree as triggered
 * operations. Sums then flow up and the total flows down with no further calls. */
#include <stdio.h>

#include "job.h"

enum { PORTAL = 0, RANKS = 5 };

int main(void)
{
    ptl_handle_ni_t ni;
    ptl_rank_t rank = job_start(RANKS, PTL_NI_NO_MATCHING, &ni);
    ptl_rank_t first_child = 2 * rank + 1, children = 0;
    while (children < 2 && first_child + children < RANKS)
        children++;

    /* Children add to the vector, then the parent overwrites it. Each of them counts. */
    double vector[] = {1, rank, rank * rank};
    ptl_handle_ct_t arrivals, acks;
    MUST(PtlCTAlloc(ni, &arrivals));
    MUST(PtlCTAlloc(ni, &acks));
    ptl_le_t le = {vector, sizeof vector, arrivals, PTL_UID_ANY, PTL_LE_OP_PUT | PTL_LE_EVENT_CT_COMM};
    ptl_md_t md = {vector, sizeof vector, PTL_MD_EVENT_CT_ACK, PTL_EQ_NONE, acks};
    ptl_pt_index_t portal;
    ptl_handle_le_t entry;
    ptl_handle_md_t source;
    MUST(PtlPTAlloc(ni, 0, PTL_EQ_NONE, PORTAL, &portal));
    MUST(PtlLEAppend(ni, portal, &le, PTL_PRIORITY_LIST, nullptr, &entry));
    MUST(PtlMDBind(ni, &md, &source));
    job_barrier();

    /* A triggered operation reads its source when it fires, not when it is posted. */
    ptl_size_t has_total = children + (rank != 0);
    if (rank != 0)
        MUST(PtlTriggeredAtomic(source, 0, sizeof vector, PTL_CT_ACK_REQ,
                                (ptl_process_t){.rank = (rank - 1) / 2}, PORTAL, 0, 0, nullptr, 0,
                                PTL_SUM, PTL_DOUBLE, arrivals, children));
    for (ptl_rank_t child = first_child; child < first_child + children; child++)
        MUST(PtlTriggeredPut(source, 0, sizeof vector, PTL_CT_ACK_REQ, (ptl_process_t){.rank = child},
                             PORTAL, 0, 0, nullptr, 0, arrivals, has_total));

    /* The program is free to compute here. */

    job_await(arrivals, has_total);
    job_await(acks, has_total); /* a rank sends as many messages as it receives */
    MUST(PtlAtomicSync());
    printf("rank %u has %g %g %g\n", rank, vector[0], vector[1], vector[2]);
    job_end();
    return 0;
}
