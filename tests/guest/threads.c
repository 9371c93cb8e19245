/* Threads, cores and stacks. */
#include "guest.h"

#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <ucontext.h>

#define THREADS 16
#define SHARE (BUFFER / THREADS)

static size_t rounds;

static void *work(void *argument)
{
    size_t me = (size_t)argument;
    ptl_handle_eq_t eq = new_eq(8);
    for (size_t i = 0; i < rounds; i++)
        round_trip(eq, me * SHARE, LEAST(lengths[(i + me) % LENGTHS], SHARE));
    OK(PtlEQFree(eq));
    return nullptr;
}

static void run_threads(void *(*body)(void *))
{
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], nullptr, body, TAG(i)) == 0);
    for (size_t i = 0; i < THREADS; i++)
        CHECK(pthread_join(threads[i], nullptr) == 0);
}

static void open_on_one_core(void)
{
    cpu_set_t allowed, one;
    CHECK(sched_getaffinity(0, sizeof allowed, &allowed) == 0);
    int cpu = -1;
    for (int n = rank % CPU_COUNT(&allowed); n >= 0; n -= CPU_ISSET(cpu, &allowed) != 0)
        cpu++;
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    CHECK(sched_setaffinity(0, sizeof one, &one) == 0);
    open_fixture(nullptr);
    expose();
}

CASE(sixteen_threads_share_one_ni, LENGTHY)
{
    expose();
    rounds = 2 * LENGTHS;
    run_threads(work);
}

CASE(sixteen_threads_share_one_core, UNOPENED | LENGTHY)
{
    open_on_one_core();
    rounds = 2 * LENGTHS;
    run_threads(work);
}

/* Only the progress thread can deliver, on the core that the application never gives up. */
CASE(a_bound_rank_that_spins_on_memory_still_receives, UNOPENED | APART)
{
    volatile unsigned char *arrived = remote;
    open_on_one_core();
    for (size_t i = 0; i < 100; i++) {
        if (i % 2 == (size_t)rank)
            put(.target = process(!rank), .length = 1, .remote_offset = i);
        else
            while (!arrived[i])
                ;
    }
}

static pthread_key_t farewell;
static atomic_int farewells;

static void call_while_ending(void *unused)
{
    (void)unused;
    OK(PtlGetUid(ni, &(ptl_uid_t){0}));
    farewells++;
}

static void *work_and_call_while_ending(void *argument)
{
    pthread_setspecific(farewell, &farewell);
    return work(argument);
}

CASE(threads_come_and_go_and_leave_nothing, ALONE | LENGTHY)
{
    size_t resident = 0;
    expose();
    CHECK(pthread_key_create(&farewell, call_while_ending) == 0);
    rounds = 1;
    for (int wave = 0; wave < 200; wave++) {
        run_threads(work_and_call_while_ending);
        if (wave == 50)
            resident = own_status("VmRSS:");
    }
    EQUAL(farewells, 200 * THREADS);
    CHECK(own_status("VmRSS:") < resident + 8 * KIB);
    CHECK(own_status("VmData:") < 1024 * KIB); /* a signal stack left by each would be three times that */
    CHECK(entries("/proc/self/task") < 50);
}

static ucontext_t scheduler, fibers[4];
static size_t running;

static void fiber(void)
{
    for (size_t me = running;; swapcontext(&fibers[me], &scheduler)) {
        round_trip(initiator_eq, me * SHARE, lengths[rounds++ % LENGTHS] % SHARE);
        put_from_hole();
    }
}

static size_t reads_so_far(void)
{
    size_t reads = 0;
    FILE *file = fopen("/proc/thread-self/io", "r");
    if (!file)
        skip("I/O accounting in the kernel");
    CHECK(fscanf(file, "%*s %*u %*s %*u syscr: %zu", &reads) == 1);
    fclose(file);
    return reads;
}

CASE(calls_from_makecontext_stacks_work_and_read_no_files, ALONE)
{
    expose();
    for (size_t i = 0; i < COUNT(fibers); i++) {
        getcontext(&fibers[i]);
        fibers[i].uc_stack = (stack_t){.ss_sp = new_buffer(64 * KIB), .ss_size = 64 * KIB};
        makecontext(&fibers[i], fiber, 0);
    }
    size_t reads = reads_so_far();
    for (size_t i = 0; i < 1000; i++) {
        running = i % COUNT(fibers);
        swapcontext(&scheduler, &fibers[running]);
    }
    EQUAL(rounds, 1000);
    CHECK(reads_so_far() - reads < 1000); /* glibc reads /proc/self/maps to find the main thread's stack */
}
