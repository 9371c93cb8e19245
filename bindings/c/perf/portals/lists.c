/* Matching in long lists. A leading rank sends empty puts to itself, so that no other
 * core adds to the time. Each step takes one item at random, and puts it back at
 * the end.
 *
 * An item's number is in the high half of the match bits. The low half of a message
 * is all ones, and that of an entry is ones except where its mask ignores it. */
#include <inttypes.h>

#include "backend.h"

enum { MASKED_ITEMS = 10000, BURST = 64 };

#define LOW_HALF ((ptl_match_bits_t)UINT32_MAX)

struct list {
    bool posted; /* it holds entries, not unexpected headers */
    uint32_t items, masks;
    uint32_t idle; /* the oldest items, which no step takes */
    uint64_t random;
    ptl_handle_eq_t queue;
    ptl_handle_md_t md;
    ptl_handle_me_t overflow;
};

static void send_item(const struct list *l, uint32_t item)
{
    MUST(PtlPut(l->md, 0, 0, PTL_NO_ACK_REQ, AT(net_rank, PORTAL_LISTS),
                (ptl_match_bits_t)item << 32 | LOW_HALF, 0, nullptr, item));
}

static void post_item(const struct list *l, uint32_t item)
{
    /* Multiplying by an odd number keeps the masks distinct, and few of them nest. */
    ptl_match_bits_t ignore = (uint32_t)(item % l->masks * 0x9e3779b1u);
    ptl_me_t me = {
        .ct_handle = PTL_CT_NONE,
        .uid = PTL_UID_ANY,
        .options = QUIET | PTL_ME_USE_ONCE,
        .match_id = places[net_rank].process,
        .match_bits = (ptl_match_bits_t)item << 32 | (LOW_HALF & ~ignore),
        .ignore_bits = ignore,
    };
    ptl_handle_me_t handle;
    MUST(PtlMEAppend(matching_ni, own_portal(PORTAL_LISTS), &me, PTL_PRIORITY_LIST,
                     (void *)(uintptr_t)item, &handle));
}

/* Takes the event of a match, in which the entry and the message must be of one item. */
static void check_match(const struct list *l)
{
    ptl_event_t event;
    MUST(PtlEQWait(l->queue, &event));
    if (event.ni_fail_type != PTL_NI_OK || (uintptr_t)event.user_ptr != event.hdr_data)
        fail("message %" PRIu64 " met entry %" PRIuPTR ", with %s", (uint64_t)event.hdr_data,
             (uintptr_t)event.user_ptr, PtlXFailName(event.ni_fail_type));
}

static void add_item(const struct list *l, uint32_t item)
{
    if (l->posted)
        post_item(l, item);
    else
        send_item(l, item);
}

static void take_item(const struct list *l, uint32_t item)
{
    if (l->posted)
        send_item(l, item);
    else
        post_item(l, item);
    check_match(l);
}

static void prepare(struct bench *b)
{
    uint32_t masks = b->traits & MASKED ? (uint32_t)b->size : 1;
    uint32_t items = b->traits & MASKED && masks < MASKED_ITEMS ? MASKED_ITEMS : (uint32_t)b->size;
    uint32_t idle = b->traits & DECOYS && items > BURST ? items - BURST : 0;
    b->peer = net_rank;
    b->lap = (long)items / BURST + 1; /* so that the warm-up builds any index */
    if (!b->leads)
        return;
    struct list *l = b->extra = reallocate(nullptr, sizeof *l);
    *l = (struct list){.posted = !(b->traits & HEADERS), .items = items, .idle = idle, .masks = masks};
    ptl_pt_index_t index;
    MUST(PtlEQAlloc(matching_ni, BURST, &l->queue));
    MUST(PtlPTAlloc(matching_ni, 0, l->queue, own_portal(PORTAL_LISTS), &index));
    l->md = bind_memory(matching_ni, 0, PTL_CT_NONE);
    l->overflow = append_overflow(PORTAL_LISTS, nullptr, 0);
    for (uint32_t item = 0; item < items; item++)
        add_item(l, item);
}

static double run(struct bench *b, long iterations)
{
    struct list *l = b->extra;
    double start = start_together();
    for (long i = 0; b->leads && i < iterations * BURST; i++) {
        l->random = l->random * 6364136223846793005u + 1442695040888963407u;
        uint32_t item = l->idle + (uint32_t)((l->random >> 32) * (l->items - l->idle) >> 32);
        take_item(l, item);
        add_item(l, item);
    }
    return (now() - start) / ((double)iterations * BURST);
}

/* Every item must still be there. */
static void empty(struct bench *b)
{
    struct list *l = b->extra;
    for (uint32_t item = 0; b->leads && item < l->items; item++)
        take_item(l, item);
}

static void finish(struct bench *b)
{
    const struct list *l = b->extra;
    if (!b->leads)
        return;
    MUST(PtlMEUnlink(l->overflow)); /* it would be in use, if a header were left */
    MUST(PtlPTFree(matching_ni, own_portal(PORTAL_LISTS)));
    MUST(PtlMDRelease(l->md));
    MUST(PtlEQFree(l->queue));
}

const struct steps list_steps = {prepare, run, empty, .finish = finish};
