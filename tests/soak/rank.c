/* One rank of the soak: its lives, and the threads that share its NI. */
#include "soak.h"

#include <pthread.h>

static struct worker {
    pthread_t thread;
    struct initiator *initiator;
    ptl_handle_eq_t eqs[2]; /* its own, and the target's */
} workers[MOST_THREADS];

static struct member *me;
static pthread_mutex_t serving = PTHREAD_MUTEX_INITIALIZER; /* held while taking the target's events */

static void take_events(struct worker *w, ptl_time_t timeout)
{
    unsigned queues = pthread_mutex_trylock(&serving) == 0 ? 2 : 1, which;
    ptl_event_t event;
    for (int code; (code = PtlEQPoll(w->eqs, queues, timeout, &event, &which)) != PTL_EQ_EMPTY; timeout = 0) {
        OK(code);
        which ? arrived(&event) : completed(w->initiator, &event);
    }
    if (queues == 2)
        pthread_mutex_unlock(&serving);
}

static void *work(void *argument)
{
    struct worker *w = argument;
    seed_with(world->seed ^ (uint64_t)me->life << 40 ^ (uint64_t)(rank + 1) << 32 ^ (uint64_t)(w - workers) << 36);
    while (!world->over && !me->reopen) {
        take_events(w, issue(w->initiator) ? PTL_TIME_FOREVER : 1);
        if (draw(200) == 0)
            usleep((useconds_t)draw(5000)); /* the progress thread's turn */
    }
    return nullptr;
}

static ptl_handle_ni_t begin_life(void)
{
    char range[32] = "65000-65499"; /* outside the default and ephemeral ranges, so nobody else takes a freed pid */
    ptl_process_t address = me->address;
    if (me->keep_address)
        snprintf(range, sizeof range, "%u", address.phys.pid);
    setenv("PTL_PORT_RANGE", range, 1);
    ptl_handle_ni_t ni = open_ni(0, &address);
    ptl_handle_eq_t target_eq = open_target(ni);
    for (int t = 0; t < threads_of(rank); t++) {
        workers[t].initiator = open_initiator(ni, t, &workers[t].eqs[0]);
        workers[t].eqs[1] = target_eq;
    }
    for (int slot = 0; slot < WINDOW; slot++)
        me->since[slot] = 0;
    me->address = address;
    me->reopen = false;
    me->life++;
    return ni;
}

void run_rank(void)
{
    me = &world->members[rank];
    while (!world->over) {
        ptl_handle_ni_t ni = begin_life();
        for (int t = 1; t < threads_of(rank); t++)
            REQUIRE(pthread_create(&workers[t].thread, nullptr, work, &workers[t]) == 0, "cannot start a thread");
        work(&workers[0]);
        for (int t = 1; t < threads_of(rank); t++)
            pthread_join(workers[t].thread, nullptr);
        OK(PtlNIFini(ni)); /* with operations under way */
    }
}
