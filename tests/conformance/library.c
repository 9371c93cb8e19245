/* Opening and closing the library and its NIs, and who a process is. */
#include "fixture.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#define PHYSICAL_ME (PTL_NI_MATCHING | PTL_NI_PHYSICAL)

static int open_ni(unsigned options, ptl_pid_t pid, ptl_handle_ni_t *handle)
{
    return PtlNIInit(PTL_IFACE_DEFAULT, options, pid, nullptr, nullptr, handle);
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
    open_fixture(nullptr);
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
        open_fixture(nullptr);
        INVALID(PtlMDRelease(old));
        TARGET post_overflow(.options = PTL_ME_EVENT_COMM_DISABLE);
        INITIATOR put(.length = LONG, .put_offset = round);
        TARGET SAME(remote, pattern + round, LONG);
        OK(issue_triggered(OP(), new_ct(), 1));
        if (round < 3) { /* with entries, a header and a trigger left behind */
            OK(PtlNIInit(PTL_IFACE_DEFAULT, ni_kind, PTL_PID_ANY, nullptr, nullptr, &ni));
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
    open_fixture(nullptr);
    fails(PTL_NI_DROPPED);
    dup2(log, STDERR_FILENO);
    CHECK(sigprocmask(SIG_BLOCK, nullptr, &mask) == 0 && !sigismember(&mask, SIGPIPE));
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
    open_fixture(nullptr);
    fails(PTL_NI_DROPPED);
}

CASE(a_second_interface_has_its_own_address, SHM_ONLY | UNOPENED)
{
    ptl_handle_ni_t first, second;
    ptl_process_t address;
    ptl_pt_index_t index;
    setenv("PTL_IFACE_NAME", "lo,lo", 1);
    open_fixture(nullptr);
    TARGET {
        OK(PtlNIInit(1, ni_kind, PTL_PID_ANY, nullptr, nullptr, &second));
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
    OK(PtlGetMap(ni, 0, nullptr, &size));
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
    open_fixture(nullptr);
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
