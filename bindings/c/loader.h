/* The front's way into the engine. */
#ifndef PTL_LOADER_H
#define PTL_LOADER_H

#include "front.h"

#pragma GCC visibility push(hidden)

/* Zero until the engine is loaded, and again in a forked child, so that no shortcut applies. */
extern struct ptl_front ptl_front;

/* The engine once this thread has been introduced to it, or NULL. */
extern __thread const struct ptl_engine *ptl_thread_engine;

/* Introduces this thread. Returns NULL if there is no engine to call. */
const struct ptl_engine *ptl_adopt_thread(void);

/* Returns the code for a call that finds no engine, and leaves the reason. */
int ptl_no_engine(void);

#pragma GCC visibility pop

static inline const struct ptl_engine *ptl_engine(void)
{
    const struct ptl_engine *engine = ptl_thread_engine;
    return engine ? engine : ptl_adopt_thread();
}

/* Calls one of the engine's functions that return a code. */
#define ENGINE(function, ...)                                                                      \
    __extension__({                                                                                \
        const struct ptl_engine *engine_ = ptl_engine();                                           \
        engine_ ? engine_->function(__VA_ARGS__) : ptl_no_engine();                                \
    })

#define ACQUIRE(word) __atomic_load_n(&(word), __ATOMIC_ACQUIRE)

#endif /* PTL_LOADER_H */
