/* What the C front (libportals.so) and the engine (libportals-engine.so) share.
 * They are built and installed together; this is not a public interface. */
#ifndef PTL_FRONT_H
#define PTL_FRONT_H

#include <portals4_ext.h>
#include <stddef.h>

/* ---- Memory that both read: see core.Front, whose layout this mirrors. ---- */

#define PTL_FRONT_VIEWS 1024
#define PTL_FRONT_COMMANDS 128
#define PTL_APPEND_MARK 0xff

struct ptl_queue_view {
    uint64_t head, tail;
    const ptl_event_t *events;
    uint32_t mask, limit;
    ptl_handle_eq_t handle;
    ptl_handle_ni_t ni;
    char padding[24];
};

struct ptl_counter_view {
    ptl_ct_event_t count;
    ptl_handle_ct_t handle;
    char padding[12];
};

struct ptl_op_permit {
    ptlx_op_t like;
    ptl_size_t min_length, max_length, extent;
    ptl_rank_t last_rank;
    uint32_t depth, valid;
};

enum ptl_style { PTL_ANY_STYLE, PTL_LIST_STYLE, PTL_MATCH_STYLE };

struct ptl_append_permit {
    ptl_handle_ni_t ni;
    ptl_handle_ct_t ct;
    ptl_pt_index_t pt_index;
    unsigned int options;
    ptl_list_t list;
    unsigned char style;
    uint32_t valid;
};

union ptl_command {
    ptlx_op_t op;
    ptlx_append_t append;
};

struct ptl_front {
    uint32_t aborted, watched, eager, inert;
    uint32_t head, tail;
    int32_t inits;
    uint32_t shared;
    struct ptl_op_permit ops;
    struct ptl_append_permit appends;
    union ptl_command commands[PTL_FRONT_COMMANDS];
    ptl_handle_any_t spares[PTL_FRONT_COMMANDS];
    struct ptl_queue_view queues[PTL_FRONT_VIEWS];
    struct ptl_counter_view counters[PTL_FRONT_VIEWS];
};

/* ---- What the front gives the engine. ---- */

#define PTL_ERROR_SIZE 512
#define PTL_DESCRIPTOR_WORDS 16384

struct ptl_host {
    struct ptl_front *front;
    uint64_t *descriptors;       /* a bit for each that the engine holds */
    char *(*error_buffer)(void); /* the calling thread's, of PTL_ERROR_SIZE bytes */
    void (*review_signals)(void);
};

/* A triggered operation's counter and threshold. */
struct ptl_when {
    ptl_handle_ct_t ct;
    ptl_size_t threshold;
};

/* ---- The engine's functions: X(result, name, parameters). ----
 * A handle is a uint32_t. cgo knows no const, and user_ptr is a number to Go. */

#define PTL_ENGINE_FUNCTIONS(X)                                                                      \
    X(void, attach, (struct ptl_host *))                                                             \
    X(void, adoptThread, (int threads))                                                              \
    X(int, exiting, (void))                                                                          \
    X(int, start, (void))                                                                            \
    X(int, finish, (void))                                                                           \
    X(int, abortWaits, (void))                                                                       \
    X(int, niInit, (unsigned, unsigned, uint32_t, ptl_ni_limits_t *, ptl_ni_limits_t *, uint32_t *)) \
    X(int, niFini, (uint32_t))                                                                       \
    X(int, niStatus, (uint32_t, unsigned, int *))                                                    \
    X(int, niHandle, (uint32_t, uint32_t *))                                                         \
    X(int, niStat, (uint32_t, unsigned, char **, uint64_t *))                                        \
    X(int, peerNAL, (uint32_t, ptl_process_t *, char **))                                            \
    X(int, setMap, (uint32_t, uint64_t, ptl_process_t *))                                            \
    X(int, getMap, (uint32_t, uint64_t, ptl_process_t *, uint64_t *))                                \
    X(int, getUID, (uint32_t, uint32_t *))                                                           \
    X(int, getID, (uint32_t, ptl_process_t *))                                                       \
    X(int, getPhysID, (uint32_t, ptl_process_t *))                                                   \
    X(int, bundle, (uint32_t, int open))                                                             \
    X(int, ptAlloc, (uint32_t, unsigned, uint32_t, uint32_t, uint32_t *))                            \
    X(int, ptFree, (uint32_t, uint32_t))                                                             \
    X(int, ptDisable, (uint32_t, uint32_t))                                                          \
    X(int, ptEnable, (uint32_t, uint32_t))                                                           \
    X(int, ptLowWater, (uint32_t, uint32_t, ptl_list_t, uint64_t, uintptr_t))                        \
    X(int, mdBind, (uint32_t, ptl_md_t *, uint32_t *))                                               \
    X(int, mdRelease, (uint32_t))                                                                    \
    X(int, entryAppend, (ptlx_append_t *, int style, int permit))                                    \
    X(int, entryAppendAll, (ptlx_append_t *, uint64_t, uint64_t *))                                  \
    X(int, entrySearch, (ptlx_append_t *, int style, ptl_search_op_t))                               \
    X(int, entryUnlink, (uint32_t, int style))                                                       \
    X(int, submit, (ptlx_op_t *, int permit))                                                        \
    X(int, submitAll, (ptlx_op_t *, uint64_t, uint64_t *))                                           \
    X(int, drainCommands, (void))                                                                    \
    X(int, eqAlloc, (uint32_t, uint64_t, uint32_t *))                                                \
    X(int, eqFree, (uint32_t))                                                                       \
    X(int, eqPoll, (uint32_t *, unsigned, ptl_time_t, ptl_event_t *, unsigned *))                    \
    X(int, eqTake, (uint32_t, ptl_event_t *, uint64_t, uint64_t, ptl_time_t, uint64_t *))            \
    X(int, eqArm, (uint32_t, int *))                                                                 \
    X(int, ctAlloc, (uint32_t, uint32_t *))                                                          \
    X(int, ctFree, (uint32_t))                                                                       \
    X(int, ctCancel, (uint32_t))                                                                     \
    X(int, ctGet, (uint32_t, ptl_ct_event_t *))                                                      \
    X(int, ctChange, (uint32_t, ptl_ct_event_t, int add, struct ptl_when *))                         \
    X(int, ctPoll, (uint32_t *, uint64_t *, unsigned, ptl_time_t, ptl_ct_event_t *, unsigned *))     \
    X(int, ctArm, (uint32_t, uint64_t, int *))                                                       \
    X(int, triggerOp, (ptlx_op_t *, struct ptl_when *))                                              \
    X(int, triggerAppend, (ptlx_append_t *, struct ptl_when *))                                      \
    X(int, triggerUnlink, (uint32_t, struct ptl_when *))                                             \
    X(int, refuseNull, (void))

struct ptl_engine {
#define PTL_FIELD(result, name, parameters) result(*name) parameters;
    PTL_ENGINE_FUNCTIONS(PTL_FIELD)
#undef PTL_FIELD
};

/* The one symbol that the front looks up. Its number changes with this file at each release. */
#define PTL_ENGINE_TABLE ptl_engine_1

#endif /* PTL_FRONT_H */
