/* The host's signals stay the host's. */
#include "guest.h"
#include "spawn.h"

#include <pthread.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

static atomic_int caught;
static sigjmp_buf recovery;

static void count(int number) { caught += number > 0; }

static void recover(int number)
{
    count(number);
    siglongjmp(recovery, 1);
}

static void touch_hole(void) { *(volatile char *)hole() = 1; }

/* Checks that a fault in the host's code reaches recover, by way of so many handlers. */
static void check_recovery(int handlers)
{
    caught = 0;
    if (!sigsetjmp(recovery, 1))
        touch_hole();
    EQUAL(caught, handlers);
}

/* Any call that sets something up looks at the handlers again. */
static void set_something_up(void) { OK(PtlEQFree(new_eq(1))); }

static void set_timer(long microseconds)
{
    CHECK(setitimer(ITIMER_REAL, &(struct itimerval){{0, microseconds}, {0, microseconds}}, nullptr) == 0);
}

/* ---- Handlers ---- */

static const int runtimes_signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGPIPE, SIGURG};

CASE(earlier_handlers_still_run, ALONE | UNOPENED)
{
    for (size_t i = 0; i < COUNT(runtimes_signals); i++)
        handle(runtimes_signals[i], recover, 0);
    open_fixture(nullptr);
    for (volatile size_t i = 0; i < COUNT(runtimes_signals); i++) {
        if (!sigsetjmp(recovery, 1))
            raise(runtimes_signals[i]);
        EQUAL(caught, i + 1);
    }
    check_recovery(1);
    put_from_hole();
    EQUAL(caught, 1);
}

CASE(ignored_and_default_signals_stay_so, ALONE | UNOPENED)
{
    handle(SIGPIPE, SIG_IGN, 0);
    open_fixture(nullptr);
    CHECK(action_of(SIGPIPE).sa_handler == SIG_IGN);
    CHECK(action_of(SIGFPE).sa_handler == SIG_DFL && action_of(SIGURG).sa_handler == SIG_DFL);
    CHECK(action_of(SIGQUIT).sa_handler == SIG_DFL);
}

CASE(a_later_fault_handler_gets_only_the_hosts_faults, 0)
{
    expose();
    handle(SIGSEGV, recover, 0);
    set_something_up();
    INITIATOR put_from_hole();
    EQUAL(caught, 0);
    check_recovery(1);
    round_trip(initiator_eq, 0, LONG);
}

CASE(a_later_bus_handler_gets_only_the_hosts_faults, ALONE)
{
    volatile char *past_the_end = mmap(nullptr, 8, PROT_READ, MAP_SHARED, memfd_create("empty", 0), 0);
    ptl_event_t event;
    expose();
    handle(SIGBUS, recover, 0);
    set_something_up();
    launch(.put_md = new_md(.start = (void *)past_the_end, .length = 8), .ack_req = PTL_NO_ACK_REQ);
    OK(PtlEQWait(initiator_eq, &event));
    EQUAL(event.ni_fail_type, PTL_NI_SEGV);
    if (!sigsetjmp(recovery, 1))
        (void)*past_the_end;
    EQUAL(caught, 1);
}

static void find_late_handlers(ptl_time_t timeout)
{
    ptl_event_t event;
    expose();
    handle(SIGSEGV, recover, 0);
    handle(SIGUSR1, count, SA_RESTART);
    while (action_of(SIGSEGV).sa_handler == recover || !(action_of(SIGUSR1).sa_flags & SA_ONSTACK))
        RETURNS(PTL_EQ_EMPTY, PtlEQPoll(&target_eq, 1, timeout, &event, &(unsigned){0}));
    CHECK(action_of(SIGUSR1).sa_handler == count && action_of(SIGUSR1).sa_flags & SA_RESTART);
    put_from_hole();
    check_recovery(1);
}

CASE(polling_finds_late_handlers, ALONE) { find_late_handlers(0); }
CASE(sleeping_finds_late_handlers, ALONE) { find_late_handlers(100); }

static struct sigaction previous;

static void pass_on(int number, siginfo_t *info, void *context)
{
    count(number);
    previous.sa_sigaction(number, info, context);
}

CASE(a_handler_may_call_or_restore_the_one_before_it, ALONE)
{
    expose();
    handle(SIGSEGV, recover, 0);
    for (int i = 0; i < 100; i++) {
        set_something_up();
        sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = pass_on, .sa_flags = SA_SIGINFO}, &previous);
        set_something_up();
        check_recovery(2);
        put_from_hole();
        sigaction(SIGSEGV, &previous, nullptr);
        check_recovery(1);
    }
}

static void use_stack(int number, size_t size)
{
    volatile char frame[size];
    for (size_t i = 0; i < size; i += 64)
        frame[i] = (char)number;
    count(frame[0]);
}

static void use_much_stack(int number) { use_stack(number, 512 * KIB); }
static void use_some_stack(int number) { use_stack(number, 128 * KIB); }

CASE(a_handler_that_was_moved_to_the_signal_stack_has_room, ALONE)
{
    stack_t stack;
    expose();
    handle(SIGUSR1, use_much_stack, 0);
    set_something_up();
    CHECK(sigaltstack(nullptr, &stack) == 0 && stack.ss_size > 512 * KIB);
    raise(SIGUSR1);
    EQUAL(caught, 1);
    put_from_hole();
}

/* ---- Storms ---- */

/* The handler is installed anew each time, so it nearly always lacks SA_ONSTACK. Without
 * SA_RESTART, every system call that can be interrupted is. */
CASE(a_storm_of_timer_signals_with_a_late_handler, LENGTHY)
{
    expose();
    handle(SIGALRM, use_some_stack, 0);
    set_timer(200);
    for (size_t i = 0; caught < 2000 || i < 4 * LENGTHS; i++) {
        handle(SIGALRM, use_some_stack, 0);
        round_trip(initiator_eq, i % 64, lengths[i % LENGTHS]);
    }
    set_timer(0);
}

CASE(connecting_and_closing_in_a_storm, UNOPENED | LENGTHY)
{
    handle(SIGALRM, count, 0);
    set_timer(100);
    for (int i = 0; i < 10; i++) {
        open_fixture(nullptr);
        expose();
        EVERYONE round_trip(initiator_eq, 0, LONG);
        close_ni();
        PtlFini();
    }
    set_timer(0);
    CHECK(caught > 0);
}

CASE(a_signal_does_not_shorten_a_wait, ALONE)
{
    ptl_event_t event;
    handle(SIGALRM, count, 0);
    set_timer(1000);
    double start = now();
    RETURNS(PTL_EQ_EMPTY, PtlEQPoll(&target_eq, 1, 100, &event, &(unsigned){0}));
    CHECK(now() - start >= 0.1 && caught > 0);
    set_timer(0);
}

CASE(sending_to_a_dead_peer_raises_no_sigpipe, APART)
{
    handle(SIGPIPE, count, 0);
    expose();
    INITIATOR {
        put();
        kill_rank(1);
        for (int i = 0; i < 20; i++)
            launch(.length = i % 2 ? LONG : 8, .kind = PTLX_GET);
        for (int i = 0; i < 20; i++)
            expect(initiator_eq, PTL_EVENT_REPLY, .fail = PTL_NI_UNDELIVERABLE);
    }
    EQUAL(caught, 0);
}

/* ---- Masks ---- */

static void *call_with_signals_blocked(void *unused)
{
    sigset_t mask;
    sigfillset(&mask);
    pthread_sigmask(SIG_SETMASK, &mask, nullptr);
    put_from_hole();
    pthread_sigmask(SIG_SETMASK, nullptr, &mask);
    CHECK(sigismember(&mask, SIGCHLD) && sigismember(&mask, SIGPROF) && sigismember(&mask, SIGRTMIN));
    return unused;
}

CASE(a_thread_keeps_its_mask, ALONE)
{
    pthread_t thread;
    sigset_t mask;
    expose();
    CHECK(pthread_create(&thread, nullptr, call_with_signals_blocked, nullptr) == 0 && pthread_join(thread, nullptr) == 0);
    pthread_sigmask(SIG_SETMASK, nullptr, &mask);
    CHECK(!sigismember(&mask, SIGINT) && !sigismember(&mask, SIGCHLD));
}

/* If one of the engine's threads took a signal, it would be lost or end the process. */
CASE(a_blocked_signal_waits_for_the_host, 0)
{
    const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGALRM, SIGPIPE, SIGURG,
                           SIGCHLD, SIGPROF, SIGRTMIN, SIGRTMAX};
    expose();
    round_trip(initiator_eq, 0, LONG);
    for (size_t i = 0; i < COUNT(numbers); i++) {
        sigset_t one;
        sigemptyset(&one);
        sigaddset(&one, numbers[i]);
        pthread_sigmask(SIG_BLOCK, &one, nullptr);
        kill(getpid(), numbers[i]);
        sleep_us(2000);
        EQUAL(sigtimedwait(&one, nullptr, &(struct timespec){0}), numbers[i]);
    }
}

/* ---- Calls from handlers ---- */

static void wait_for_the_timer(void (*handler)(int), int outcome)
{
    ptl_event_t event;
    handle(SIGALRM, handler, SA_RESTART);
    set_timer(50000);
    RETURNS(outcome, PtlEQWait(target_eq, &event));
    set_timer(0);
}

static void abort_waits(int number)
{
    count(number);
    PtlAbort();
}

CASE(a_handler_may_abort_the_wait_that_it_interrupted, ALONE)
{
    wait_for_the_timer(abort_waits, PTL_ABORTED);
    close_ni();
}

static void *wait_for_the_abort(void *unused)
{
    RETURNS(PTL_ABORTED, PtlEQWait(initiator_eq, &(ptl_event_t){0}));
    return unused;
}

/* The second thread to wait sleeps on a futex, which the kernel may restart. */
CASE(a_handler_may_abort_a_wait_behind_another_threads, ALONE)
{
    sigset_t alarm;
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    pthread_sigmask(SIG_BLOCK, &alarm, nullptr);
    pthread_t first = spawn(wait_for_the_abort, 0);
    pthread_sigmask(SIG_UNBLOCK, &alarm, nullptr);
    sleep_us(DOZE_US);
    wait_for_the_timer(abort_waits, PTL_ABORTED);
    join(first);
    close_ni();
}

static void call_until_refused(int number)
{
    if (PtlGetUid(ni, &(ptl_uid_t){0}) == PTL_FAIL && strstr(PtlXLastError(), "signal handler"))
        abort_waits(number);
}

CASE(any_other_call_from_such_a_handler_is_refused, ALONE)
{
    wait_for_the_timer(call_until_refused, PTL_ABORTED);
    OK(PtlGetUid(ni, &(ptl_uid_t){0}));
    close_ni();
}

static void exit_seven(int number) { exit(number ? 7 : 0); }

static void exit_during_a_call(void)
{
    open_fixture(nullptr);
    expose();
    atexit(PtlFini);
    handle(SIGALRM, exit_seven, 0);
    set_timer(1000 + (long)*board * 97);
    for (;;)
        round_trip(initiator_eq, 0, *board % 2 ? LONG : 8);
}

CASE(a_handler_may_exit_at_any_moment, ALONE | UNOPENED)
{
    for (*board = 0; *board < 30; ++*board)
        EQUAL(in_child(exit_during_a_call), W_EXITCODE(7, 0));
}

/* ---- Crashes ---- */

static void (*mistake)(void);

static void raise_fault(void) { raise(SIGSEGV); }
static void raise_arithmetic(void) { raise(SIGFPE); }

static void overflow_stack(void)
{
    for (size_t size = MIB; size < 1024 * MIB; size *= 2)
        use_stack(1, size);
}

static void write_to_broken_pipe(void)
{
    int ends[2];
    CHECK(pipe(ends) == 0 && close(ends[0]) == 0 && write(ends[1], "x", 1) < 0);
}

static void fault_past_a_one_shot_handler(void)
{
    handle(SIGSEGV, count, SA_RESETHAND);
    set_something_up();
    touch_hole();
}

static void *touch_hole_in_thread(void *unused) { return touch_hole(), unused; }

static void fault_in_another_thread(void)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, nullptr, touch_hole_in_thread, nullptr) == 0 && pthread_join(thread, nullptr) == 0);
}

static void make_mistake(void)
{
    handle(SIGPIPE, SIG_DFL, 0);
    open_fixture(nullptr);
    mistake();
}

CASE(a_host_crash_looks_like_a_host_crash, ALONE | UNOPENED)
{
    static const struct {
        void (*mistake)(void);
        int signal;
    } crashes[] = {
        {touch_hole, SIGSEGV},      {fault_in_another_thread, SIGSEGV},       {raise_fault, SIGSEGV},
        {overflow_stack, SIGSEGV},  {fault_past_a_one_shot_handler, SIGSEGV}, {abort, SIGABRT},
        {raise_arithmetic, SIGFPE}, {write_to_broken_pipe, SIGPIPE},
    };
    for (size_t i = 0; i < COUNT(crashes); i++) {
        mistake = crashes[i].mistake;
        EQUAL(in_child(make_mistake) & ~WCOREFLAG, crashes[i].signal);
        EQUAL(lseek(STDERR_FILENO, 0, SEEK_END), 0); /* the runner's file, in which the runtime wrote nothing */
    }
}
