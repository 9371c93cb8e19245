/* Tagged messages over Portals. A receive is a use-once match entry that ends in a
 * full event, and a counter says when sends are complete. */
#include <string.h>

#include "backend.h"

const unsigned net_idioms = 0;

static thread_local ptl_handle_eq_t arrivals;
static thread_local ptl_handle_md_t plain_md, acked_md, scattered_md;
static thread_local struct tally sends;
static thread_local ptl_handle_me_t lent_overflow, decoys[NET_DECOYS];

static ptl_handle_me_t append(void *start, size_t length, unsigned options, ptl_process_t source,
                              int tag, void *buffer)
{
    ptl_me_t me = {
        .start = start,
        .length = length,
        .ct_handle = PTL_CT_NONE,
        .uid = PTL_UID_ANY,
        .options = QUIET | PTL_ME_USE_ONCE | options,
        .match_id = source,
        .match_bits = (ptl_match_bits_t)tag,
    };
    ptl_handle_me_t handle;
    MUST(PtlMEAppend(matching_ni, own_portal(PORTAL_MESSAGES), &me, PTL_PRIORITY_LIST, buffer,
                     &handle));
    return handle;
}

ptl_handle_me_t append_overflow(ptl_pt_index_t portal, void *space, size_t size)
{
    ptl_me_t me = {
        .start = space,
        .length = size,
        .ct_handle = PTL_CT_NONE,
        .uid = PTL_UID_ANY,
        .options = QUIET | PTL_ME_EVENT_COMM_DISABLE | PTL_ME_MANAGE_LOCAL | PTL_ME_NO_TRUNCATE,
        .match_id = ANY_PROCESS,
        .ignore_bits = ~(ptl_match_bits_t)0,
    };
    ptl_handle_me_t handle;
    MUST(PtlMEAppend(matching_ni, own_portal(portal), &me, PTL_OVERFLOW_LIST, nullptr, &handle));
    return handle;
}

void open_messages(void)
{
    ptl_pt_index_t index;
    MUST(PtlEQAlloc(matching_ni, 2 * NET_MAX_RECEIVES, &arrivals));
    MUST(PtlPTAlloc(matching_ni, 0, arrivals, own_portal(PORTAL_MESSAGES), &index));
    sends = open_tally(matching_ni);
    plain_md = bind_memory(matching_ni, PTL_MD_EVENT_CT_SEND, sends.ct);
    acked_md = bind_memory(matching_ni, PTL_MD_EVENT_CT_ACK, sends.ct);
}

void net_use_idioms(unsigned idioms)
{
    (void)idioms;
}

void net_post(void *buffer, size_t size, int source, int tag)
{
    append(buffer, size, 0, places[source].process, tag, buffer);
}

static void put(ptl_handle_md_t md, ptl_size_t offset, size_t size, ptl_ack_req_t ack, int target,
                int tag)
{
    MUST(PtlPut(md, offset, size, ack, AT(target, PORTAL_MESSAGES), (ptl_match_bits_t)tag, 0, nullptr, 0));
    sends.due++;
}

void net_send(const void *buffer, size_t size, int target, int tag)
{
    put(plain_md, address(buffer), size, PTL_NO_ACK_REQ, target, tag);
}

void net_send_acked(const void *buffer, size_t size, int target, int tag)
{
    put(acked_md, address(buffer), size, PTL_CT_ACK_REQ, target, tag);
}

void net_wait_receives(int count)
{
    while (count-- > 0) {
        ptl_event_t event;
        MUST(PtlEQWait(arrivals, &event));
        if (event.ni_fail_type != PTL_NI_OK)
            fail("a receive failed with %s", PtlXFailName(event.ni_fail_type));
        if (event.type == PTL_EVENT_PUT)
            continue;
        if (event.type != PTL_EVENT_PUT_OVERFLOW)
            fail("a receive ended in %s", PtlXEventName(event.type));
        if (event.mlength)
            memcpy(event.user_ptr, event.start, event.mlength);
    }
}

void net_wait_sends(void)
{
    await(&sends);
}

void net_start_bundle(void)
{
    MUST(PtlStartBundle(matching_ni));
}

void net_end_bundle(void)
{
    MUST(PtlEndBundle(matching_ni));
}

void net_post_decoys(int source, int first_tag)
{
    for (int i = 0; i < NET_DECOYS; i++)
        decoys[i] =
            append(nullptr, 0, 0, i % 2 ? ANY_PROCESS : places[source].process, first_tag + i, nullptr);
}

void net_cancel_decoys(void)
{
    for (int i = 0; i < NET_DECOYS; i++)
        MUST(PtlMEUnlink(decoys[i]));
}

void net_lend_space(void *space, size_t size)
{
    lent_overflow = append_overflow(PORTAL_MESSAGES, space, size);
}

void net_reclaim_space(void)
{
    MUST(PtlMEUnlink(lent_overflow));
}

static thread_local struct net_piece scatter[NET_MAX_PIECES];
static thread_local size_t scattered_size, scattered_count;

static void describe(char *buffer, ptl_iovec_t *iovecs)
{
    for (size_t i = 0; i < scattered_count; i++)
        iovecs[i] = (ptl_iovec_t){buffer + scatter[i].offset, scatter[i].size};
}

void net_start_scatter(void *source, const struct net_piece *pieces, int count)
{
    ptl_iovec_t iovecs[NET_MAX_PIECES];
    scattered_count = (size_t)count;
    memcpy(scatter, pieces, scattered_count * sizeof *pieces);
    scattered_size = 0;
    for (int i = 0; i < count; i++)
        scattered_size += pieces[i].size;
    describe(source, iovecs);
    ptl_md_t md = {iovecs, scattered_count, PTL_IOVEC | PTL_MD_EVENT_CT_SEND, PTL_EQ_NONE, sends.ct};
    MUST(PtlMDBind(matching_ni, &md, &scattered_md));
}

void net_end_scatter(void)
{
    MUST(PtlMDRelease(scattered_md));
}

void net_post_scattered(void *buffer, int source, int tag)
{
    ptl_iovec_t iovecs[NET_MAX_PIECES];
    describe(buffer, iovecs);
    append(iovecs, scattered_count, PTL_IOVEC, places[source].process, tag, nullptr);
}

void net_send_scattered(int target, int tag)
{
    put(scattered_md, 0, scattered_size, PTL_NO_ACK_REQ, target, tag);
}
