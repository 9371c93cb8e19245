/* The objects that a case starts with, and short ways to use them. The macros take
 * designated initialisers, which override the defaults that they list. */
#ifndef FIXTURE_H
#define FIXTURE_H

#include "harness.h"

#pragma GCC diagnostic ignored "-Woverride-init"

#define BUFFER (4 * MIB)
#define LONG (MIB + 13) /* a length that no NAL sends along with its header */
#define PT 7            /* allocated in every rank, with target_eq */
#define SPARE_PT 8      /* not allocated */
#define QUEUE_SIZE 16384

extern ptl_handle_ni_t ni;
extern unsigned ni_kind;
extern bool matching, logical;
extern ptl_ni_limits_t limits;
extern ptl_process_t initiator, target, anyone;

extern const unsigned char *pattern; /* BUFFER random bytes, none zero, the same in all ranks */
extern unsigned char *source;        /* starts as a copy of pattern, under source_md */
extern unsigned char *sink;          /* starts as zeros, under sink_md */
extern unsigned char *remote;        /* starts as zeros; the default buffer of an entry */
extern ptl_handle_md_t source_md, sink_md;
extern ptl_handle_eq_t initiator_eq, target_eq;

/* Lengths on either side of each likely change of protocol. */
#define LENGTHS 25
extern const size_t lengths[LENGTHS];

/* Opens the library, the NI and the objects above, in all ranks together. The
 * harness does so with default limits unless the case is UNOPENED. */
void open_fixture(const ptl_ni_limits_t *desired);

/* Closes the NI in this rank alone, with whatever it holds. */
void close_ni(void);

ptl_process_t process(int r);
void *new_buffer(size_t length);
ptl_handle_ct_t new_ct(void);
ptl_handle_eq_t new_eq(ptl_size_t count);
void replace_portal(unsigned options, ptl_handle_eq_t eq);
uint64_t statistic(const char *name);
int status_register(ptl_sr_index_t index);

/* ---- Descriptors ---- */

ptl_handle_md_t bind_md(ptl_md_t md);
#define MD(...) \
    ((ptl_md_t){.start = source, .length = BUFFER, .eq_handle = initiator_eq, .ct_handle = PTL_CT_NONE, __VA_ARGS__})
#define new_md(...) (HERE, bind_md(MD(__VA_ARGS__)))

/* ---- Entries: MEs or LEs, as the NI needs ---- */

struct entry {
    void *start;
    ptl_size_t length, min_free;
    unsigned options, rights;
    bool link; /* ask for a LINK event */
    ptl_handle_ct_t ct;
    ptl_uid_t uid;
    ptl_process_t from;
    ptl_match_bits_t bits, ignore;
    ptl_pt_index_t pt;
    ptl_list_t list;
    uintptr_t tag; /* user_ptr */
};

#define ENTRY(...)                                                                                           \
    ((struct entry){.start = remote, .length = BUFFER, .rights = PTL_ME_OP_PUT | PTL_ME_OP_GET, .ct = PTL_CT_NONE, \
                    .uid = PTL_UID_ANY, .from = anyone, .pt = PT, __VA_ARGS__})
#define ALL_BITS UINT64_MAX

ptl_me_t me_of(struct entry e);
int append_entry(struct entry e, ptl_handle_any_t *handle);
ptl_handle_any_t post_entry(struct entry e);
int search_entry(ptl_search_op_t op, struct entry e);
int unlink_entry(ptl_handle_any_t handle);

#define try_post(...) append_entry(ENTRY(__VA_ARGS__), &(ptl_handle_any_t){0})
#define post(...) (HERE, post_entry(ENTRY(__VA_ARGS__)))
#define post_overflow(...) post(.list = PTL_OVERFLOW_LIST, .ignore = ALL_BITS, __VA_ARGS__)
#define search(op, ...) OK(search_entry(op, ENTRY(__VA_ARGS__)))

/* ---- Operations ---- */

#define OP(...)                                                                                            \
    ((ptlx_op_t){.put_md = source_md, .get_md = sink_md, .target = target, .pt_index = PT, .ack_req = PTL_ACK_REQ, \
                 .length = 8, .operation = PTL_SUM, .datatype = PTL_UINT64_T, __VA_ARGS__})
#define TAG(n) ((void *)(uintptr_t)(n))

/* Make the standard call for op's kind, or the triggered one. */
int issue(ptlx_op_t op);
int issue_triggered(ptlx_op_t op, ptl_handle_ct_t ct, ptl_size_t threshold);

/* Takes op's events from initiator_eq, and returns the last, which ends as given. */
ptl_event_t await_op(ptlx_op_t op, ptl_ni_fail_t outcome);
ptl_event_t complete_op(ptlx_op_t op, ptl_ni_fail_t outcome);

/* An operation of each kind, for loops from PTLX_PUT to PTLX_SWAP. */
#define OF_KIND(k) .kind = (k), .operation = (k) == PTLX_SWAP ? PTL_SWAP : PTL_SUM
ptl_event_kind_t target_event(ptlx_op_kind_t kind);

#define launch(...) OK(issue(OP(__VA_ARGS__)))
#define fails(outcome, ...) (HERE, complete_op(OP(__VA_ARGS__), outcome))
#define succeeds(...) fails(PTL_NI_OK, __VA_ARGS__)
#define put(...) succeeds(.kind = PTLX_PUT, __VA_ARGS__)
#define get(...) succeeds(.kind = PTLX_GET, __VA_ARGS__)

/* ---- Events and counts ---- */

#define ANY 0xa5a5a5a5a5a5a5a5

struct expectation {
    uint64_t fail, tag, mlength, rlength, offset, bits, hdr_data, list, pt;
    const void *start;
};

ptl_event_t expect_event(ptl_handle_eq_t eq, ptl_event_kind_t type, struct expectation e);
void check_empty(ptl_handle_eq_t eq);
void check_count(ptl_handle_ct_t ct, ptl_size_t success, ptl_size_t failure);
void drain(ptl_handle_eq_t eq);

/* Waits for the next event, which must be a success unless .fail says otherwise. */
#define expect(eq, ...) expect_(eq, __VA_ARGS__, )
#define expect_(eq, type, ...)                                                                                  \
    (HERE, expect_event(eq, type,                                                                               \
                        (struct expectation){.tag = ANY, .mlength = ANY, .rlength = ANY, .offset = ANY, .bits = ANY, \
                                             .hdr_data = ANY, .list = ANY, .pt = ANY, .start = TAG(ANY), __VA_ARGS__}))
#define expect_nothing(eq) (HERE, check_empty(eq))

/* Waits for a counter to get as far as these values, and no further. */
#define expect_count(ct, success, failure) (HERE, check_count(ct, success, failure))
#define increment(ct, n) OK(PtlCTInc(ct, (ptl_ct_event_t){n, 0}))

#endif
