/* How the host's threads share the front. A locked instruction costs as much as the
 * rest of a shortcut, so the first thread does without them until a second one calls. */
#ifndef PTL_SHARING_H
#define PTL_SHARING_H

#include "loader.h"

#define INLINE static inline __attribute__((always_inline))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define RELEASE(word, value) __atomic_store_n(&(word), value, __ATOMIC_RELEASE)

extern __attribute__((visibility("hidden"))) struct ptl_sharing {
    uintptr_t first;
    int first_producing, first_taking; /* written only by the first thread */
    int open;                          /* every thread may take shortcuts, with locked instructions */
    int producing;                     /* the lock for that */
} ptl_sharing;

INLINE uintptr_t this_thread(void) { return (uintptr_t)__builtin_thread_pointer(); }

/* Raises flag if this thread has the front to itself, and reports whether it has. */
INLINE int begin_alone(int *flag)
{
    if (!LIKELY(this_thread() == ACQUIRE(ptl_sharing.first) && !*flag))
        return 0;
    RELEASE(*flag, 1);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    if (LIKELY(!ACQUIRE(ptl_front.shared)))
        return 1;
    RELEASE(*flag, 0);
    return 0;
}

/* One thread at a time queues commands and is given permits. */
enum role { NO_ROLE, ALONE, LOCKED };

INLINE enum role begin_producing(void)
{
    if (LIKELY(!ACQUIRE(ptl_sharing.open)))
        return begin_alone(&ptl_sharing.first_producing) ? ALONE : NO_ROLE;
    return ACQUIRE(ptl_sharing.first_producing) || __atomic_exchange_n(&ptl_sharing.producing, 1, __ATOMIC_ACQUIRE)
               ? NO_ROLE
               : LOCKED;
}

/* Keeps a producer's earlier stores ahead of its later loads, as other threads see them. */
INLINE void fence_if_shared(void)
{
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    if (!LIKELY(!ACQUIRE(ptl_front.shared)))
        __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

INLINE int end_producing(enum role role, int code)
{
    if (role)
        RELEASE(*(role == ALONE ? &ptl_sharing.first_producing : &ptl_sharing.producing), 0);
    return code;
}

/* Adds one to a queue's head if that is still at expected, and reports whether it did. */
INLINE int advance(uint64_t *head, uint64_t expected)
{
    if (ACQUIRE(ptl_sharing.open))
        return __atomic_compare_exchange_n(head, &expected, expected + 1, 0, __ATOMIC_ACQ_REL, __ATOMIC_RELAXED);
    if (!begin_alone(&ptl_sharing.first_taking))
        return 0;
    RELEASE(*head, expected + 1);
    RELEASE(ptl_sharing.first_taking, 0);
    return 1;
}

#endif /* PTL_SHARING_H */
