/* What a conformance case is made of. Every rank runs the whole body, but enters
 * only its own blocks, and all ranks meet at the end of each:
 *
 *     CASE(put_lands, EVERY_KIND)
 *     {
 *         TARGET post();
 *         INITIATOR put(.length = 8);
 *         TARGET expect(target_eq, PTL_EVENT_PUT, .mlength = 8);
 *     }
 *
 * Over the self NAL one process plays both parts. A case fails if it leaves an
 * event in either queue. Names that start with "rule" hold the rules of the same
 * number in tests/README.md.
 */
#ifndef HARNESS_H
#define HARNESS_H

#include <portals4_ext.h>
#include <stdatomic.h>
#include <stddef.h>
#include <string.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define LEAST(a, b) ((a) < (b) ? (a) : (b))

/* ---- Declaring a case ---- */

enum {
    /* Which NIs: by default the physical matching one. */
    BOTH_LISTS = 1 << 0,     /* again with list entries */
    BOTH_ADDRESSES = 1 << 1, /* again with ranks */
    EVERY_KIND = BOTH_LISTS | BOTH_ADDRESSES,
    /* Which runs. */
    ALONE = 1 << 2,    /* only over self: no NAL plays a part */
    APART = 1 << 3,    /* not over self: it needs two processes */
    SHM_ONLY = 1 << 4, /* only over shm */
    /* How the ranks start. */
    UNOPENED = 1 << 5, /* the library has not been called */
    OWN_PIDS = 1 << 6, /* each in its own PID namespace */
    CROWD = 1 << 7,    /* MAX_RANKS of them, and not over self */
    LENGTHY = 1 << 8,  /* with a longer timeout */
};

#define MAX_RANKS 8

struct test_case {
    const char *name;
    void (*body)(void);
    unsigned flags;
};

void register_case(struct test_case c);

#define CASE(name, flags)                                                \
    static void case_##name(void);                                       \
    __attribute__((constructor)) static void register_##name(void)       \
    {                                                                    \
        register_case((struct test_case){#name, case_##name, (flags)}); \
    }                                                                    \
    static void case_##name(void)

/* ---- Ranks ---- */

extern int rank, ranks;
extern bool is_initiator, is_target; /* rank 0, and rank 1 if there is one */
extern const char *nal;              /* what should carry the messages */
extern bool copies_denied;           /* by the runner, in every rank */
extern size_t shortening;           /* what a flood divides its messages by */
extern uint64_t seed;

/* Memory that all ranks share, zero at first. */
extern atomic_ullong *board;
#define BOARD_WORDS 16

/* Waits for every live rank. It calls the library only under --polling. */
void meet(void);
#define barrier() (HERE, meet())

#define BLOCK(mine) for (bool once_ = true, mine_ = (mine); once_; once_ = false, barrier()) \
    for (; mine_; mine_ = false)
#define INITIATOR BLOCK(is_initiator)
#define TARGET BLOCK(is_target)
#define EVERYONE BLOCK(true)

/* These return once the signal has taken effect. A stopped rank resumes by itself
 * after at_most_ms. */
void stop_rank(int victim, int at_most_ms);
void resume_rank(int victim);
void kill_rank(int victim);

/* Makes the kernel refuse this process's cross-process copies from now on. */
void deny_copies(void);

/* Has the kernel hold each of this process's cross-process copies, before it starts,
 * until hook returns. hook runs on a thread of its own. */
void intercept_copies(void (*hook)(void));

/* ---- Checks ---- */

void note_place(const char *place);
[[noreturn]] void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
[[noreturn]] void skip(const char *missing);
void check_code(int got, int wanted, const char *call);
void check_equal(uint64_t got, uint64_t wanted, const char *what);
void check_bytes(const void *got, const void *wanted, size_t n);
void check_filled(const void *got, unsigned char wanted, size_t n);

#define TEXT_(x) #x
#define TEXT(x) TEXT_(x)
#define HERE note_place(__FILE_NAME__ ":" TEXT(__LINE__))
#ifndef __FILE_NAME__
#define __FILE_NAME__ __FILE__
#endif

#define CHECK(condition) (HERE, (condition) ? (void)0 : fail("%s is false", #condition))
#define EQUAL(got, wanted) (HERE, check_equal((uint64_t)(got), (uint64_t)(wanted), #got))
#define RETURNS(code, call) (HERE, check_code((call), (code), #call))
#define OK(call) RETURNS(PTL_OK, call)
#define INVALID(call) RETURNS(PTL_ARG_INVALID, call)
#define SAME(got, wanted, n) (HERE, check_bytes((got), (wanted), (n)))
#define FILLED(got, byte, n) (HERE, check_filled((got), (byte), (n)))

/* Waits, with no call to the library; the case's timeout ends it. */
#define EVENTUALLY(condition) for (HERE; !(condition); sleep_us(50)) atomic_thread_fence(memory_order_seq_cst)

/* Waits likewise until each of n bytes has been seen as wanted. memcmp will not do: it
 * reads a differing byte a second time, and returns 0 if that has just been written. */
#define ARRIVES(got, wanted, n) (HERE, await_bytes((got), (wanted), (n)))
void await_bytes(const volatile void *got, const void *wanted, size_t n);

void sleep_us(long microseconds);
double now(void); /* in seconds */

/* A number below limit, from a sequence that depends only on the seed. */
uint64_t draw(uint64_t limit);

#endif
