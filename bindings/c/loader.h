/* The front's way into the engine. */
#ifndef PTL_LOADER_H
#define PTL_LOADER_H

#include "front.h"

#pragma GCC visibility push(hidden)

/* Zero until the engine is loaded, and again in a forked child, so that no shortcut applies. */
extern struct ptl_front ptl_front;

/* The engine once this thread has been introduced to it, or NULL. It is NULL during
 * a call too, since a signal handler must not enter the runtime a second time. */
extern thread_local const struct ptl_engine *ptl_thread_engine;

/* Introduces this thread. Returns NULL if there is no engine to call. */
const struct ptl_engine *ptl_adopt_thread(void);

/* Returns the code for a call that finds no engine, and leaves the reason. */
int ptl_no_engine(void);

/* sharing.c: before loading, and before and after a thread is introduced to the engine. */
void ptl_prepare_sharing(void);
void ptl_share_front(void);
void ptl_open_front(void);

/* signals.c: before and after loading, now and then, and as a thread comes and goes. */
void ptl_save_signals(void);
void ptl_reclaim_signals(const struct ptl_engine *loaded);
void ptl_review_signals(void);
void ptl_lend_signal_stack(void);
void ptl_free_signal_stack(void);

#pragma GCC visibility pop

/* Calls one of the engine's functions that return a code. The empty asm makes the
 * compiler find the thread's variable only once. */
#define ENGINE(function, ...)                                                        \
    __extension__({                                                                  \
        const struct ptl_engine **slot_ = &ptl_thread_engine;                        \
        __asm__("" : "+r"(slot_));                                                   \
        const struct ptl_engine *engine_ = *slot_ ? *slot_ : ptl_adopt_thread();     \
        *slot_ = nullptr;                                                               \
        int code_ = engine_ ? engine_->function(__VA_ARGS__) : ptl_no_engine();      \
        *slot_ = engine_;                                                            \
        code_;                                                                       \
    })

#define ACQUIRE(word) __atomic_load_n(&(word), __ATOMIC_ACQUIRE)

#endif /* PTL_LOADER_H */
