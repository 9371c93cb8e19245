/* The Portals 4.3 network programming interface.
 *
 * Every function is thread safe. Unless its comment says otherwise, a function
 * returns PTL_OK, PTL_NO_INIT before PtlInit, or PTL_ARG_INVALID for a stale
 * handle, an unknown option or a value past a limit, and writes its outputs only
 * on success. PtlXLastError in portals4_ext.h says what was wrong.
 *
 * SPDX-License-Identifier: Apache-2.0
 */
#ifndef PORTALS4_H
#define PORTALS4_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PTL_MAJOR_VERSION 4
#define PTL_MINOR_VERSION 3

/* ---- Return codes ---- */

enum ptl_retvals {
    PTL_OK = 0,
    PTL_ARG_INVALID = 1,     /* an argument is wrong */
    PTL_CT_NONE_REACHED = 2, /* PtlCTPoll timed out */
    PTL_EQ_DROPPED = 3,      /* the event is valid, but older ones were overwritten */
    PTL_EQ_EMPTY = 4,        /* there is no event */
    PTL_FAIL = 5,            /* the system or a setting got in the way */
    PTL_IGNORED = 6,         /* never returned by this library */
    PTL_IN_USE = 7,          /* operations still refer to the object */
    PTL_LIST_TOO_LONG = 8,   /* the portal already holds max_list_size entries */
    PTL_NO_INIT = 9,         /* PtlInit has not been called */
    PTL_NO_SPACE = 10,       /* a limit of the NI or of the system was reached */
    PTL_PID_IN_USE = 11,     /* another process has the requested pid */
    PTL_PT_FULL = 12,        /* no portal is free */
    PTL_PT_EQ_NEEDED = 13,   /* flow control needs an event queue */
    PTL_PT_IN_USE = 14,      /* the portal is allocated, or still has entries */
    PTL_ABORTED = 15,        /* PtlAbort ended the wait */
    PTL_INTERRUPTED = 16     /* another thread freed the queue, counter or NI being waited on */
};
#define PTL_STATUS_LAST (PTL_INTERRUPTED + 1)

/* ---- Basic types ---- */

typedef uint64_t ptl_size_t;
typedef uint32_t ptl_pt_index_t;
typedef uint64_t ptl_match_bits_t;
typedef uint64_t ptl_hdr_data_t;
typedef unsigned int ptl_time_t;      /* milliseconds */
typedef unsigned int ptl_interface_t; /* n is the nth name in PTL_IFACE_NAME */
typedef uint32_t ptl_nid_t;           /* the interface's IPv4 address, in host order */
typedef uint32_t ptl_pid_t;           /* names a process on its nid; not a Unix pid */
typedef uint32_t ptl_rank_t;
typedef uint32_t ptl_uid_t;

typedef uint32_t ptl_handle_any_t;
typedef ptl_handle_any_t ptl_handle_ni_t;
typedef ptl_handle_any_t ptl_handle_eq_t;
typedef ptl_handle_any_t ptl_handle_ct_t;
typedef ptl_handle_any_t ptl_handle_md_t;
typedef ptl_handle_any_t ptl_handle_le_t;
typedef ptl_handle_any_t ptl_handle_me_t;

/* A process: by rank on a logical NI, by nid and pid on a physical one. */
typedef union {
    ptl_rank_t rank;
    struct {
        ptl_nid_t nid;
        ptl_pid_t pid;
    } phys;
} ptl_process_t;

/* One piece of a scattered buffer. */
typedef struct {
    void *iov_base;
    ptl_size_t iov_len;
} ptl_iovec_t;

/* Option for descriptors and entries: start points at an array of ptl_iovec_t,
 * which is copied, and length counts its elements. */
#define PTL_IOVEC 0x1

#define PTL_EQ_NONE ((ptl_handle_eq_t)0x3fffffff)
#define PTL_CT_NONE ((ptl_handle_ct_t)0x5fffffff)
#define PTL_INVALID_HANDLE ((ptl_handle_any_t)0xffffffff)
#define PTL_IFACE_DEFAULT ((ptl_interface_t)0xffffffff)
#define PTL_PID_ANY ((ptl_pid_t)0xffff)
#define PTL_PID_MAX ((ptl_pid_t)1024) /* well-known pids are below this */
#define PTL_NID_ANY ((ptl_nid_t)0xffff)
#define PTL_UID_ANY ((ptl_uid_t)0xffffffff)
#define PTL_PT_ANY ((ptl_pt_index_t)0xffffffff)
#define PTL_RANK_ANY ((ptl_rank_t)0xffffffff)
#define PTL_TIME_FOREVER ((ptl_time_t)0xffffffff)
#define PTL_SIZE_MAX ((ptl_size_t)0xffffffffffffffffULL)

/* Returns nonzero if the two handles name the same object. */
int PtlHandleIsEqual(ptl_handle_any_t handle1, ptl_handle_any_t handle2);

/* ---- The library ---- */

/* Starts the library, or adds a reference to it. Returns PTL_FAIL if the engine
 * cannot be loaded, or in a child forked after its parent's first PtlInit. */
int PtlInit(void);

/* Drops a reference. The last one closes every NI. PtlInit may follow. */
void PtlFini(void);

/* Makes every current and later wait or poll return PTL_ABORTED, until the last
 * PtlFini. */
void PtlAbort(void);

/* ---- Network interfaces (NIs) ---- */

/* An NI takes one of the first pair and one of the second. Only NIs of the same
 * kind talk to each other. */
#define PTL_NI_MATCHING 0x1    /* targets choose a match entry by bits and sender */
#define PTL_NI_NO_MATCHING 0x2 /* targets take the first list entry */
#define PTL_NI_LOGICAL 0x4     /* processes are named by rank */
#define PTL_NI_PHYSICAL 0x8    /* processes are named by nid and pid */
#define PTL_NI_INIT_OPTIONS_MASK 0xf

/* How an operation ended. */
typedef unsigned char ptl_ni_fail_t;
#define PTL_NI_OK 0
#define PTL_NI_UNDELIVERABLE 1  /* the peer is dead, unreachable, or has no such NI */
#define PTL_NI_DROPPED 2        /* no such portal, no match, or no room for a header */
#define PTL_NI_PT_DISABLED 3    /* the portal is disabled */
#define PTL_NI_PERM_VIOLATION 4 /* the entry is for another uid */
#define PTL_NI_OP_VIOLATION 5   /* the entry does not allow the operation */
#define PTL_NI_NO_MATCH 6       /* a search found nothing */
#define PTL_NI_SEGV 7           /* the operation touched inaccessible memory */

/* Bits of ptl_ni_limits_t.features. */
#define PTL_TARGET_BIND_INACCESSIBLE 0x1 /* entries may cover unmapped memory */
#define PTL_TOTAL_DATA_ORDERING 0x2      /* all data lands in the order sent */
#define PTL_COHERENT_ATOMICS 0x4         /* atomics are indivisible against the CPU's own */

typedef struct {
    int max_entries;                  /* list or match entries on the NI */
    int max_unexpected_headers;       /* on the NI */
    int max_mds;
    int max_cts;
    int max_eqs;
    int max_pt_index;                 /* the highest valid index */
    int max_iovecs;                   /* in one descriptor or entry */
    int max_list_size;                /* entries on one portal */
    int max_triggered_ops;            /* pending on the NI */
    ptl_size_t max_msg_size;          /* bytes, as are the sizes below */
    ptl_size_t max_atomic_size;
    ptl_size_t max_fetch_atomic_size;
    ptl_size_t max_waw_ordered_size;  /* up to here, later operations see a write */
    ptl_size_t max_war_ordered_size;  /* up to here, a read misses later writes */
    ptl_size_t max_volatile_size;     /* up to here, PTL_MD_VOLATILE is honoured */
    unsigned int features;
} ptl_ni_limits_t;

/* Opens an NI, or adds a reference to the open one of this kind, whose pid and
 * limits then stand. pid is PTL_PID_ANY or below PTL_PID_MAX. desired and actual
 * may be NULL. A desired limit of zero takes the default, and one that is too
 * large is lowered. May return PTL_PID_IN_USE, PTL_NO_SPACE or PTL_FAIL. */
int PtlNIInit(ptl_interface_t iface, unsigned int options, ptl_pid_t pid,
              const ptl_ni_limits_t *desired, ptl_ni_limits_t *actual, ptl_handle_ni_t *ni_handle);

/* Drops a reference. The last one frees everything on the NI; when it returns,
 * nothing touches the NI's buffers any more. */
int PtlNIFini(ptl_handle_ni_t ni_handle);

typedef enum {
    PTL_SR_DROP_COUNT = 0,            /* requests that found no portal or entry */
    PTL_SR_PERMISSION_VIOLATIONS = 1, /* requests from the wrong uid */
    PTL_SR_OPERATION_VIOLATIONS = 2   /* requests that their entry does not allow */
} ptl_sr_index_t;
#define PTL_SR_LAST 3
typedef int ptl_sr_value_t;

/* Reads a status register. */
int PtlNIStatus(ptl_handle_ni_t ni_handle, ptl_sr_index_t status_register, ptl_sr_value_t *status);

/* Finds the NI that an object belongs to. */
int PtlNIHandle(ptl_handle_any_t handle, ptl_handle_ni_t *ni_handle);

/* Gives a logical NI a copy of mapping, in which element n is the physical id of
 * rank n. It replaces any earlier map, and contacts nobody. */
int PtlSetMap(ptl_handle_ni_t ni_handle, ptl_size_t map_size, const ptl_process_t *mapping);

/* Copies out up to map_size elements of the map, and its whole size. Returns
 * PTL_NO_SPACE if no map has been set. */
int PtlGetMap(ptl_handle_ni_t ni_handle, ptl_size_t map_size, ptl_process_t *mapping,
              ptl_size_t *actual_map_size);

/* This process's user id, as targets see it. */
int PtlGetUid(ptl_handle_ni_t ni_handle, ptl_uid_t *uid);

/* This process's rank on a logical NI, or its nid and pid on a physical one. */
int PtlGetId(ptl_handle_ni_t ni_handle, ptl_process_t *id);

/* This process's nid and pid: all that a peer needs to reach it. */
int PtlGetPhysId(ptl_handle_ni_t ni_handle, ptl_process_t *id);

/* ---- The portal table ---- */

#define PTL_PT_ONLY_USE_ONCE 0x1   /* hint: every entry is use-once */
#define PTL_PT_FLOWCTRL 0x2        /* disable the portal instead of losing a message or event */
#define PTL_PT_ONLY_TRUNCATE 0x4   /* hint: no entry has PTL_ME_NO_TRUNCATE */
#define PTL_PT_MATCH_UNORDERED 0x8 /* hint: any matching entry may win, not only the oldest */
#define PTL_PT_ALLOC_DISABLED 0x10 /* start disabled */
#define PTL_PT_ALLOC_OPTIONS_MASK 0x1f

/* Allocates portal pt_index_req, or the lowest free one for PTL_PT_ANY. Its
 * entries' events go to eq_handle, which may be PTL_EQ_NONE. May return
 * PTL_PT_FULL, PTL_PT_IN_USE or PTL_PT_EQ_NEEDED. */
int PtlPTAlloc(ptl_handle_ni_t ni_handle, unsigned int options, ptl_handle_eq_t eq_handle,
               ptl_pt_index_t pt_index_req, ptl_pt_index_t *pt_index);

/* Frees a portal and its unexpected headers. Returns PTL_PT_IN_USE while entries
 * are linked to it or messages are arriving. */
int PtlPTFree(ptl_handle_ni_t ni_handle, ptl_pt_index_t pt_index);

/* Makes a portal refuse new messages, and waits for those that it has accepted.
 * May return PTL_ABORTED, with the portal disabled. */
int PtlPTDisable(ptl_handle_ni_t ni_handle, ptl_pt_index_t pt_index);

/* Makes a disabled portal accept messages. */
int PtlPTEnable(ptl_handle_ni_t ni_handle, ptl_pt_index_t pt_index);

/* ---- Memory descriptors (MDs): the initiator's buffers ---- */

#define PTL_MD_EVENT_CT_SEND 0x2          /* count SEND events */
#define PTL_MD_EVENT_CT_REPLY 0x4         /* count REPLY events */
#define PTL_MD_EVENT_CT_ACK 0x8           /* count acks */
#define PTL_MD_UNORDERED 0x10             /* hint: messages may be reordered */
#define PTL_MD_EVENT_SUCCESS_DISABLE 0x20 /* queue only failures */
#define PTL_MD_VOLATILE 0x40              /* a short source is free when the call returns */
#define PTL_MD_EVENT_SEND_DISABLE 0x80    /* queue no SEND events */
#define PTL_MD_UNRELIABLE 0x100           /* messages may be lost; unacknowledged puts only */
#define PTL_MD_EVENT_CT_BYTES 0x4000      /* count bytes instead of events */
#define PTL_MD_OPTIONS_MASK 0x41ff

/* start NULL with length PTL_SIZE_MAX covers the whole address space. */
typedef struct {
    void *start;
    ptl_size_t length;
    unsigned int options;
    ptl_handle_eq_t eq_handle; /* or PTL_EQ_NONE */
    ptl_handle_ct_t ct_handle; /* or PTL_CT_NONE */
} ptl_md_t;

/* Creates a descriptor. May return PTL_NO_SPACE. */
int PtlMDBind(ptl_handle_ni_t ni_handle, const ptl_md_t *md, ptl_handle_md_t *md_handle);

/* Frees a descriptor. Returns PTL_IN_USE while operations on it are pending. */
int PtlMDRelease(ptl_handle_md_t md_handle);

/* ---- List entries (LEs) and match entries (MEs): the target's buffers ---- */

typedef unsigned char ptl_list_t;
#define PTL_PRIORITY_LIST 0 /* searched first */
#define PTL_OVERFLOW_LIST 1 /* takes what the priority list does not, and records a header */

typedef unsigned char ptl_search_op_t;
#define PTL_SEARCH_ONLY 0   /* report headers with SEARCH events */
#define PTL_SEARCH_DELETE 1 /* claim headers, with overflow events */

#define PTL_ME_OP_PUT 0x2                   /* allow puts and atomics */
#define PTL_ME_OP_GET 0x4                   /* allow gets; fetching atomics need both rights */
#define PTL_ME_USE_ONCE 0x8                 /* unlink after one message */
#define PTL_ME_UNEXPECTED_HDR_DISABLE 0x10  /* on the overflow list, record no headers */
#define PTL_ME_IS_ACCESSIBLE 0x20           /* hint: the whole buffer is mapped */
#define PTL_ME_EVENT_LINK_DISABLE 0x40      /* queue no LINK event */
#define PTL_ME_EVENT_COMM_DISABLE 0x80      /* queue no PUT, GET, atomic or successful SEARCH events */
#define PTL_ME_EVENT_FLOWCTRL_DISABLE 0x100 /* queue no PT_DISABLED event on this entry's account */
#define PTL_ME_EVENT_SUCCESS_DISABLE 0x200  /* queue only failures and LINK */
#define PTL_ME_EVENT_OVER_DISABLE 0x400     /* queue no overflow events */
#define PTL_ME_EVENT_UNLINK_DISABLE 0x800   /* queue no AUTO_UNLINK or AUTO_FREE events */
#define PTL_ME_EVENT_CT_COMM 0x1000         /* count PUT, GET and atomic events */
#define PTL_ME_EVENT_CT_OVERFLOW 0x2000     /* count overflow and SEARCH events */
#define PTL_ME_EVENT_CT_BYTES 0x4000        /* count bytes instead of events */
#define PTL_ME_MANAGE_LOCAL 0x8000          /* pack messages one after another */
#define PTL_ME_NO_TRUNCATE 0x10000          /* do not match a message that does not fit */
#define PTL_ME_MAY_ALIGN 0x20000            /* with MANAGE_LOCAL, start messages at multiples of 8 */
#define PTL_ME_LOCAL_INC_UH_RLENGTH 0x40000 /* with MANAGE_LOCAL, leave room for claimed headers */
#define PTL_ME_ACK_DISABLE 0x80000          /* initiators get no event or count for a successful ack */
#define PTL_ME_APPEND_OPTIONS_MASK 0xfffff

#define PTL_LE_OP_PUT PTL_ME_OP_PUT
#define PTL_LE_OP_GET PTL_ME_OP_GET
#define PTL_LE_USE_ONCE PTL_ME_USE_ONCE
#define PTL_LE_UNEXPECTED_HDR_DISABLE PTL_ME_UNEXPECTED_HDR_DISABLE
#define PTL_LE_IS_ACCESSIBLE PTL_ME_IS_ACCESSIBLE
#define PTL_LE_EVENT_LINK_DISABLE PTL_ME_EVENT_LINK_DISABLE
#define PTL_LE_EVENT_COMM_DISABLE PTL_ME_EVENT_COMM_DISABLE
#define PTL_LE_EVENT_FLOWCTRL_DISABLE PTL_ME_EVENT_FLOWCTRL_DISABLE
#define PTL_LE_EVENT_SUCCESS_DISABLE PTL_ME_EVENT_SUCCESS_DISABLE
#define PTL_LE_EVENT_OVER_DISABLE PTL_ME_EVENT_OVER_DISABLE
#define PTL_LE_EVENT_UNLINK_DISABLE PTL_ME_EVENT_UNLINK_DISABLE
#define PTL_LE_EVENT_CT_COMM PTL_ME_EVENT_CT_COMM
#define PTL_LE_EVENT_CT_OVERFLOW PTL_ME_EVENT_CT_OVERFLOW
#define PTL_LE_EVENT_CT_BYTES PTL_ME_EVENT_CT_BYTES
#define PTL_LE_ACK_DISABLE PTL_ME_ACK_DISABLE
#define PTL_LE_APPEND_OPTIONS_MASK 0x87fff

/* An entry of a non-matching NI. */
typedef struct {
    void *start;
    ptl_size_t length;
    ptl_handle_ct_t ct_handle; /* or PTL_CT_NONE */
    ptl_uid_t uid;             /* the only user let in, or PTL_UID_ANY */
    unsigned int options;
} ptl_le_t;

/* An entry of a matching NI. A message matches if it comes from match_id and its
 * bits equal match_bits wherever ignore_bits is zero. */
typedef struct {
    void *start;
    ptl_size_t length;
    ptl_handle_ct_t ct_handle;
    ptl_uid_t uid;
    unsigned int options;
    ptl_process_t match_id; /* may hold PTL_RANK_ANY, PTL_NID_ANY or PTL_PID_ANY */
    ptl_match_bits_t match_bits;
    ptl_match_bits_t ignore_bits;
    ptl_size_t min_free; /* with MANAGE_LOCAL, unlink when less room than this is left */
} ptl_me_t;

/* Adds an entry to the end of a list. An entry for the priority list first claims
 * matching unexpected headers, oldest first: one if it is use-once, and then it is
 * never linked; otherwise all. May return PTL_NO_SPACE or PTL_LIST_TOO_LONG. */
int PtlLEAppend(ptl_handle_ni_t ni_handle, ptl_pt_index_t pt_index, const ptl_le_t *le,
                ptl_list_t ptl_list, void *user_ptr, ptl_handle_le_t *le_handle);
int PtlMEAppend(ptl_handle_ni_t ni_handle, ptl_pt_index_t pt_index, const ptl_me_t *me,
                ptl_list_t ptl_list, void *user_ptr, ptl_handle_me_t *me_handle);

/* Removes and frees an entry. Returns PTL_IN_USE while a message or an unexpected
 * header refers to it, and PTL_ARG_INVALID once it has unlinked itself (except
 * that the latest persistent entry used up by its own append may be unlinked once). */
int PtlLEUnlink(ptl_handle_le_t le_handle);
int PtlMEUnlink(ptl_handle_me_t me_handle);

/* Looks through the unexpected headers as an append would, but links nothing. A
 * miss queues a SEARCH event with PTL_NI_NO_MATCH. */
int PtlLESearch(ptl_handle_ni_t ni_handle, ptl_pt_index_t pt_index, const ptl_le_t *le,
                ptl_search_op_t ptl_search_op, void *user_ptr);
int PtlMESearch(ptl_handle_ni_t ni_handle, ptl_pt_index_t pt_index, const ptl_me_t *me,
                ptl_search_op_t ptl_search_op, void *user_ptr);

/* ---- Counters (CTs) ---- */

typedef struct {
    ptl_size_t success; /* events or bytes */
    ptl_size_t failure; /* always events */
} ptl_ct_event_t;

/* Creates a counter at zero. May return PTL_NO_SPACE. */
int PtlCTAlloc(ptl_handle_ni_t ni_handle, ptl_handle_ct_t *ct_handle);

/* Frees a counter, and cancels the operations that wait for it. */
int PtlCTFree(ptl_handle_ct_t ct_handle);

/* Cancels the operations that wait for a counter. They leave no trace. */
int PtlCTCancelTriggered(ptl_handle_ct_t ct_handle);

int PtlCTGet(ptl_handle_ct_t ct_handle, ptl_ct_event_t *event);
int PtlCTSet(ptl_handle_ct_t ct_handle, ptl_ct_event_t new_ct);
int PtlCTInc(ptl_handle_ct_t ct_handle, ptl_ct_event_t increment);

/* Waits until success reaches test or failure is not zero. May return PTL_ABORTED
 * or PTL_INTERRUPTED. */
int PtlCTWait(ptl_handle_ct_t ct_handle, ptl_size_t test, ptl_ct_event_t *event);

/* Like PtlCTWait for the first of several counters of one NI, whose position goes
 * to which. Returns PTL_CT_NONE_REACHED after timeout. */
int PtlCTPoll(const ptl_handle_ct_t *ct_handles, const ptl_size_t *tests, unsigned int size,
              ptl_time_t timeout, ptl_ct_event_t *event, unsigned int *which);

/* ---- Moving data ----
 *
 * These calls start an operation and return; they wait only when a great deal is
 * already queued for the same target. An accepted operation ends exactly once,
 * and a failure shows in its last event. */

typedef unsigned char ptl_ack_req_t;
#define PTL_NO_ACK_REQ 0
#define PTL_ACK_REQ 1    /* an ACK event, and a count */
#define PTL_CT_ACK_REQ 2 /* only a count */
#define PTL_OC_ACK_REQ 3 /* only a count, of one even where bytes are counted */

/* Writes length bytes of a descriptor to the target. user_ptr comes back in this
 * process's events, and hdr_data appears in the target's. */
int PtlPut(ptl_handle_md_t md_handle, ptl_size_t local_offset, ptl_size_t length,
           ptl_ack_req_t ack_req, ptl_process_t target_id, ptl_pt_index_t pt_index,
           ptl_match_bits_t match_bits, ptl_size_t remote_offset, void *user_ptr,
           ptl_hdr_data_t hdr_data);

/* Reads up to length bytes of the target into a descriptor, and ends in REPLY. */
int PtlGet(ptl_handle_md_t md_handle, ptl_size_t local_offset, ptl_size_t length,
           ptl_process_t target_id, ptl_pt_index_t pt_index, ptl_match_bits_t match_bits,
           ptl_size_t remote_offset, void *user_ptr);

/* What an atomic does to each element t of the target, given the initiator's
 * element v and the operand o. The swaps are for PtlSwap, the rest for PtlAtomic
 * and PtlFetchAtomic. Logical and bitwise operations take integers; ordering
 * takes no complex numbers. */
typedef unsigned char ptl_op_t;
#define PTL_MIN 0       /* t = v < t ? v : t */
#define PTL_MAX 1       /* t = v > t ? v : t */
#define PTL_SUM 2       /* t = t + v */
#define PTL_PROD 3      /* t = t * v */
#define PTL_LOR 4       /* t = t || v */
#define PTL_LAND 5      /* t = t && v */
#define PTL_BOR 6       /* t = t | v */
#define PTL_BAND 7      /* t = t & v */
#define PTL_LXOR 8      /* t = !t != !v */
#define PTL_BXOR 9      /* t = t ^ v */
#define PTL_SWAP 10     /* t = v */
#define PTL_CSWAP 11    /* if (o == t) t = v */
#define PTL_CSWAP_NE 12 /* if (o != t) t = v */
#define PTL_CSWAP_LE 13 /* if (o <= t) t = v */
#define PTL_CSWAP_LT 14 /* if (o < t) t = v */
#define PTL_CSWAP_GE 15 /* if (o >= t) t = v */
#define PTL_CSWAP_GT 16 /* if (o > t) t = v */
#define PTL_MSWAP 17    /* t = (v & o) | (t & ~o) */
#define PTL_DIFF 18     /* t = t - v */
#define PTL_OP_LAST 19

typedef unsigned char ptl_datatype_t;
#define PTL_INT8_T 0
#define PTL_UINT8_T 1
#define PTL_INT16_T 2
#define PTL_UINT16_T 3
#define PTL_INT32_T 4
#define PTL_UINT32_T 5
#define PTL_FLOAT 6
#define PTL_INT64_T 7
#define PTL_UINT64_T 8
#define PTL_DOUBLE 9
#define PTL_FLOAT_COMPLEX 10
#define PTL_DOUBLE_COMPLEX 11
#define PTL_LONG_DOUBLE 12
#define PTL_LONG_DOUBLE_COMPLEX 13
#define PTL_DATATYPE_LAST 14

/* A put that combines its elements with the target's. length is a whole number
 * of elements, and at most max_atomic_size. */
int PtlAtomic(ptl_handle_md_t md_handle, ptl_size_t local_offset, ptl_size_t length,
              ptl_ack_req_t ack_req, ptl_process_t target_id, ptl_pt_index_t pt_index,
              ptl_match_bits_t match_bits, ptl_size_t remote_offset, void *user_ptr,
              ptl_hdr_data_t hdr_data, ptl_op_t operation, ptl_datatype_t datatype);

/* An atomic that also brings back the target's earlier elements: SEND on the put
 * descriptor, then REPLY on the get descriptor. */
int PtlFetchAtomic(ptl_handle_md_t get_md_handle, ptl_size_t local_get_offset,
                   ptl_handle_md_t put_md_handle, ptl_size_t local_put_offset, ptl_size_t length,
                   ptl_process_t target_id, ptl_pt_index_t pt_index, ptl_match_bits_t match_bits,
                   ptl_size_t remote_offset, void *user_ptr, ptl_hdr_data_t hdr_data,
                   ptl_op_t operation, ptl_datatype_t datatype);

/* A fetching atomic for the swaps. The conditional and masked ones take a single
 * element and an operand, which is copied before the call returns. */
int PtlSwap(ptl_handle_md_t get_md_handle, ptl_size_t local_get_offset,
            ptl_handle_md_t put_md_handle, ptl_size_t local_put_offset, ptl_size_t length,
            ptl_process_t target_id, ptl_pt_index_t pt_index, ptl_match_bits_t match_bits,
            ptl_size_t remote_offset, void *user_ptr, ptl_hdr_data_t hdr_data,
            const void *operand, ptl_op_t operation, ptl_datatype_t datatype);

/* Makes completed atomics on this process's memory visible to the caller. */
int PtlAtomicSync(void);

/* Operations between these calls may be held back until the bundle ends or the
 * library is next called for something else, which makes a burst much cheaper.
 * Bundles nest. */
int PtlStartBundle(ptl_handle_ni_t ni_handle);
int PtlEndBundle(ptl_handle_ni_t ni_handle);

/* ---- Events and event queues (EQs) ---- */

typedef unsigned char ptl_event_kind_t;
#define PTL_EVENT_GET 0                   /* target: the entry has been read */
#define PTL_EVENT_GET_OVERFLOW 1          /* target: the entry claimed a get's header */
#define PTL_EVENT_PUT 2                   /* target: the entry has been written */
#define PTL_EVENT_PUT_OVERFLOW 3          /* target: start points into the overflow buffer */
#define PTL_EVENT_ATOMIC 4
#define PTL_EVENT_ATOMIC_OVERFLOW 5
#define PTL_EVENT_FETCH_ATOMIC 6
#define PTL_EVENT_FETCH_ATOMIC_OVERFLOW 7
#define PTL_EVENT_REPLY 8                 /* initiator: the fetched data is in place */
#define PTL_EVENT_SEND 9                  /* initiator: the source may be reused */
#define PTL_EVENT_ACK 10                  /* initiator: the target is done with the put */
#define PTL_EVENT_PT_DISABLED 11          /* flow control disabled the portal */
#define PTL_EVENT_LINK 12                 /* the entry is on its list */
#define PTL_EVENT_AUTO_UNLINK 13          /* the entry left its list, and its data events are over */
#define PTL_EVENT_AUTO_FREE 14            /* no header refers to the overflow buffer any more */
#define PTL_EVENT_SEARCH 15               /* the result of a search */

/* Fields that mean nothing for an event's type are zero. */
typedef struct {
    void *start;                 /* target: the first byte moved */
    void *user_ptr;              /* from the operation, append or search */
    ptl_hdr_data_t hdr_data;     /* target */
    ptl_match_bits_t match_bits; /* target */
    ptl_size_t rlength;          /* target: bytes requested */
    ptl_size_t mlength;          /* bytes moved */
    ptl_size_t remote_offset;    /* target: as requested; initiator: as used */
    ptl_process_t initiator;     /* target */
    ptl_uid_t uid;               /* target: the initiator's */
    ptl_pt_index_t pt_index;     /* target */
    ptl_event_kind_t type;
    ptl_list_t ptl_list;         /* where the message landed */
    ptl_ni_fail_t ni_fail_type;
    ptl_op_t atomic_operation;   /* target */
    ptl_datatype_t atomic_type;  /* target */
} ptl_event_t;

/* Creates a queue for count events. When it is full, a new event overwrites the
 * oldest. A queue that serves a portal with flow control instead disables the portal,
 * and grows to hold whatever else comes. May return PTL_NO_SPACE. */
int PtlEQAlloc(ptl_handle_ni_t ni_handle, ptl_size_t count, ptl_handle_eq_t *eq_handle);

/* Frees a queue. Later events for it are discarded. */
int PtlEQFree(ptl_handle_eq_t eq_handle);

/* Takes the oldest event, or returns PTL_EQ_EMPTY. Like the two calls below, it
 * returns PTL_EQ_DROPPED with a valid event if older ones were overwritten, and may
 * write to *event even if another thread takes that event first. */
int PtlEQGet(ptl_handle_eq_t eq_handle, ptl_event_t *event);

/* Waits for an event and takes it. May return PTL_ABORTED or PTL_INTERRUPTED. */
int PtlEQWait(ptl_handle_eq_t eq_handle, ptl_event_t *event);

/* Like PtlEQWait for the first of several queues of one NI, whose position goes
 * to which. Returns PTL_EQ_EMPTY after timeout. */
int PtlEQPoll(const ptl_handle_eq_t *eq_handles, unsigned int size, ptl_time_t timeout,
              ptl_event_t *event, unsigned int *which);

/* ---- Triggered operations ----
 *
 * Each is checked now, and starts, with no further call, when trig_ct_handle's
 * successes plus failures reach threshold: in threshold order, then in posting
 * order. It reads its source when it starts. May return PTL_NO_SPACE. */

int PtlTriggeredPut(ptl_handle_md_t md_handle, ptl_size_t local_offset, ptl_size_t length,
                    ptl_ack_req_t ack_req, ptl_process_t target_id, ptl_pt_index_t pt_index,
                    ptl_match_bits_t match_bits, ptl_size_t remote_offset, void *user_ptr,
                    ptl_hdr_data_t hdr_data, ptl_handle_ct_t trig_ct_handle, ptl_size_t threshold);
int PtlTriggeredGet(ptl_handle_md_t md_handle, ptl_size_t local_offset, ptl_size_t length,
                    ptl_process_t target_id, ptl_pt_index_t pt_index, ptl_match_bits_t match_bits,
                    ptl_size_t remote_offset, void *user_ptr, ptl_handle_ct_t trig_ct_handle,
                    ptl_size_t threshold);
int PtlTriggeredAtomic(ptl_handle_md_t md_handle, ptl_size_t local_offset, ptl_size_t length,
                       ptl_ack_req_t ack_req, ptl_process_t target_id, ptl_pt_index_t pt_index,
                       ptl_match_bits_t match_bits, ptl_size_t remote_offset, void *user_ptr,
                       ptl_hdr_data_t hdr_data, ptl_op_t operation, ptl_datatype_t datatype,
                       ptl_handle_ct_t trig_ct_handle, ptl_size_t threshold);
int PtlTriggeredFetchAtomic(ptl_handle_md_t get_md_handle, ptl_size_t local_get_offset,
                            ptl_handle_md_t put_md_handle, ptl_size_t local_put_offset,
                            ptl_size_t length, ptl_process_t target_id, ptl_pt_index_t pt_index,
                            ptl_match_bits_t match_bits, ptl_size_t remote_offset, void *user_ptr,
                            ptl_hdr_data_t hdr_data, ptl_op_t operation, ptl_datatype_t datatype,
                            ptl_handle_ct_t trig_ct_handle, ptl_size_t threshold);
int PtlTriggeredSwap(ptl_handle_md_t get_md_handle, ptl_size_t local_get_offset,
                     ptl_handle_md_t put_md_handle, ptl_size_t local_put_offset, ptl_size_t length,
                     ptl_process_t target_id, ptl_pt_index_t pt_index, ptl_match_bits_t match_bits,
                     ptl_size_t remote_offset, void *user_ptr, ptl_hdr_data_t hdr_data,
                     const void *operand, ptl_op_t operation, ptl_datatype_t datatype,
                     ptl_handle_ct_t trig_ct_handle, ptl_size_t threshold);
int PtlTriggeredCTInc(ptl_handle_ct_t ct_handle, ptl_ct_event_t increment,
                      ptl_handle_ct_t trig_ct_handle, ptl_size_t threshold);
int PtlTriggeredCTSet(ptl_handle_ct_t ct_handle, ptl_ct_event_t new_ct,
                      ptl_handle_ct_t trig_ct_handle, ptl_size_t threshold);

/* The handle is valid at once. Unlinking it early cancels the append. */
int PtlTriggeredMEAppend(ptl_handle_ni_t ni_handle, ptl_pt_index_t pt_index, const ptl_me_t *me,
                         ptl_list_t ptl_list, void *user_ptr, ptl_handle_me_t *me_handle,
                         ptl_handle_ct_t trig_ct_handle, ptl_size_t threshold);

/* The entry, an ME or an LE, stops matching when this fires, and is freed once nothing
 * refers to it. */
int PtlTriggeredMEUnlink(ptl_handle_me_t me_handle, ptl_handle_ct_t trig_ct_handle,
                         ptl_size_t threshold);

#ifdef __cplusplus
}
#endif

#endif /* PORTALS4_H */
