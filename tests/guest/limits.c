/* The limits in docs/api.md, each at its value and one past it, under a cap on memory;
 * and what happens if the cap comes first. */
#include "guest.h"

#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/resource.h>

#define MILLION 1048576
#define GIB (1024 * MIB)

/* The call fails with this code, and a reason that holds these words. */
#define REFUSED(code, words, call) (RETURNS(code, call), check_reason(words))

static void check_reason(const char *words)
{
    if (!strstr(PtlXLastError(), words))
        fail("the reason, \"%s\", lacks \"%s\"", PtlXLastError(), words);
}

/* Lets the process have so much more of RLIMIT_DATA or RLIMIT_AS. */
static void cap(int resource, size_t more)
{
    struct rlimit limit;
    CHECK(getrlimit(resource, &limit) == 0);
    limit.rlim_cur = own_status(resource == RLIMIT_AS ? "VmSize:" : "VmData:") * KIB + more;
    CHECK(setrlimit(resource, &limit) == 0);
}

/* Each new thread counts against the caps, with a stack as large as ulimit -s and an arena of malloc's. */
static void fix_threads(void)
{
    pthread_attr_t attributes;
    CHECK(mallopt(M_ARENA_MAX, 1));
    CHECK(pthread_attr_init(&attributes) == 0 && pthread_attr_setstacksize(&attributes, 8 * MIB) == 0);
    CHECK(pthread_setattr_default_np(&attributes) == 0);
}

static void open_capped(int resource, size_t more)
{
    fix_threads();
    open_fixture(nullptr);
    cap(resource, more);
}

static void still_works(void)
{
    TARGET replace_portal(0, target_eq);
    expose();
    INITIATOR round_trip(initiator_eq, 0, LONG);
}

/* ---- Counts. Each of these makes one more of something. ---- */

static ptl_handle_any_t latest;
static ptl_handle_ct_t gate;
static ptl_iovec_t pieces[1025];
#define PIECES(n) .start = pieces, .length = (n), .options = PTL_IOVEC

static int add_md(void) { return PtlMDBind(ni, &MD(), &latest); }
static int add_vector(void) { return PtlMDBind(ni, &MD(PIECES(1024)), &latest); }
static int add_ct(void) { return PtlCTAlloc(ni, &latest); }
static int add_eq(void) { return PtlEQAlloc(ni, 1, &latest); }
static int add_portal(void) { return PtlPTAlloc(ni, 0, PTL_EQ_NONE, PTL_PT_ANY, &latest); }
static int add_trigger(void) { return issue_triggered(OP(), gate, 1); }

static int add_entry(void)
{
    static uint64_t bits;
    return append_entry(ENTRY(.pt = SPARE_PT, .bits = ++bits), &latest);
}

static void prepare(void)
{
    ptl_pt_index_t index;
    OK(PtlPTAlloc(ni, 0, PTL_EQ_NONE, SPARE_PT, &index));
    gate = new_ct();
    for (size_t i = 0; i < COUNT(pieces); i++)
        pieces[i] = (ptl_iovec_t){source + i, 1};
}

/* Returns how many there was room for. */
static size_t fill(int (*add)(void), int code, const char *words)
{
    size_t count = 0;
    int answer;
    while ((answer = add()) == PTL_OK)
        count++;
    REFUSED(code, words, answer);
    return count;
}

/* The harness and prepare have some already. */
#define COUNT_LIMIT(name, add, most, taken, memory, code, words) \
    CASE(limit_##name, ALONE | UNOPENED | LENGTHY)                 \
    {                                                              \
        open_capped(RLIMIT_DATA, memory);                          \
        prepare();                                                 \
        EQUAL(fill(add, code, words) + (taken), most);             \
    }

COUNT_LIMIT(entries, add_entry, MILLION, 0, GIB, PTL_NO_SPACE, "max_entries of 1048576")
COUNT_LIMIT(descriptors, add_md, MILLION, 2, 512 * MIB, PTL_NO_SPACE, "max_mds of 1048576")
COUNT_LIMIT(counters, add_ct, MILLION, 1, GIB, PTL_NO_SPACE, "max_cts of 1048576")
COUNT_LIMIT(triggers, add_trigger, 262144, 0, 512 * MIB, PTL_NO_SPACE, "max_triggered_ops of 262144")
COUNT_LIMIT(queues, add_eq, 4096, 3, 1536 * MIB, PTL_NO_SPACE, "max_eqs of 4096")
COUNT_LIMIT(portals, add_portal, 1024, 2, 256 * MIB, PTL_PT_FULL, "1024 portals")

/* Returns how many headers there was room for, and leaves none. */
static size_t fill_unexpected(void)
{
    ptl_handle_ct_t claimed = new_ct();
    ptl_handle_md_t silent = new_md(.eq_handle = PTL_EQ_NONE);
    post_overflow(.pt = SPARE_PT);
    size_t sent = 0;
    for (; statistic("drop_no_header_space") == 0; sent += 4096)
        for (int i = 0; i < 4096; i++)
            launch(.put_md = silent, .pt_index = SPARE_PT, .match_bits = sent + i, .ack_req = PTL_NO_ACK_REQ);
    fails(PTL_NI_DROPPED, .pt_index = SPARE_PT);
    size_t kept = sent + 1 - statistic("drop_no_header_space");
    search(PTL_SEARCH_DELETE, .pt = SPARE_PT, .ignore = ALL_BITS, .ct = claimed, .options = PTL_ME_EVENT_CT_OVERFLOW);
    expect_count(claimed, kept, 1);
    put(.pt_index = SPARE_PT);
    return kept;
}

CASE(limit_unexpected_headers, ALONE | UNOPENED | LENGTHY)
{
    open_capped(RLIMIT_DATA, GIB);
    prepare();
    EQUAL(fill_unexpected(), MILLION);
}

/* ---- Sizes ---- */

CASE(limit_queue_size, ALONE | UNOPENED)
{
    open_capped(RLIMIT_DATA, 3 * GIB);
    REFUSED(PTL_NO_SPACE, "at most 16777216 events", PtlEQAlloc(ni, 16777217, &latest));
    ptl_handle_eq_t longest = new_eq(16777216);
    REFUSED(PTL_NO_SPACE, "memory", PtlEQAlloc(ni, 16777216, &latest));
    expose();
    round_trip(longest, 0, 8);
}

CASE(limit_portal_index, UNOPENED)
{
    open_capped(RLIMIT_DATA, 256 * MIB);
    REFUSED(PTL_ARG_INVALID, "max_pt_index of 1023", PtlPTAlloc(ni, 0, PTL_EQ_NONE, 1024, &latest));
    OK(PtlPTAlloc(ni, 0, PTL_EQ_NONE, 1023, &latest));
    TARGET post(.pt = 1023);
    INITIATOR put(.pt_index = 1023);
    REFUSED(PTL_ARG_INVALID, "1023", issue(OP(.pt_index = 1024)));
}

CASE(limit_iovecs, UNOPENED)
{
    const size_t piece = BUFFER / 1024;
    open_capped(RLIMIT_DATA, 256 * MIB);
    for (size_t i = 0; i < COUNT(pieces); i++)
        pieces[i] = (ptl_iovec_t){remote + i * piece, piece};
    REFUSED(PTL_ARG_INVALID, "max_iovecs of 1024", try_post(PIECES(1025)));
    TARGET post(PIECES(1024) | PTL_ME_EVENT_COMM_DISABLE);
    for (size_t i = 0; i < COUNT(pieces); i++)
        pieces[i].iov_base = source + i * piece;
    REFUSED(PTL_ARG_INVALID, "max_iovecs of 1024", PtlMDBind(ni, &MD(PIECES(1025)), &latest));
    INITIATOR put(.put_md = new_md(PIECES(1024)), .length = BUFFER);
    TARGET SAME(remote, pattern, BUFFER);
}

/* The entry truncates them, since no test has the memory or the time for it all. */
CASE(limit_message_size, UNOPENED)
{
    const ptl_size_t most = 4096 * GIB;
    open_capped(RLIMIT_DATA, 256 * MIB);
    expose();
    INITIATOR for (ptlx_op_kind_t kind = PTLX_PUT; kind <= PTLX_GET; kind++) {
        ptlx_op_t op = OP(.kind = kind, .length = most + 1, .put_md = new_md(.length = most + 1),
                          .get_md = new_md(.start = sink, .length = most + 1));
        REFUSED(PTL_ARG_INVALID, "max_msg_size of 4398046511104", issue(op));
        op.length = most;
        OK(issue(op));
        if (kind == PTLX_PUT)
            expect(initiator_eq, PTL_EVENT_SEND);
        expect(initiator_eq, kind == PTLX_PUT ? PTL_EVENT_ACK : PTL_EVENT_REPLY, .mlength = BUFFER);
    }
    INITIATOR SAME(sink, pattern, BUFFER);
}

CASE(limit_atomic_sizes, UNOPENED)
{
    const size_t most = 16 * KIB;
    open_capped(RLIMIT_DATA, 256 * MIB);
    expose();
    INITIATOR for (ptlx_op_kind_t kind = PTLX_ATOMIC; kind <= PTLX_SWAP; kind++) {
        ptlx_op_t op = OP(OF_KIND(kind), .datatype = PTL_UINT8_T, .length = most + 1, .remote_offset = kind * most);
        REFUSED(PTL_ARG_INVALID, "atomic_size of 16384", issue(op));
        op.length = most;
        complete_op(op, PTL_NI_OK);
    }
    TARGET for (ptlx_op_kind_t kind = PTLX_ATOMIC; kind <= PTLX_SWAP; kind++) SAME(remote + kind * most, pattern, most);
}

CASE(limit_unreliable_puts, APART | UNOPENED)
{
    const size_t most = 32 * KIB;
    open_capped(RLIMIT_DATA, 256 * MIB);
    TARGET post();
    INITIATOR for (size_t length = most + 1; length >= most; length--) {
        launch(.put_md = new_md(.options = PTL_MD_UNRELIABLE), .ack_req = PTL_NO_ACK_REQ, .length = length);
        expect(initiator_eq, PTL_EVENT_SEND);
    }
    bool lossy = strcmp(nal, "udp") == 0;
    INITIATOR EQUAL(statistic("drop_oversized"), lossy);
    TARGET {
        for (int i = lossy; i < 2; i++)
            expect(target_eq, PTL_EVENT_PUT);
        SAME(remote, pattern, most + !lossy);
    }
}

CASE(limit_interfaces_and_pids, ALONE | UNOPENED)
{
    ptl_process_t id;
    setenv("PTL_IFACE_NAME", "lo,lo,lo,lo,lo,lo,lo,lo,lo", 1);
    open_capped(RLIMIT_DATA, 256 * MIB);
    REFUSED(PTL_ARG_INVALID, "past the last, 7", PtlNIInit(8, ni_kind, PTL_PID_ANY, nullptr, nullptr, &latest));
    REFUSED(PTL_ARG_INVALID, "PTL_PID_MAX (1024)", PtlNIInit(1, ni_kind, 1024, nullptr, nullptr, &latest));
    for (ptl_interface_t iface = 1; iface < 8; iface++)
        OK(PtlNIInit(iface, ni_kind, 1016 + iface, nullptr, nullptr, &latest));
    OK(PtlGetPhysId(latest, &id));
    EQUAL(id.phys.pid, 1023);
}

static void ignore(int number) { (void)number; }

/* Actions that differ only in their flags count apart. The default action is the first. */
CASE(limit_fault_handlers, ALONE)
{
    for (int i = 1; i <= 16; i++) {
        int flags = (i & 1 ? SA_RESTART : 0) | (i & 2 ? SA_NODEFER : 0) | (i & 4 ? SA_RESETHAND : 0);
        handle(SIGSEGV, ignore, flags | (i & 8 ? SA_ONSTACK : 0));
        OK(PtlEQFree(new_eq(1)));
        while (i < 16 && action_of(SIGSEGV).sa_handler == ignore) /* another thread's review was under way */
            OK(PtlEQFree(new_eq(1)));
    }
    CHECK(action_of(SIGSEGV).sa_handler == ignore);
}

/* ---- Too little memory for the limit ---- */

#define SCARCE (160 * MIB)

/* What was refused is granted again once the NI has been closed. */
static void exhaust(int resource, int (*add)(void))
{
    open_capped(resource, SCARCE);
    for (int round = 0; round < 2; round++) {
        prepare();
        CHECK(fill(add, PTL_NO_SPACE, "memory") > 100);
        close_ni();
        PtlFini();
        open_fixture(nullptr);
    }
    still_works();
}

CASE(no_memory_for_entries, ALONE | UNOPENED | LENGTHY) { exhaust(RLIMIT_DATA, add_entry); }
CASE(no_address_space_for_entries, ALONE | UNOPENED | LENGTHY) { exhaust(RLIMIT_AS, add_entry); }
CASE(no_memory_for_descriptors, ALONE | UNOPENED | LENGTHY) { exhaust(RLIMIT_DATA, add_md); }
CASE(no_memory_for_iovecs, ALONE | UNOPENED | LENGTHY) { exhaust(RLIMIT_DATA, add_vector); }
CASE(no_memory_for_counters, ALONE | UNOPENED | LENGTHY) { exhaust(RLIMIT_DATA, add_ct); }
CASE(no_memory_for_triggers, ALONE | UNOPENED | LENGTHY) { exhaust(RLIMIT_DATA, add_trigger); }
CASE(no_memory_for_queues, ALONE | UNOPENED | LENGTHY) { exhaust(RLIMIT_DATA, add_eq); }

CASE(no_memory_for_unexpected_headers, ALONE | UNOPENED | LENGTHY)
{
    open_capped(RLIMIT_DATA, SCARCE);
    prepare();
    CHECK(fill_unexpected() < MILLION);
}

CASE(no_memory_for_a_map, ALONE | UNOPENED)
{
    ptl_process_t *map = new_buffer(GIB);
    ptl_size_t size;
    open_capped(RLIMIT_DATA, SCARCE);
    OK(PtlNIInit(PTL_IFACE_DEFAULT, PTL_NI_MATCHING | PTL_NI_LOGICAL, PTL_PID_ANY, nullptr, nullptr, &latest));
    OK(PtlSetMap(latest, MILLION, map));
    REFUSED(PTL_NO_SPACE, "memory", PtlSetMap(latest, GIB / sizeof *map, map));
    REFUSED(PTL_ARG_INVALID, "more than 4294967295", PtlSetMap(latest, 1ull << 32, map));
    OK(PtlGetMap(latest, 1, map, &size));
    EQUAL(size, MILLION);
}

CASE(no_memory_for_the_runtime, ALONE | UNOPENED)
{
    fix_threads();
    cap(RLIMIT_DATA, 16 * MIB);
    REFUSED(PTL_FAIL, "ulimit -d", PtlInit());
    cap(RLIMIT_DATA, 257 * MIB);
    open_fixture(nullptr);
    still_works();
}
