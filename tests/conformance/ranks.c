/* The processes of one case. A supervisor forks them before any has loaded the
 * engine, signals them when asked, and ends them all if one fails or time is up.
 * They meet through shared memory, so they may be in any namespaces. */
#include "runner.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum state { RUNNING, STOPPED, GONE };

static struct {
    atomic_uint changes; /* a futex, bumped after any change to arrivals or state */
    atomic_ullong board[BOARD_WORDS];
    ptl_process_t addresses[MAX_RANKS];
    struct {
        alignas(64) _Atomic(const char *) place;
        alignas(64) atomic_uint arrivals;
        _Atomic enum state state;
    } ranks[MAX_RANKS];
} *shared;

struct request {
    int victim, signal, resume_after_ms;
};

int rank, ranks;
bool is_initiator, is_target;
atomic_ullong *board;
thread_local const char *last_place = "set-up";
static int requests[2]; /* a pipe to the supervisor */

ptl_process_t *address_book(void) { return shared->addresses; }

void note_place(const char *place)
{
    last_place = place;
    atomic_store_explicit(&shared->ranks[rank].place, place, memory_order_relaxed);
}

static void announce_change(void)
{
    shared->changes++;
    syscall(SYS_futex, &shared->changes, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
}

void meet(void)
{
    if (ranks == 1)
        return;
    unsigned arrivals = ++shared->ranks[rank].arrivals;
    announce_change();
    for (int other = 0; other < ranks;) {
        unsigned changes = shared->changes;
        if (shared->ranks[other].arrivals >= arrivals || shared->ranks[other].state == GONE)
            other++;
        else if (polling && poll_library())
            sched_yield();
        else
            syscall(SYS_futex, &shared->changes, FUTEX_WAIT, changes, nullptr, nullptr, 0);
    }
}

static void ask(struct request request, enum state outcome)
{
    if (write(requests[1], &request, sizeof request) != sizeof request)
        fail("asking the supervisor: %s", strerror(errno));
    while (shared->ranks[request.victim].state != outcome)
        sleep_us(50);
}

void stop_rank(int victim, int at_most_ms) { ask((struct request){victim, SIGSTOP, at_most_ms}, STOPPED); }
void resume_rank(int victim) { ask((struct request){victim, SIGCONT, 0}, RUNNING); }
void kill_rank(int victim) { ask((struct request){victim, SIGKILL, 0}, GONE); }

[[noreturn]] static void become_rank(const struct test_case *c, unsigned kind, const sigset_t *mask)
{
    const struct side *side = &sides[rank % 2];
    is_initiator = rank == 0;
    is_target = rank == 1 || ranks == 1;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    sigprocmask(SIG_SETMASK, mask, nullptr);
    setenv("PTL_IFACE_NAME", "lo", 1);
    setenv("PTL_NALS", nal, 1);
    setenv("PTL_KEY", "conformance", 1); /* so that no key file is made */
    for (int i = 0; i < side->setting_count; i++)
        putenv(side->settings[i]);
    if (side->netns) {
        int fd = open(side->netns, O_RDONLY);
        if (fd < 0 || setns(fd, CLONE_NEWNET) != 0)
            fail("entering %s: %s", side->netns, strerror(errno));
        close(fd);
    }
    if (copies_denied)
        deny_copies();
    run_rank(c, kind);
    exit(0);
}

static pid_t pids[MAX_RANKS];
static bool doomed[MAX_RANKS];

static void set_state(int r, enum state state)
{
    shared->ranks[r].state = state;
    announce_change();
}

static void obey(struct request request)
{
    if (shared->ranks[request.victim].state == GONE)
        return;
    doomed[request.victim] |= request.signal == SIGKILL;
    kill(pids[request.victim], request.signal);
    if (request.signal == SIGCONT)
        set_state(request.victim, RUNNING);
}

/* Notes the ranks that have stopped or ended. Returns the case's exit status, or -1. */
static int reap(void)
{
    int live = 0;
    for (int r = 0; r < ranks; r++) {
        int status;
        if (shared->ranks[r].state != GONE && waitpid(pids[r], &status, WNOHANG | WUNTRACED) > 0) {
            if (WIFEXITED(status) && status != 0) {
                pids[r] = 0;
                return WEXITSTATUS(status);
            }
            if (WIFSIGNALED(status) && !doomed[r]) {
                pids[r] = 0;
                warnx("rank %d died of signal %d after %s", r, WTERMSIG(status), shared->ranks[r].place);
                return 1;
            }
            set_state(r, WIFSTOPPED(status) ? STOPPED : GONE);
        }
        live += shared->ranks[r].state != GONE;
    }
    return live > 0 ? -1 : 0;
}

static int watch(int child_signals, double deadline)
{
    struct request resumption = {.signal = SIGCONT};
    double resume_at = deadline;
    int status;
    while ((status = reap()) < 0) {
        if (now() >= deadline) {
            for (int r = 0; r < ranks; r++)
                warnx("timed out with rank %d at %s", r, shared->ranks[r].place);
            return 1;
        }
        if (now() >= resume_at) {
            obey(resumption);
            resume_at = deadline;
        }
        struct pollfd fds[] = {{requests[0], POLLIN, 0}, {child_signals, POLLIN, 0}};
        struct request request;
        struct signalfd_siginfo info;
        poll(fds, COUNT(fds), abs((int)((resume_at - now()) * 1000)) + 1);
        if (fds[0].revents && read(requests[0], &request, sizeof request) > 0) {
            obey(request);
            resumption.victim = request.victim;
            resume_at = request.signal == SIGSTOP ? LEAST(deadline, now() + request.resume_after_ms / 1e3) : deadline;
        }
        if (fds[1].revents && read(child_signals, &info, sizeof info) < 0)
            err(1, "reading a signal");
    }
    return status;
}

int supervise(const struct test_case *c, unsigned kind)
{
    sigset_t child_signal, mask;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    sigemptyset(&child_signal);
    sigaddset(&child_signal, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child_signal, &mask);
    shared = mmap(nullptr, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int child_signals = signalfd(-1, &child_signal, 0);
    if (shared == MAP_FAILED || child_signals < 0 || pipe(requests) != 0)
        err(1, "preparing the ranks");
    board = shared->board;
    ranks = strcmp(nal, "self") == 0 ? 1 : c->flags & CROWD ? MAX_RANKS : 2;
    for (rank = 0; rank < ranks; rank++) {
        shared->ranks[rank].place = "set-up";
        pid_t pid = c->flags & OWN_PIDS ? (pid_t)syscall(SYS_clone, CLONE_NEWPID | SIGCHLD, 0, 0, 0, 0) : fork();
        if (pid == 0)
            become_rank(c, kind, &mask);
        if (pid < 0 && errno == EPERM)
            skip("the right to make PID namespaces");
        if (pid < 0)
            err(1, "starting rank %d", rank);
        pids[rank] = pid;
    }
    int status = watch(child_signals, now() + timeout_seconds * (c->flags & LENGTHY ? 4 : 1));
    for (int r = 0; r < ranks; r++)
        if (shared->ranks[r].state != GONE && pids[r] && kill(pids[r], SIGKILL) == 0)
            waitpid(pids[r], nullptr, 0);
    return status;
}
