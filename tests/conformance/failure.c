/* Peers that stop, die, or are not let in. */
#include "fixture.h"
#include "spawn.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define PIECES 8
#define BIG (PIECES * BUFFER)
#define SCRIBBLE 0xee
#define NOBODY (-1)
enum { UNDER_WAY, STOPPED }; /* on the board: the last round to get that far */

/* One end of a big transfer. */
struct end {
    unsigned char *buffer;
    bool sending;
    ptl_handle_eq_t eq;
    ptl_event_kind_t last_event;
};

static struct end prepare_end(ptlx_op_kind_t kind)
{
    static unsigned char *buffer;
    if (!buffer)
        buffer = new_buffer(BIG);
    struct end end = {buffer, is_initiator == (kind == PTLX_PUT), is_initiator ? initiator_eq : target_eq,
                      is_target ? target_event(kind) : kind == PTLX_PUT ? PTL_EVENT_SEND : PTL_EVENT_REPLY};
    for (size_t i = 0; i < PIECES; i++)
        end.sending ? memcpy(buffer + i * BUFFER, pattern, BUFFER) : memset(buffer + i * BUFFER, 0, BUFFER);
    return end;
}

static atomic_uint round_number;
static atomic_bool ambushed;

/* The worst moment to stop: the rank has claimed part of the transfer, and not copied it. */
static void ambush(void)
{
    if (!atomic_exchange(&ambushed, false))
        return;
    board[UNDER_WAY] = round_number;
    while (board[STOPPED] < round_number)
        sleep_us(50);
}

/* Returns, in both ranks, once the first bytes have landed, or the rank to be
 * ambushed (which may be NOBODY) is about to copy across processes. */
static struct end start_transfer(ptlx_op_kind_t kind, int to_ambush)
{
    static bool intercepting;
    struct end end = prepare_end(kind);
    volatile unsigned char *bytes = end.buffer;
    ptl_handle_ct_t ended = new_ct();
    ptl_ct_event_t value;
    if (strcmp(nal, "shm") != 0 || copies_denied)
        to_ambush = NOBODY;
    if (rank == to_ambush && !intercepting)
        intercept_copies(ambush);
    intercepting |= rank == to_ambush;
    round_number++;
    ambushed = rank == to_ambush;
    TARGET post(.start = end.buffer, .length = BIG, .ct = ended,
                .options = PTL_ME_USE_ONCE | PTL_ME_EVENT_UNLINK_DISABLE | PTL_ME_EVENT_CT_COMM);
    if (is_initiator) {
        ptl_handle_md_t md = new_md(.start = end.buffer, .length = BIG);
        launch(.kind = kind, .put_md = md, .get_md = md, .length = BIG, .ack_req = PTL_NO_ACK_REQ);
    }
    while (board[UNDER_WAY] < round_number) {
        OK(PtlCTGet(ended, &value)); /* the other rank may do all the copying */
        if (value.success || (to_ambush == NOBODY && !end.sending && (bytes[0] || bytes[BIG - 1])))
            board[UNDER_WAY] = round_number;
    }
    return end;
}

static void stop_victim(int victim, int at_most_ms)
{
    stop_rank(victim, at_most_ms);
    board[STOPPED] = round_number;
}

/* If the transfer ends in time, checks it, and takes the buffer back by scribbling. */
static bool finish(const struct end *end, ptl_time_t timeout, bool may_fail)
{
    ptl_event_t event;
    int code = PtlEQPoll(&end->eq, 1, timeout, &event, &(unsigned){0});
    if (code == PTL_EQ_EMPTY)
        return false;
    OK(code);
    EQUAL(event.type, end->last_event);
    EQUAL(event.ni_fail_type, may_fail && event.ni_fail_type ? PTL_NI_UNDELIVERABLE : PTL_NI_OK);
    for (size_t i = PIECES; i-- > 0 && event.ni_fail_type == PTL_NI_OK;)
        SAME(end->buffer + i * BUFFER, pattern, BUFFER);
    memset(end->buffer, SCRIBBLE, BIG);
    return true;
}

/* If the survivor is told that its buffer is free while the peer is stopped, the peer
 * must neither write it nor deliver what it then holds. */
static void stop_each_in_turn(ptlx_op_kind_t kind)
{
    for (int round = 0; round < 4; round++) {
        int victim = round % 2;
        /* shm copies its first two long messages across processes, and pipes the next two. */
        struct end end = start_transfer(kind, round < 2 ? victim : NOBODY);
        bool done = false;
        if (rank != victim) {
            stop_victim(victim, 10000);
            done = finish(&end, 100, false);
            resume_rank(victim);
        }
        EVERYONE if (!done) finish(&end, PTL_TIME_FOREVER, false);
        FILLED(end.buffer, SCRIBBLE, BIG);
    }
}

CASE(a_stopped_peer_touches_nothing_after_a_put, APART) { stop_each_in_turn(PTLX_PUT); }
CASE(a_stopped_peer_touches_nothing_after_a_get, APART) { stop_each_in_turn(PTLX_GET); }

/* PtlNIFini may have to wait for the peer, which therefore resumes by itself. */
static void close_while_stopped(ptlx_op_kind_t kind, int victim)
{
    struct end end = start_transfer(kind, victim);
    EVERYONE {
        if (rank == victim) {
            finish(&end, PTL_TIME_FOREVER, true);
            continue;
        }
        stop_victim(victim, 1600);
        finish(&end, 100, false); /* once it has done its own share, PtlNIFini lingers for only a second */
        close_ni();
        memset(end.buffer, SCRIBBLE, BIG);
        resume_rank(victim);
    }
    FILLED(end.buffer, SCRIBBLE, BIG);
}

CASE(closing_while_a_put_target_is_stopped, APART) { close_while_stopped(PTLX_PUT, 1); }
CASE(closing_while_a_put_initiator_is_stopped, APART) { close_while_stopped(PTLX_PUT, 0); }
CASE(closing_while_a_get_target_is_stopped, APART) { close_while_stopped(PTLX_GET, 1); }
CASE(closing_while_a_get_initiator_is_stopped, APART) { close_while_stopped(PTLX_GET, 0); }

static void kill_in_mid_transfer(ptlx_op_kind_t kind, int victim)
{
    struct end end = start_transfer(kind, victim);
    if (rank == victim) {
        finish(&end, PTL_TIME_FOREVER, false);
        pause();
    }
    kill_rank(victim);
    finish(&end, PTL_TIME_FOREVER, true);
    OK(PtlPTFree(ni, PT));
}

CASE(a_put_target_dies_in_mid_transfer, APART) { kill_in_mid_transfer(PTLX_PUT, 1); }
CASE(a_put_initiator_dies_in_mid_transfer, APART) { kill_in_mid_transfer(PTLX_PUT, 0); }
CASE(a_get_target_dies_in_mid_transfer, APART) { kill_in_mid_transfer(PTLX_GET, 1); }
CASE(a_get_initiator_dies_in_mid_transfer, APART) { kill_in_mid_transfer(PTLX_GET, 0); }
CASE(a_peer_in_another_pid_namespace_dies, SHM_ONLY | OWN_PIDS) { kill_in_mid_transfer(PTLX_PUT, 1); }

CASE(rule10_each_operation_on_a_dead_peer_fails_once, APART)
{
    enum { PENDING = 1500 };
    static bool failed[PENDING];
    TARGET post(.options = PTL_ME_EVENT_COMM_DISABLE);
    INITIATOR {
        ptl_handle_ct_t ct = new_ct();
        ptl_handle_md_t md = new_md(.ct_handle = ct, .options = PTL_MD_EVENT_SEND_DISABLE | PTL_MD_EVENT_CT_ACK |
                                                                PTL_MD_EVENT_CT_REPLY);
        put();
        stop_rank(1, 20000);
        for (size_t i = 0; i < PENDING; i++) {
            ptlx_op_kind_t kind = i % (PTLX_SWAP + 1);
            launch(OF_KIND(kind), .put_md = md, .get_md = md, .user_ptr = TAG(i),
                   .length = kind <= PTLX_GET && i % 3 == 0 ? LONG : (size_t)8 << i % 8);
        }
        kill_rank(1);
        for (size_t i = 0; i < PENDING; i++) {
            ptl_event_t event;
            OK(PtlEQWait(initiator_eq, &event));
            EQUAL(event.ni_fail_type, PTL_NI_UNDELIVERABLE);
            CHECK((size_t)event.user_ptr < PENDING && !failed[(size_t)event.user_ptr]);
            failed[(size_t)event.user_ptr] = true;
        }
        expect_count(ct, 0, PENDING);
        OK(PtlMDRelease(md));
        EQUAL(statistic("peers_lost"), 1);
        fails(PTL_NI_UNDELIVERABLE, .kind = PTLX_GET);
    }
}

CASE(rule03_a_claim_on_a_dead_peers_message_ends, APART)
{
    unsigned char *buffer = new_buffer(BIG);
    TARGET post_overflow(.start = buffer, .length = BIG, .options = PTL_ME_EVENT_COMM_DISABLE);
    if (is_initiator) {
        launch(.put_md = new_md(.start = prepare_end(PTLX_PUT).buffer, .length = BIG), .length = BIG);
        pause();
    }
    EVENTUALLY(buffer[0] || buffer[BIG - 1]);
    stop_rank(0, 10000);
    post(.options = PTL_ME_USE_ONCE | PTL_ME_EVENT_UNLINK_DISABLE);
    kill_rank(0);
    finish(&(struct end){buffer, false, target_eq, PTL_EVENT_PUT_OVERFLOW}, PTL_TIME_FOREVER, true);
}

/* Whatever the initiator has set aside for the stopped ranks, it can still reach the target. */
CASE(stopped_peers_do_not_hold_up_the_others, CROWD)
{
    enum { MESSAGES = 300 };
    ptl_handle_ct_t ct = new_ct();
    EVERYONE post(.ct = ct, .options = PTL_ME_EVENT_CT_COMM | PTL_ME_EVENT_COMM_DISABLE);
    INITIATOR {
        ptl_handle_md_t md = new_md(.eq_handle = PTL_EQ_NONE);
        for (int r = ranks - 1; r > 0; r--) {
            put(.target = process(r));
            if (r > 1)
                stop_rank(r, 60000);
            for (size_t i = 0; i < MESSAGES; i++)
                launch(.put_md = md, .target = process(r), .length = i % 100 ? 16 * KIB : LONG,
                       .ack_req = PTL_NO_ACK_REQ);
        }
        get(.length = BUFFER);
        for (int r = 2; r < ranks; r++)
            resume_rank(r);
    }
    if (!is_initiator)
        expect_count(ct, MESSAGES + 1 + is_target, 0);
}

static int open_descriptors(void)
{
    int count = 0;
    DIR *dir = opendir("/proc/self/fd");
    while (readdir(dir))
        count++;
    closedir(dir);
    return count;
}

/* Counts shared mappings, each of which must be of memory that has no name on disk. */
static int shared_mappings(void)
{
    char line[512], rights[8];
    int count = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps)) {
        if (sscanf(line, "%*s %7s", rights) == 1 && strcmp(rights, "rw-s") == 0) {
            CHECK(strstr(line, "(deleted)"));
            count++;
        }
    }
    fclose(maps);
    return count;
}

/* Outside the default and ephemeral ranges, so that no other process takes a freed pid. */
static void use_rare_pids(void) { setenv("PTL_PORT_RANGE", "61000-64999", 1); }

static void use_the_targets_pid(void)
{
    char port[16];
    snprintf(port, sizeof port, "%u", target.phys.pid);
    setenv("PTL_PORT_RANGE", port, 1);
}

CASE(a_dead_peer_leaves_nothing_behind, SHM_ONLY | UNOPENED)
{
    use_rare_pids();
    open_fixture(nullptr); /* the runtime keeps a few descriptors of its own */
    EVERYONE close_ni();
    int descriptors = open_descriptors(), mappings = shared_mappings();
    open_fixture(nullptr);
    int idle_descriptors = open_descriptors();
    EVERYONE post(.options = PTL_ME_EVENT_COMM_DISABLE);
    EVERYONE put(.target = process(!rank), .length = LONG);
    CHECK(shared_mappings() > mappings);
    INITIATOR {
        kill_rank(1);
        EVENTUALLY(open_descriptors() == idle_descriptors);
        close_ni();
        EQUAL(open_descriptors(), descriptors);
        EQUAL(shared_mappings(), mappings);
        use_the_targets_pid();
        OK(PtlNIInit(PTL_IFACE_DEFAULT, ni_kind, PTL_PID_ANY, nullptr, nullptr, &ni));
    }
}

CASE(a_peer_can_come_back_at_the_same_address, APART | UNOPENED)
{
    use_rare_pids();
    for (int round = 0; round < 3; round++) {
        open_fixture(nullptr);
        TARGET post(.options = PTL_ME_EVENT_COMM_DISABLE);
        INITIATOR put(.length = LONG, .put_offset = round);
        TARGET {
            SAME(remote, pattern + round, LONG);
            close_ni();
            use_the_targets_pid();
        }
        INITIATOR {
            fails(PTL_NI_UNDELIVERABLE, .kind = PTLX_GET);
            OK(PtlPTFree(ni, PT));
        }
    }
}

CASE(another_user_is_not_let_in, SHM_ONLY | UNOPENED)
{
    OK(PtlInit()); /* first, since the other user may be unable to read the library */
    if (is_target && setuid(geteuid() + 1) != 0)
        skip("the right to change user");
    open_fixture(nullptr);
    EVERYONE post();
    EVERYONE {
        fails(PTL_NI_UNDELIVERABLE, .target = process(!rank));
        fails(PTL_NI_UNDELIVERABLE, .target = process(!rank), .kind = PTLX_GET, .length = LONG);
    }
    FILLED(remote, 0, 8);
    EQUAL(statistic("messages_received"), 0);
}

CASE(disabling_a_portal_waits_for_accepted_messages, APART)
{
    struct end end = start_transfer(PTLX_PUT, NOBODY);
    if (is_target)
        OK(PtlPTDisable(ni, PT));
    CHECK(finish(&end, is_target ? 0 : PTL_TIME_FOREVER, false));
}

static void *abort_soon(void *unused)
{
    sleep_us(50000);
    PtlAbort();
    return unused;
}

/* The initiator stays stopped for longer than a case may take, unless the call returns. */
CASE(rule17_abort_ends_the_wait_to_disable_a_portal, APART)
{
    struct end end = start_transfer(PTLX_PUT, 0);
    if (is_initiator) {
        finish(&end, PTL_TIME_FOREVER, true);
        return;
    }
    stop_victim(0, 3600000);
    pthread_t aborter = spawn(abort_soon, 0);
    int code = PtlPTDisable(ni, PT);
    join(aborter);
    if (code == PTL_OK) /* the whole message had left before the stop */
        OK(PtlPTFree(ni, PT));
    else
        EQUAL(code, PTL_ABORTED);
    resume_rank(0);
    close_ni();
}
