/* Threads for the cases that need them. */
#ifndef SPAWN_H
#define SPAWN_H

#include "fixture.h"

#include <poll.h>
#include <pthread.h>

/* Long enough, as a rule, for a new thread to fall asleep in the library. A case
 * must also pass if it has not. */
#define DOZE_US 20000

static inline pthread_t spawn(void *(*function)(void *), uintptr_t argument)
{
    pthread_t thread;
    EQUAL(pthread_create(&thread, nullptr, function, TAG(argument)), 0);
    return thread;
}

static inline uintptr_t join(pthread_t thread)
{
    void *result;
    EQUAL(pthread_join(thread, &result), 0);
    return (uintptr_t)result;
}

static inline void run_threads(void *(*function)(void *), size_t count)
{
    pthread_t threads[count];
    for (size_t i = 0; i < count; i++)
        threads[i] = spawn(function, i);
    for (size_t i = 0; i < count; i++)
        join(threads[i]);
}

static inline bool readable(int fd, int timeout_ms)
{
    int ready;
    while ((ready = poll(&(struct pollfd){fd, POLLIN, 0}, 1, timeout_ms)) < 0)
        ;
    return ready == 1;
}

#endif
