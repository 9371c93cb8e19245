/* A remote counter. Three ranks draw tickets from an integer in rank 0's memory, while
 * rank 0 makes no Portals call. */
#include <inttypes.h>
#include <stdio.h>

#include "job.h"

enum { PORTAL = 0, RANKS = 4, DRAWS = 1000 };

static struct {
    uint64_t next_ticket, sum_of_tickets;
} board;

static void expose_board(ptl_handle_ni_t ni)
{
    ptl_le_t le = {&board, sizeof board, PTL_CT_NONE, PTL_UID_ANY, PTL_LE_OP_PUT | PTL_LE_OP_GET};
    ptl_pt_index_t portal;
    ptl_handle_le_t entry;
    MUST(PtlPTAlloc(ni, 0, PTL_EQ_NONE, PORTAL, &portal));
    MUST(PtlLEAppend(ni, portal, &le, PTL_PRIORITY_LIST, nullptr, &entry));
}

static void draw_tickets(ptl_handle_ni_t ni)
{
    enum { ONE, TICKET, SUM, WORD = sizeof(uint64_t) };
    static uint64_t words[] = {[ONE] = 1, [TICKET] = 0, [SUM] = 0};
    ptl_md_t md = {words, sizeof words, PTL_MD_EVENT_CT_REPLY | PTL_MD_EVENT_CT_ACK, PTL_EQ_NONE,
                   PTL_CT_NONE};
    ptl_handle_md_t local;
    ptl_process_t owner = {.rank = 0};
    MUST(PtlCTAlloc(ni, &md.ct_handle));
    MUST(PtlMDBind(ni, &md, &local));
    for (ptl_size_t draw = 1; draw <= DRAWS; draw++) {
        MUST(PtlFetchAtomic(local, TICKET * WORD, local, ONE * WORD, WORD, owner, PORTAL, 0, 0, nullptr,
                            0, PTL_SUM, PTL_UINT64_T));
        job_await(md.ct_handle, draw);
        words[SUM] += words[TICKET];
    }
    MUST(PtlAtomic(local, SUM * WORD, WORD, PTL_CT_ACK_REQ, owner, PORTAL, 0, WORD, nullptr, 0, PTL_SUM,
                   PTL_UINT64_T));
    job_await(md.ct_handle, DRAWS + 1);
}

int main(void)
{
    ptl_handle_ni_t ni;
    ptl_rank_t rank = job_start(RANKS, PTL_NI_NO_MATCHING, &ni);
    if (rank == 0)
        expose_board(ni);
    job_barrier();
    if (rank != 0)
        draw_tickets(ni);
    job_barrier();
    if (rank == 0) {
        MUST(PtlAtomicSync());
        printf("%" PRIu64 " tickets were drawn, and their numbers add up to %" PRIu64 "\n",
               board.next_ticket, board.sum_of_tickets);
    }
    job_end();
    return 0;
}
