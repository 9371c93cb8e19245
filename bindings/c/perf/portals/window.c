/* One-sided access over Portals: a persistent list entry on a non-matching NI, and a
 * counter of acks and replies. */
#include "backend.h"

thread_local ptl_handle_ni_t window_ni;

static thread_local ptl_handle_md_t md;
static thread_local struct tally completions;

void expose_counted(void *base, size_t size, struct tally *arrivals)
{
    window_ni = open_ni(PTL_NI_NO_MATCHING);
    completions = open_tally(window_ni);
    md = bind_memory(window_ni, PTL_MD_EVENT_CT_ACK | PTL_MD_EVENT_CT_REPLY, completions.ct);

    ptl_le_t le = {base, size, PTL_CT_NONE, PTL_UID_ANY, PTL_LE_OP_PUT | PTL_LE_OP_GET};
    if (arrivals) {
        *arrivals = open_tally(window_ni);
        le.ct_handle = arrivals->ct;
        le.options |= PTL_LE_EVENT_CT_COMM;
    }
    ptl_pt_index_t index;
    ptl_handle_le_t handle;
    MUST(PtlPTAlloc(window_ni, 0, PTL_EQ_NONE, own_portal(PORTAL_WINDOW), &index));
    MUST(PtlLEAppend(window_ni, index, &le, PTL_PRIORITY_LIST, nullptr, &handle));
    net_barrier();
}

void net_expose(void *base, size_t size)
{
    expose_counted(base, size, nullptr);
}

void net_conceal(void)
{
    net_barrier();
    MUST(PtlNIFini(window_ni));
}

void net_put(const void *buffer, size_t size, int target, size_t offset)
{
    MUST(PtlPut(md, address(buffer), size, PTL_CT_ACK_REQ, AT(target, PORTAL_WINDOW), 0,
                offset, nullptr, 0));
    completions.due++;
}

void net_get(void *buffer, size_t size, int target, size_t offset)
{
    MUST(PtlGet(md, address(buffer), size, AT(target, PORTAL_WINDOW), 0, offset, nullptr));
    completions.due++;
}

void net_add(const void *buffer, size_t size, int target, size_t offset)
{
    MUST(PtlAtomic(md, address(buffer), size, PTL_CT_ACK_REQ, AT(target, PORTAL_WINDOW), 0,
                   offset, nullptr, 0, PTL_SUM, PTL_UINT64_T));
    completions.due++;
}

void net_fetch_add(void *before, const void *buffer, size_t size, int target, size_t offset)
{
    MUST(PtlFetchAtomic(md, address(before), md, address(buffer), size, AT(target, PORTAL_WINDOW),
                        0, offset, nullptr, 0, PTL_SUM, PTL_UINT64_T));
    completions.due++;
}

size_t net_max_atomic(void)
{
    return limits.max_atomic_size < limits.max_fetch_atomic_size ? limits.max_atomic_size
                                                                 : limits.max_fetch_atomic_size;
}

void net_flush(int target)
{
    (void)target;
    await(&completions);
}

void net_sync(void)
{
    MUST(PtlAtomicSync());
}
