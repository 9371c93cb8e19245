/* One-sided puts whose initiator takes full events, where the other workloads count. */
#include "backend.h"

enum { WINDOW = 64, EVENTS_PER_PUT = 2 };

static thread_local ptl_handle_eq_t queue;
static thread_local ptl_handle_md_t md;

static void prepare(struct bench *b)
{
    int window = affordable(b, WINDOW);
    make_buffers(b, window, b->leads ? window : 0, b->leads ? 0 : window);
    net_expose(b->sinks, b->stride * (size_t)b->sink_count);
    MUST(PtlEQAlloc(window_ni, EVENTS_PER_PUT * WINDOW, &queue));
    MUST(PtlMDBind(window_ni, &(ptl_md_t){nullptr, PTL_SIZE_MAX, 0, queue, PTL_CT_NONE}, &md));
}

static void put_window(struct bench *b)
{
    for (int n = 0; n < b->window; n++) {
        stamp_source(b, n, b->round);
        MUST(PtlPut(md, address(source(b, n)), b->size, PTL_ACK_REQ, AT(b->peer, PORTAL_WINDOW), 0,
                    b->row.offset + (size_t)n * b->stride, nullptr, 0));
    }
    for (int n = 0; n < EVENTS_PER_PUT * b->window; n++) {
        ptl_event_t event;
        MUST(PtlEQWait(queue, &event));
        if (event.ni_fail_type != PTL_NI_OK)
            fail("a put failed with %s", PtlXFailName(event.ni_fail_type));
    }
}

static double run(struct bench *b, long iterations)
{
    return run_puts(b, iterations, put_window);
}

const struct steps put_events_steps = {.prepare = prepare, .run = run, .finish = conceal};
