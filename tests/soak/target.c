/* A rank as a target. Every put must bring the right bytes, and land exactly once. There are
 * few inboxes, so many puts are unexpected, and wait in a slab until the next is posted. */
#include "soak.h"

enum {
    SHORT_INBOXES = 24,
    LONG_INBOXES = 3,
    SLABS = 24, /* room for twice what all ranks can have under way */
    SLAB = 2048 * KIB,
};

/* An inbox ends with a byte that nothing may write. */
static unsigned char short_inboxes[SHORT_INBOXES][LONGEST_SHORT + 1], long_inboxes[LONG_INBOXES][LONGEST + 1];
static unsigned char slabs[SLABS][SLAB];
static counts_t counts;
static ptl_handle_ni_t ni;

static void post_inbox(void *inbox, ptl_match_bits_t bits)
{
    expose(ni, 0, inbox, bits == LONG ? LONGEST : LONGEST_SHORT, bits, PTL_ME_USE_ONCE);
}

static void post_slab(void *slab)
{
    ptl_me_t me = {.start = slab, .length = SLAB, .ct_handle = PTL_CT_NONE, .uid = PTL_UID_ANY, .min_free = LONGEST,
                   .match_id.phys = {PTL_NID_ANY, PTL_PID_ANY}, .ignore_bits = SHORT ^ LONG,
                   .options = PTL_ME_OP_PUT | PTL_ME_MANAGE_LOCAL | PTL_ME_EVENT_LINK_DISABLE | PTL_ME_EVENT_COMM_DISABLE};
    OK(PtlMEAppend(ni, 0, &me, PTL_OVERFLOW_LIST, slab, &(ptl_handle_me_t){0}));
}

ptl_handle_eq_t open_target(ptl_handle_ni_t opened)
{
    ptl_handle_eq_t eq;
    if (!ni && rank < SURVIVORS) /* so that using them later is not taken for growth */
        memset(slabs, SCRIBBLE, sizeof slabs);
    memset(short_inboxes, SCRIBBLE, sizeof short_inboxes);
    memset(long_inboxes, SCRIBBLE, sizeof long_inboxes);
    memset(counts, 0, sizeof counts);
    ni = opened;
    OK(PtlEQAlloc(ni, 1024, &eq));
    OK(PtlPTAlloc(ni, 0, eq, 0, &(ptl_pt_index_t){0}));
    expose(ni, 0, world->pattern, PATTERN, READABLE, PTL_ME_EVENT_COMM_DISABLE);
    expose(ni, 0, counts, sizeof counts, COUNTS, PTL_ME_EVENT_COMM_DISABLE);
    for (int i = 0; i < SLABS; i++)
        post_slab(slabs[i]);
    for (int i = 0; i < SHORT_INBOXES; i++)
        post_inbox(short_inboxes[i], SHORT);
    for (int i = 0; i < LONG_INBOXES; i++)
        post_inbox(long_inboxes[i], LONG);
    return eq;
}

static void landed(const ptl_event_t *event)
{
    union ticket ticket = {.word = event->hdr_data};
    REQUIRE(ticket.slot < WINDOW, "a put has ticket %#lx", ticket.word);
    unsigned char *inbox = event->user_ptr;
    bool whole = event->ni_fail_type == PTL_NI_OK;
    REQUIRE(!whole || (event->mlength == event->rlength && inbox[event->mlength] == SCRIBBLE &&
                       !memcmp(event->start, world->pattern + payload_offset(ticket), event->mlength)),
            "a put of %lu bytes from rank %d is wrong", event->rlength, ticket.rank);
    memset(inbox, SCRIBBLE, event->rlength);
    post_inbox(inbox, event->match_bits);
    world->members[rank].tallies[UNEXPECTED] += event->type == PTL_EVENT_PUT_OVERFLOW;

    /* Its sender may have given up on a put that was not sure of its era. */
    atomic_ullong *awaited = &world->members[ticket.rank].ticket[ticket.slot];
    bool first = atomic_compare_exchange_strong(awaited, &(unsigned long long){ticket.word}, 0);
    if (ticket.sure && ticket.target == rank && ticket.era == era_with(ticket.rank))
        REQUIRE(whole && first, "a put from rank %d %s", ticket.rank, whole ? "landed twice" : "failed");
}

void arrived(const ptl_event_t *event)
{
    switch (event->type) {
    case PTL_EVENT_PUT:
    case PTL_EVENT_PUT_OVERFLOW:
        landed(event);
        break;
    case PTL_EVENT_AUTO_FREE:
        memset(event->user_ptr, SCRIBBLE, SLAB);
        post_slab(event->user_ptr);
        break;
    default:
        REQUIRE(event->type == PTL_EVENT_AUTO_UNLINK, "%s was not due", PtlXEventName(event->type));
    }
}
