/* Opening and closing, handles, and limits. */
#include "fixture.h"

#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#define PHYSICAL_ME (PTL_NI_MATCHING | PTL_NI_PHYSICAL)

static int open_ni(unsigned options, ptl_pid_t pid, ptl_handle_ni_t *handle)
{
    return PtlNIInit(PTL_IFACE_DEFAULT, options, pid, NULL, NULL, handle);
}

static void nothing_works(ptl_handle_any_t h)
{
    ptl_event_t event;
    ptl_ct_event_t value;
    RETURNS(PTL_NO_INIT, open_ni(PHYSICAL_ME, PTL_PID_ANY, &h));
    RETURNS(PTL_NO_INIT, PtlNIFini(h));
    RETURNS(PTL_NO_INIT, PtlEQGet(target_eq, &event));
    RETURNS(PTL_NO_INIT, PtlCTGet(h, &value));
    RETURNS(PTL_NO_INIT, PtlCTAlloc(h, &h));
    RETURNS(PTL_NO_INIT, PtlStartBundle(h));
    RETURNS(PTL_NO_INIT, PtlAtomicSync());
    RETURNS(PTL_NO_INIT, try_post());
    for (ptlx_op_kind_t kind = PTLX_PUT; kind <= PTLX_SWAP; kind++)
        RETURNS(PTL_NO_INIT, issue(OP(OF_KIND(kind))));
}

CASE(rule21_references_are_counted, ALONE | UNOPENED)
{
    ptl_handle_ni_t again;
    ptl_ni_limits_t granted;
    PtlFini();
    nothing_works(1);
    open_fixture(NULL);
    OK(PtlInit());
    OK(PtlNIInit(PTL_IFACE_DEFAULT, ni_kind, PTL_PID_ANY, &(ptl_ni_limits_t){.max_mds = 1}, &granted, &again));
    EQUAL(again, ni);
    EQUAL(granted.max_mds, limits.max_mds);
    OK(PtlNIFini(again));
    PtlFini();
    post(.options = PTL_ME_EVENT_COMM_DISABLE);
    put();
    close_ni();
    INVALID(PtlNIFini(ni));
    INVALID(PtlMDRelease(source_md));
    INVALID(PtlEQFree(target_eq));
    PtlFini();
    nothing_works(ni);
}

CASE(rule21_everything_works_again_after_fini, UNOPENED | BOTH_ADDRESSES)
{
    for (int round = 0; round < 4; round++) {
        ptl_handle_md_t old = source_md;
        open_fixture(NULL);
        INVALID(PtlMDRelease(old));
        TARGET post_overflow(.options = PTL_ME_EVENT_COMM_DISABLE);
        INITIATOR put(.length = LONG, .put_offset = round);
        TARGET SAME(remote, pattern + round, LONG);
        OK(issue_triggered(OP(), new_ct(), 1));
        if (round < 3) { /* with entries, a header and a trigger left behind */
            OK(PtlNIInit(PTL_IFACE_DEFAULT, ni_kind, PTL_PID_ANY, NULL, NULL, &ni));
            close_ni();
            PtlFini();
        }
    }
}

CASE(closing_one_ni_leaves_the_others_working, 0)
{
    ptl_handle_ni_t other;
    OK(open_ni(PTL_NI_NO_MATCHING | PTL_NI_PHYSICAL, PTL_PID_ANY, &other));
    CHECK(!PtlHandleIsEqual(other, ni));
    TARGET post(.options = PTL_ME_EVENT_COMM_DISABLE);
    INITIATOR {
        put();
        launch(.length = BUFFER);
        OK(PtlNIFini(other));
        await_op(OP(), PTL_NI_OK);
    }
    TARGET SAME(remote, pattern, BUFFER);
}

static void leave_after_sending(bool by_closing)
{
    enum { MESSAGES = 5000 };
    ptl_handle_ct_t ct = new_ct();
    TARGET post(.ct = ct, .options = PTL_ME_EVENT_CT_COMM | PTL_ME_EVENT_COMM_DISABLE);
    INITIATOR {
        for (size_t i = 0; i < MESSAGES; i++)
            launch(.ack_req = PTL_NO_ACK_REQ, .put_offset = 8 * i, .remote_offset = 8 * i);
        if (by_closing) {
            close_ni();
            continue;
        }
        for (size_t i = 0; i < MESSAGES; i++)
            expect(initiator_eq, PTL_EVENT_SEND);
        exit(0);
    }
    TARGET {
        expect_count(ct, MESSAGES, 0);
        SAME(remote, pattern, 8 * MESSAGES);
    }
}

CASE(unwaited_puts_survive_closing, APART) { leave_after_sending(true); }
CASE(sent_puts_survive_an_exit, APART) { leave_after_sending(false); }

CASE(logging_to_a_broken_pipe_raises_no_signal, ALONE | UNOPENED)
{
    int ends[2], log = dup(STDERR_FILENO);
    sigset_t mask;
    signal(SIGPIPE, SIG_DFL);
    setenv("PTL_LOG_LEVEL", "trace", 1);
    CHECK(pipe(ends) == 0 && close(ends[0]) == 0 && dup2(ends[1], STDERR_FILENO) >= 0);
    open_fixture(NULL);
    fails(PTL_NI_DROPPED);
    dup2(log, STDERR_FILENO);
    CHECK(sigprocmask(SIG_BLOCK, NULL, &mask) == 0 && !sigismember(&mask, SIGPIPE));
}

CASE(a_limit_on_file_size_only_leaves_out_shm, ALONE | UNOPENED)
{
    signal(SIGXFSZ, SIG_DFL);
    CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){MIB, MIB}) == 0);
    setenv("PTL_NALS", "shm", 1);
    OK(PtlInit());
    RETURNS(PTL_FAIL, open_ni(PHYSICAL_ME, PTL_PID_ANY, &ni));
    CHECK(strstr(PtlXLastError(), "ulimit -f"));
    unsetenv("PTL_NALS");
    open_fixture(NULL);
    fails(PTL_NI_DROPPED);
}

CASE(a_second_interface_has_its_own_address, SHM_ONLY | UNOPENED)
{
    ptl_handle_ni_t first, second;
    ptl_process_t address;
    ptl_pt_index_t index;
    setenv("PTL_IFACE_NAME", "lo,lo", 1);
    open_fixture(NULL);
    TARGET {
        OK(PtlNIInit(1, ni_kind, PTL_PID_ANY, NULL, NULL, &second));
        OK(PtlGetPhysId(second, &address));
        CHECK(second != ni && address.phys.pid != target.phys.pid);
        board[0] = address.phys.pid;
        first = ni;
        ni = second;
        OK(PtlPTAlloc(ni, 0, PTL_EQ_NONE, PT, &index));
        post();
        ni = first;
    }
    INITIATOR {
        fails(PTL_NI_DROPPED);
        put(.target = {.phys = {target.phys.nid, (ptl_pid_t)board[0]}}, .length = LONG);
    }
    TARGET SAME(remote, pattern, LONG);
}

CASE(rule23_handles_and_indices_agree_between_processes, EVERY_KIND)
{
    ptl_pt_index_t index;
    INITIATOR board[0] = ni;
    EQUAL(ni, board[0]);
    for (ptl_pt_index_t i = 0; i <= PT; i++) {
        OK(PtlPTAlloc(ni, 0, PTL_EQ_NONE, PTL_PT_ANY, &index));
        EQUAL(index, i + (i == PT));
    }
    OK(PtlPTFree(ni, 2));
    OK(PtlPTAlloc(ni, 0, PTL_EQ_NONE, PTL_PT_ANY, &index));
    EQUAL(index, 2);
}

CASE(identities_and_maps, BOTH_ADDRESSES)
{
    ptl_process_t id, map[MAX_RANKS + 1] = {0}, me = process(rank);
    ptl_size_t size;
    OK(PtlGetId(ni, &id));
    SAME(&id, &me, logical ? sizeof id.rank : sizeof id);
    OK(PtlGetPhysId(ni, &id));
    CHECK(id.phys.pid >= PTL_PID_MAX && id.phys.pid < PTL_PID_ANY);
    if (!logical) {
        INVALID(PtlSetMap(ni, 1, &id));
        INVALID(PtlGetMap(ni, 1, map, &size));
        return;
    }
    OK(PtlGetMap(ni, 0, NULL, &size));
    EQUAL(size, ranks);
    OK(PtlGetMap(ni, COUNT(map), map, &size));
    SAME(&map[rank], &id, sizeof id);
    EQUAL(map[ranks].phys.nid, 0);
    INVALID(issue(OP(.target = {.rank = (ptl_rank_t)ranks})));

    /* A new map, which also names a process that does not exist. */
    memmove(map + 1, map, (size_t)ranks * sizeof id);
    map[0].phys.pid = 1;
    EVERYONE OK(PtlSetMap(ni, (ptl_size_t)ranks + 1, map));
    memset(map, 0, sizeof map);
    OK(PtlGetId(ni, &id));
    EQUAL(id.rank, rank + 1);
    TARGET post(.from = {.rank = 1});
    INITIATOR put(.target = {.rank = (ptl_rank_t)ranks});
    TARGET EQUAL(expect(target_eq, PTL_EVENT_PUT).initiator.rank, 1);
}

CASE(a_logical_ni_starts_with_no_map, ALONE)
{
    ptl_handle_ni_t unmapped;
    ptl_process_t id;
    ptl_size_t size;
    OK(open_ni(PTL_NI_MATCHING | PTL_NI_LOGICAL, PTL_PID_ANY, &unmapped));
    RETURNS(PTL_NO_SPACE, PtlGetMap(unmapped, 1, &id, &size));
    INVALID(PtlGetId(unmapped, &id));
    OK(PtlGetPhysId(unmapped, &id));
    INVALID(PtlSetMap(unmapped, 0, &id));
    ptl_handle_md_t md;
    OK(PtlMDBind(unmapped, &MD(.eq_handle = PTL_EQ_NONE), &md));
    INVALID(issue(OP(.put_md = md, .target = {.rank = 0})));
}

CASE(a_well_known_pid_belongs_to_one_process, SHM_ONLY | UNOPENED)
{
    ptl_process_t id;
    OK(PtlInit());
    INITIATOR { /* other tests on this machine may hold some */
        int code;
        for (board[0] = 500; (code = open_ni(PHYSICAL_ME, (ptl_pid_t)board[0], &ni)) == PTL_PID_IN_USE;)
            board[0]++;
        OK(code);
        OK(PtlGetPhysId(ni, &id));
        EQUAL(id.phys.pid, board[0]);
    }
    TARGET RETURNS(PTL_PID_IN_USE, open_ni(PHYSICAL_ME, (ptl_pid_t)board[0], &ni));
    open_fixture(NULL);
    INITIATOR post(.options = PTL_ME_EVENT_COMM_DISABLE);
    TARGET put(.target = {.phys = {initiator.phys.nid, (ptl_pid_t)board[0]}});
}

/* Otherwise messages for a process that has gone would reach its younger sibling. */
CASE(forked_siblings_do_not_inherit_each_others_pids, CROWD | UNOPENED)
{
    ptl_process_t id;
    int repeats = 0;
    OK(PtlInit());
    for (int r = 0; r < ranks; r++) {
        BLOCK(rank == r) {
            OK(open_ni(PHYSICAL_ME, PTL_PID_ANY, &ni));
            OK(PtlGetPhysId(ni, &id));
            OK(PtlNIFini(ni));
            board[r] = id.phys.pid;
        }
        repeats += r > 0 && board[r] == board[r - 1];
    }
    CHECK(repeats <= 1); /* chance allows one */
}

/* Every call that takes a handle of any kind refuses h. */
static void refused_everywhere(ptl_handle_any_t h)
{
    ptl_event_t event;
    ptl_ct_event_t value = {0};
    ptl_handle_any_t out;
    ptl_process_t id;
    unsigned which;
    int fd;
    INVALID(PtlNIHandle(h, &out));
    INVALID(PtlNIFini(h));
    INVALID(PtlGetId(h, &id));
    INVALID(PtlCTAlloc(h, &out));
    INVALID(PtlEQAlloc(h, 1, &out));
    INVALID(PtlStartBundle(h));
    INVALID(PtlMDRelease(h));
    INVALID(PtlMEUnlink(h));
    INVALID(PtlLEUnlink(h));
    INVALID(PtlEQFree(h));
    INVALID(PtlEQGet(h, &event));
    INVALID(PtlEQWait(h, &event));
    INVALID(PtlEQPoll(&h, 1, 0, &event, &which));
    INVALID(PtlXEQArm(h, &fd));
    INVALID(PtlCTFree(h));
    INVALID(PtlCTGet(h, &value));
    INVALID(PtlCTSet(h, value));
    INVALID(PtlCTInc(h, value));
    INVALID(PtlCTWait(h, 0, &value));
    INVALID(PtlCTPoll(&h, &value.success, 1, 0, &value, &which));
    INVALID(PtlCTCancelTriggered(h));
    INVALID(PtlXCTArm(h, 0, &fd));
    INVALID(issue_triggered(OP(), h, 0));
    for (ptlx_op_kind_t kind = PTLX_PUT; kind <= PTLX_SWAP; kind++)
        INVALID(issue(OP(OF_KIND(kind), .put_md = h, .get_md = h)));
}

enum { MD_KIND, ENTRY_KIND, CT_KIND, EQ_KIND, KINDS };

static ptl_handle_any_t allocate(int kind)
{
    return kind == MD_KIND ? new_md() : kind == ENTRY_KIND ? post() : kind == CT_KIND ? new_ct() : new_eq(1);
}

static int (*const release[KINDS])(ptl_handle_any_t) = {PtlMDRelease, unlink_entry, PtlCTFree, PtlEQFree};

CASE(rule20_stale_and_made_up_handles_are_refused, ALONE | BOTH_LISTS)
{
    ptl_handle_any_t live[KINDS], owner;
    for (int kind = 0; kind < KINDS; kind++) {
        ptl_handle_any_t stale = allocate(kind);
        OK(release[kind](stale));
        live[kind] = allocate(kind);
        CHECK(!PtlHandleIsEqual(stale, live[kind]) && PtlHandleIsEqual(live[kind], live[kind]));
        refused_everywhere(stale);
        OK(PtlNIHandle(live[kind], &owner));
        EQUAL(owner, ni);
        for (int other = 0; other < KINDS; other++)
            if (other != kind)
                INVALID(release[other](live[kind]));
    }
    OK(PtlNIHandle(ni, &owner));
    EQUAL(owner, ni);
    refused_everywhere(0);
    refused_everywhere(PTL_INVALID_HANDLE);
    refused_everywhere(PTL_EQ_NONE);
    refused_everywhere(PTL_CT_NONE);
    for (int i = 0; i < 2000; i++)
        refused_everywhere((ptl_handle_any_t)draw(1ull << 32));
    for (int kind = 0; kind < KINDS; kind++)
        OK(release[kind](live[kind]));
}

/* More than the front can read without the engine. */
CASE(thousands_of_queues_and_counters_keep_apart, ALONE)
{
    enum { OBJECTS = 3000 };
    static ptl_handle_any_t eqs[OBJECTS], cts[OBJECTS];
    for (size_t i = 0; i < OBJECTS; i++) {
        unsigned options = PTL_MD_EVENT_CT_SEND | PTL_MD_EVENT_CT_BYTES;
        ptl_handle_md_t md = new_md(.eq_handle = eqs[i] = new_eq(1), .ct_handle = cts[i] = new_ct(),
                                    .options = options);
        launch(.put_md = md, .length = i, .ack_req = PTL_NO_ACK_REQ);
    }
    for (size_t i = 0; i < OBJECTS; i++) {
        expect(eqs[i], PTL_EVENT_SEND, .mlength = i);
        expect_count(cts[i], i, 0);
        OK(PtlEQFree(eqs[i]));
        OK(PtlCTFree(cts[i]));
    }
}

CASE(rule20_a_handle_is_not_soon_reissued, ALONE | LENGTHY)
{
    ptl_handle_ct_t first = new_ct(), next;
    OK(PtlCTFree(first));
    for (int i = 0; i < 1 << 24; i++) {
        if (PtlCTAlloc(ni, &next) != PTL_OK || PtlCTFree(next) != PTL_OK)
            fail("allocation %d failed: %s", i, PtlXLastError());
        if (next == first || next == 0 || next == PTL_CT_NONE || next == PTL_EQ_NONE || next == PTL_INVALID_HANDLE)
            fail("allocation %d has the handle %#x", i, next);
    }
}

CASE(rule22_default_and_huge_limits, ALONE)
{
    ptl_ni_limits_t huge = {INT_MAX, INT_MAX,  INT_MAX,  INT_MAX,  INT_MAX,  INT_MAX,  INT_MAX,  INT_MAX,
                            INT_MAX, LONG_MAX, LONG_MAX, LONG_MAX, LONG_MAX, LONG_MAX, LONG_MAX, UINT_MAX};
    ptl_ni_limits_t granted[3] = {limits};
    ptl_handle_ni_t other;
    OK(PtlNIInit(0, PTL_NI_NO_MATCHING | PTL_NI_LOGICAL, PTL_PID_ANY, &huge, &granted[1], &other));
    OK(PtlNIInit(0, PTL_NI_MATCHING | PTL_NI_LOGICAL, PTL_PID_ANY, &(ptl_ni_limits_t){0}, &granted[2], &other));
    SAME(&granted[2].max_msg_size, &limits.max_msg_size, 6 * sizeof(ptl_size_t));
    SAME(&granted[2], &limits, 9 * sizeof(int));
    for (const ptl_ni_limits_t *l = granted; l < granted + 2; l++) {
        CHECK(l->max_unexpected_headers >= 1000000 && l->max_triggered_ops >= 100000);
        CHECK(l->max_entries >= 65536 && l->max_list_size >= 65536 && l->max_mds >= 1024);
        CHECK(l->max_cts >= 1024 && l->max_eqs >= 256 && l->max_pt_index >= 63 && l->max_iovecs == 1024);
        CHECK(l->max_msg_size > 1ull << 32 && l->max_atomic_size == l->max_waw_ordered_size);
        CHECK(l->max_volatile_size >= 32 && l->max_volatile_size <= l->max_atomic_size && l->max_atomic_size % 32 == 0);
        CHECK(l->max_fetch_atomic_size >= 32 && l->max_atomic_size < LONG_MAX);
        EQUAL(l->features, PTL_TARGET_BIND_INACCESSIBLE);
    }
}

CASE(rule22_small_limits_are_granted_and_enforced, ALONE | UNOPENED | BOTH_LISTS)
{
    ptl_ni_limits_t small = {5, 6, 4, 3, 5, 9, 2, 3, 2, 100, 32, 16, 24, 40, 8, 0};
    ptl_iovec_t pieces[3] = {{source, 1}, {source, 1}, {source, 1}};
    ptl_handle_any_t h;
    ptl_pt_index_t index;
    open_fixture(&small);
    SAME(&limits, &small, 9 * sizeof(int));
    SAME(&limits.max_msg_size, &small.max_msg_size, 6 * sizeof(ptl_size_t));

    INVALID(PtlMDBind(ni, &MD(.start = pieces, .length = 3, .options = PTL_IOVEC), &h));
    INVALID(try_post(.start = pieces, .length = 3, .options = PTL_IOVEC));
    new_md(.start = pieces, .length = 2, .options = PTL_IOVEC);
    ptl_handle_any_t last[KINDS] = {new_md(), post(), new_ct(), new_eq(1)};
    ptl_handle_ct_t ct = new_ct();
    new_ct();
    new_eq(1);

    INVALID(PtlPTAlloc(ni, 0, PTL_EQ_NONE, 10, &index));
    for (int i = 0; i < 9; i++)
        OK(PtlPTAlloc(ni, 0, PTL_EQ_NONE, PTL_PT_ANY, &index));
    RETURNS(PTL_PT_FULL, PtlPTAlloc(ni, 0, PTL_EQ_NONE, PTL_PT_ANY, &index));
    post();
    post_overflow();
    RETURNS(PTL_LIST_TOO_LONG, try_post());
    post(.pt = 0);
    post(.pt = 0);

    for (int round = 0; round < 2; round++) {
        RETURNS(PTL_NO_SPACE, PtlMDBind(ni, &MD(), &h));
        RETURNS(PTL_NO_SPACE, try_post(.pt = 1));
        RETURNS(PTL_NO_SPACE, PtlCTAlloc(ni, &h));
        RETURNS(PTL_NO_SPACE, PtlEQAlloc(ni, 1, &h));
        for (int kind = 0; kind < KINDS; kind++) {
            OK(release[kind](last[kind]));
            last[kind] = allocate(kind);
        }
        OK(PtlTriggeredCTInc(last[CT_KIND], (ptl_ct_event_t){1, 0}, ct, 1));
        OK(PtlTriggeredCTSet(last[CT_KIND], (ptl_ct_event_t){1, 0}, ct, 1));
        for (ptlx_op_kind_t kind = PTLX_PUT; kind <= PTLX_SWAP; kind++)
            RETURNS(PTL_NO_SPACE, issue_triggered(OP(OF_KIND(kind)), ct, 1));
        OK(round ? PtlCTCancelTriggered(ct) : PtlCTSet(ct, (ptl_ct_event_t){1, 0}));
        OK(PtlCTSet(ct, (ptl_ct_event_t){0, 0}));
    }
    OK(issue_triggered(OP(), ct, 1));

    static const ptl_size_t longest[] = {100, 100, 32, 16, 16};
    for (ptlx_op_kind_t kind = PTLX_PUT; kind <= PTLX_SWAP; kind++) {
        succeeds(OF_KIND(kind), .pt_index = 0, .datatype = PTL_INT8_T, .length = longest[kind]);
        INVALID(issue(OP(OF_KIND(kind), .pt_index = 0, .datatype = PTL_INT8_T, .length = longest[kind] + 1)));
    }
}
