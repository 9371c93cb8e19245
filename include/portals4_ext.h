/* Additions to Portals 4: batches, pollable descriptors, low-water events,
 * statistics, names and error text. The conventions of portals4.h apply.
 *
 * SPDX-License-Identifier: Apache-2.0
 */
#ifndef PORTALS4_EXT_H
#define PORTALS4_EXT_H

#include <portals4.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Batches ---- */

typedef unsigned char ptlx_op_kind_t;
#define PTLX_PUT 0
#define PTLX_GET 1
#define PTLX_ATOMIC 2
#define PTLX_FETCH_ATOMIC 3
#define PTLX_SWAP 4

/* The arguments of one data-moving call. Fields that its kind lacks are ignored. */
typedef struct {
    ptl_size_t put_offset; /* in put_md */
    ptl_size_t get_offset; /* in get_md */
    ptl_size_t length;
    ptl_process_t target;
    ptl_match_bits_t match_bits;
    ptl_size_t remote_offset;
    void *user_ptr;
    ptl_hdr_data_t hdr_data;
    const void *operand;
    ptl_handle_md_t put_md; /* the source: all kinds but PTLX_GET */
    ptl_handle_md_t get_md; /* the sink: PTLX_GET, PTLX_FETCH_ATOMIC and PTLX_SWAP */
    ptl_pt_index_t pt_index;
    ptlx_op_kind_t kind;
    ptl_ack_req_t ack_req;
    ptl_op_t operation;
    ptl_datatype_t datatype;
} ptlx_op_t;

/* Starts one operation, exactly as the call of its kind would. It is for bindings
 * that pay for each argument. */
int PtlXStart(const ptlx_op_t *op);

/* Starts count operations in order. It stops at the first that is refused, and
 * returns its code. The number started always goes to done, unless that is NULL. */
int PtlXSubmit(const ptlx_op_t *ops, ptl_size_t count, ptl_size_t *done);

/* A descriptor option, for callers that must not be held up. A call normally waits for
 * as long as too much is queued for its target. If its source (or a get's sink) has
 * this option, it waits 50 ms at most, starts nothing, and returns PTL_NO_SPACE. */
#define PTLX_MD_RETRY 0x40000000

/* The arguments of one append. A non-matching NI ignores the matching fields of me. */
typedef struct {
    ptl_me_t me;
    void *user_ptr;
    ptl_handle_ni_t ni;
    ptl_pt_index_t pt_index;
    ptl_handle_any_t handle; /* output */
    ptl_list_t ptl_list;
} ptlx_append_t;

/* Appends count entries in order, stopping and reporting as PtlXSubmit does. */
int PtlXAppend(ptlx_append_t *appends, ptl_size_t count, ptl_size_t *done);

/* Waits up to timeout until the queue holds least events (or is full), then takes
 * up to most, and says how many. Returns PTL_EQ_EMPTY if it took none, and
 * PTL_EQ_DROPPED if events before the first were overwritten. */
int PtlXEQTake(ptl_handle_eq_t eq_handle, ptl_event_t *events, ptl_size_t least, ptl_size_t most,
               ptl_time_t timeout, ptl_size_t *taken);

/* ---- Waiting in poll, epoll or an event loop ----
 *
 * Each call returns the object's descriptor, made unreadable until the condition
 * holds (which may be at once). Once it is readable, take the events or read the
 * counter, then arm again. The descriptor stays the same until the object is
 * freed, which closes it: do not read or close it yourself. */

/* The condition is that the queue holds an event. */
int PtlXEQArm(ptl_handle_eq_t eq_handle, int *fd);

/* The condition is PtlCTWait's. A later call replaces the test. */
int PtlXCTArm(ptl_handle_ct_t ct_handle, ptl_size_t test, int *fd);

/* ---- Refilling in time ---- */

/* Has pt_index, ptl_list and user_ptr; mlength is the number of entries left. */
#define PTLX_EVENT_LOW_WATER 16

/* Asks for one PTLX_EVENT_LOW_WATER on the portal's queue as soon as the list holds
 * fewer than mark entries. It replaces an earlier request for that list; a mark of
 * zero cancels. Returns PTL_PT_EQ_NEEDED if the portal has no queue. */
int PtlXPTLowWater(ptl_handle_ni_t ni_handle, ptl_pt_index_t pt_index, ptl_list_t ptl_list,
                   ptl_size_t mark, void *user_ptr);

/* ---- Statistics ---- */

/* Reads statistic number index of the NI's interface, counting from zero until
 * PTL_ARG_INVALID. Names, such as "messages_sent" and "drop_no_match", are static
 * and stable; their order is not. */
int PtlXNIStat(ptl_handle_ni_t ni_handle, unsigned int index, const char **name, uint64_t *value);

/* The static name of the NAL that carries this process's requests to peer, such
 * as "shm", or "" if none have been sent or the peer is gone. */
int PtlXPeerNAL(ptl_handle_ni_t ni_handle, ptl_process_t peer, const char **name);

/* ---- Text ----
 *
 * These work at any time, and never return NULL. */

const char *PtlXCodeName(int code);                /* "PTL_ARG_INVALID" */
const char *PtlXEventName(ptl_event_kind_t type);  /* "PTL_EVENT_PUT" */
const char *PtlXFailName(ptl_ni_fail_t fail_type); /* "PTL_NI_DROPPED" */

/* Why this thread's last failed call failed, as a sentence; "" if none has.
 * PTL_EQ_EMPTY, PTL_EQ_DROPPED and PTL_CT_NONE_REACHED are not failures. The text
 * lasts until this thread's next failure. */
const char *PtlXLastError(void);

#ifdef __cplusplus
}
#endif

#endif /* PORTALS4_EXT_H */
