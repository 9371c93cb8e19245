/* Usage: soak SECONDS SEED, with the NAL in PTL_NALS.
 *
 * Eight ranks exchange checked traffic while they are stopped, killed and restarted, or
 * close and reopen, at the same address or a new one. No operation may hang, and the
 * ranks that are never killed must not grow. */
#include "soak.h"

#include <signal.h>
#include <sys/wait.h>

enum {
    TICK_US = 10000,
    TICKS_PER_SECOND = 1000000 / TICK_US,
    HANG = 20 * TICKS_PER_SECOND, /* less than PTL_TIMEOUT, which would hide one */
    SURVIVORS = 2,                /* rank 0 is only ever stopped, and rank 1 also reopens */
};

struct world *world;
static pid_t pids[RANKS];

static void tick(void)
{
    usleep(TICK_US);
    unsigned now = ++world->tick;
    REQUIRE(reap() == 0, "a rank has left early");
    for (int r = 0; r < RANKS; r++)
        for (int slot = 0; slot < WINDOW; slot++) {
            unsigned since = world->members[r].since[slot];
            REQUIRE(!since || now - since < HANG, "an operation of rank %d (process %d) hangs", r, pids[r]);
        }
}

static void pass(uint64_t ticks)
{
    while (ticks--)
        tick();
}

static void await_life(int r)
{
    for (int waited = 0; world->members[r].life % 2 == 0; tick())
        REQUIRE(++waited < HANG, "rank %d (process %d) does not come up", r, pids[r]);
}

static void stop(int r)
{
    kill(pids[r], SIGSTOP);
    pass(draw(15));
}

static void disturb(void)
{
    int r = (int)draw(RANKS);
    struct member *m = &world->members[r];
    if (r == 0 || draw(3) == 0) {
        stop(r);
        kill(pids[r], SIGCONT);
        return;
    }
    m->keep_address = draw(2);
    m->life++;
    if (r < SURVIVORS || draw(3) == 0) {
        m->reopen = true;
    } else {
        if (draw(2))
            stop(r);
        kill(pids[r], SIGKILL);
        waitpid(pids[r], NULL, 0);
        pids[r] = start_rank(r, run_traffic);
    }
    await_life(r);
}

static bool busy(void)
{
    for (int r = 0; r < RANKS; r++)
        for (int slot = 0; slot < WINDOW; slot++)
            if (world->members[r].since[slot])
                return true;
    return false;
}

/* Runs for so many ticks, lets every operation end, and measures the survivors. */
static void run_phase(unsigned ticks, struct usage usage[SURVIVORS])
{
    unsigned disturbances = 0;
    world->draining = false;
    for (unsigned end = world->tick + ticks; world->tick < end; disturbances++) {
        pass(1 + draw(20));
        disturb();
    }
    world->draining = true;
    do
        pass(10);
    while (busy());
    unsigned long succeeded = 0, failed = 0;
    for (int r = 0; r < RANKS; r++) {
        succeeded += world->members[r].succeeded;
        failed += world->members[r].failed;
    }
    printf("after %u more disturbances, %lu operations have succeeded and %lu failed\n", disturbances, succeeded, failed);
    REQUIRE(succeeded > failed, "too few succeed");
    for (int r = 0; r < SURVIVORS; r++) {
        struct usage u = usage[r] = usage_of(pids[r]);
        printf("  rank %d: %ld KiB private, %ld KiB shared, %ld descriptors, %ld threads\n", r, u.private_kib,
               u.shared_kib, u.descriptors, u.threads);
    }
}

/* The slack is for the collector's cycle, the pools' high-water marks, and each peer's second connection and pidfds. */
static void check_flat(int r, struct usage before, struct usage after)
{
    REQUIRE(after.private_kib < before.private_kib + 16 * 1024 && after.shared_kib < before.shared_kib + 32 * 1024 &&
                after.descriptors <= before.descriptors + 4 * RANKS && after.threads <= before.threads + 6,
            "rank %d has grown", r);
}

int main(int argc, char **argv)
{
    enum { PHASES = 4 };
    int seconds = argc == 3 ? atoi(argv[1]) : 0;
    REQUIRE(seconds > 0, "usage: soak SECONDS SEED");
    world = shared_memory(sizeof *world);
    world->tick = 1;
    seed_with(world->seed = strtoull(argv[2], NULL, 0));
    fill_randomly(world->pattern, PATTERN);
    for (int r = 0; r < RANKS; r++)
        pids[r] = start_rank(r, run_traffic);
    for (int r = 0; r < RANKS; r++)
        await_life(r);

    struct usage usage[PHASES][SURVIVORS];
    for (int phase = 0; phase < PHASES; phase++) {
        run_phase((unsigned)seconds * TICKS_PER_SECOND / PHASES, usage[phase]);
        for (int r = 0; r < SURVIVORS; r++)
            check_flat(r, usage[0][r], usage[phase][r]);
    }
    world->over = true;
    for (int left = RANKS, waited = 0; left > 0; left -= reap(), usleep(TICK_US))
        REQUIRE(++waited < HANG, "%d ranks do not exit", left);
    return 0;
}
