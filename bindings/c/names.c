/* The names of codes and events, which are needed even when the engine cannot be loaded. */
#include <portals4_ext.h>

#define NAMED(constant) [constant] = #constant
#define LOOK_UP(names, value) ((unsigned)(value) < sizeof names / sizeof *names ? names[value] : "unknown")

const char *PtlXCodeName(int code)
{
    static const char *const names[] = {
        NAMED(PTL_OK),       NAMED(PTL_ARG_INVALID), NAMED(PTL_CT_NONE_REACHED), NAMED(PTL_EQ_DROPPED),
        NAMED(PTL_EQ_EMPTY), NAMED(PTL_FAIL),        NAMED(PTL_IGNORED),         NAMED(PTL_IN_USE),
        NAMED(PTL_NO_INIT),  NAMED(PTL_NO_SPACE),    NAMED(PTL_LIST_TOO_LONG),   NAMED(PTL_PID_IN_USE),
        NAMED(PTL_PT_FULL),  NAMED(PTL_PT_IN_USE),   NAMED(PTL_PT_EQ_NEEDED),    NAMED(PTL_ABORTED),
        NAMED(PTL_INTERRUPTED),
    };
    return LOOK_UP(names, code);
}

const char *PtlXEventName(ptl_event_kind_t type)
{
    static const char *const names[] = {
        NAMED(PTL_EVENT_GET),          NAMED(PTL_EVENT_GET_OVERFLOW),
        NAMED(PTL_EVENT_PUT),          NAMED(PTL_EVENT_PUT_OVERFLOW),
        NAMED(PTL_EVENT_ATOMIC),       NAMED(PTL_EVENT_ATOMIC_OVERFLOW),
        NAMED(PTL_EVENT_FETCH_ATOMIC), NAMED(PTL_EVENT_FETCH_ATOMIC_OVERFLOW),
        NAMED(PTL_EVENT_REPLY),        NAMED(PTL_EVENT_SEND),
        NAMED(PTL_EVENT_ACK),          NAMED(PTL_EVENT_PT_DISABLED),
        NAMED(PTL_EVENT_LINK),         NAMED(PTL_EVENT_AUTO_UNLINK),
        NAMED(PTL_EVENT_AUTO_FREE),    NAMED(PTL_EVENT_SEARCH),
        NAMED(PTLX_EVENT_LOW_WATER),
    };
    return LOOK_UP(names, type);
}

const char *PtlXFailName(ptl_ni_fail_t fail_type)
{
    static const char *const names[] = {
        NAMED(PTL_NI_OK),          NAMED(PTL_NI_UNDELIVERABLE),  NAMED(PTL_NI_DROPPED),
        NAMED(PTL_NI_PT_DISABLED), NAMED(PTL_NI_PERM_VIOLATION), NAMED(PTL_NI_OP_VIOLATION),
        NAMED(PTL_NI_NO_MATCH),    NAMED(PTL_NI_SEGV),
    };
    return LOOK_UP(names, fail_type);
}
