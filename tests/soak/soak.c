/* Usage: soak [-g] [-p PATIENCE] SECONDS SEED, with the NALs in PTL_NALS.
 *
 * Eight ranks exchange checked traffic while they are stopped, killed and restarted, or
 * close and reopen, at the same address or a new one. With tcp or udp they live on four
 * hosts, whose cables are pulled and whose connections are reset. If PTL_TIMEOUT is set, in
 * whole seconds, some stops and cuts outlast it. With -g the hosts meet through a gateway,
 * which is killed and restarted too.
 *
 * No operation may take PATIENCE seconds longer than that explains, every pair must find
 * each other again, and the ranks that are never killed must not grow. */
#include "soak.h"

#include <signal.h>
#include <sys/wait.h>

enum {
    TICK_US = 10000,
    TICKS_PER_SECOND = 1000000 / TICK_US,
    PATIENCE = 20 * TICKS_PER_SECOND,
    PHASES = 8,
    WARM_UP = 2,        /* phases */
    OUTAGE_SPACING = 8, /* timeouts */
};

enum { STOPS, KILLS, REOPENINGS, CUTS, RESETS, GATEWAYS, OUTAGES, DISTURBANCES };
static const char *const names[] = {"stops", "kills", "reopenings", "cuts", "resets", "gateway_restarts", "outages"};

struct world *world;
static pid_t pids[RANKS];
static bool networked;
static int kinds[DISTURBANCES], kind_count; /* of disturbance, that chance chooses from */
static unsigned timeout, hang; /* in ticks */
static unsigned disturbances[DISTURBANCES];

static void tick(void)
{
    usleep(TICK_US);
    unsigned now = ++world->tick;
    REQUIRE(reap() == 0, "a rank has left early");
    for (int r = 0; r < RANKS; r++)
        for (int slot = 0; slot < WINDOW; slot++) {
            unsigned since = world->members[r].since[slot];
            REQUIRE(!since || now - since < hang, "an operation of rank %d (process %d) hangs", r, pids[r]);
        }
}

static void pass(uint64_t ticks)
{
    while (ticks--)
        tick();
}

/* Waits for a rank to do something that may have to wait for its operations. */
#define AWAIT(condition, r, what) \
    for (unsigned waited = 0; !(condition); tick()) \
    REQUIRE(++waited < hang + PATIENCE, "rank %d (process %d) does not " what, r, pids[r])

static void await_life(int r) { AWAIT(world->members[r].life % 2, r, "come up"); }

static void launch(int r) { pids[r] = networked ? start_on_host(r, run_rank) : start_rank(r, run_rank); }

static void stop(int r, uint64_t ticks)
{
    kill(pids[r], SIGSTOP);
    pass(ticks);
    kill(pids[r], SIGCONT);
}

static void cut(int host, uint64_t ticks)
{
    plug(host, false);
    pass(ticks);
    plug(host, true);
}

/* Over shm alone, nothing may fail however long a rank is stopped. */
static void mark_outage(int host)
{
    for (int r = host; networked && r < RANKS; r += HOSTS)
        world->members[r].outages++;
}

static void outage(int r)
{
    uint64_t ticks = timeout + draw(timeout / 2);
    mark_outage(r % HOSTS);
    networked && draw(2) ? cut(r % HOSTS, ticks) : stop(r, ticks);
    mark_outage(r % HOSTS);
}

static void kill_and_restart(int r)
{
    if (draw(2)) { /* so that it dies with work waiting for it */
        kill(pids[r], SIGSTOP);
        pass(draw(15));
    }
    kill(pids[r], SIGKILL);
    waitpid(pids[r], nullptr, 0);
    launch(r);
}

/* Ends the life of a rank from number first on, and waits for its next. */
static void end_life(int first, bool by_force)
{
    int r = first + (int)draw(RANKS - first);
    struct member *m = &world->members[r];
    m->keep_address = draw(2);
    m->life++;
    by_force ? kill_and_restart(r) : (void)(m->reopen = true);
    await_life(r);
}

/* Each kind comes once before chance takes over, so that a short run has them all. */
static int choose_disturbance(void)
{
    static unsigned chosen, next_outage;
    if (timeout && chosen > 0 && world->tick >= next_outage) {
        next_outage = world->tick + OUTAGE_SPACING * timeout;
        return OUTAGES;
    }
    return kinds[chosen++ < (unsigned)kind_count ? chosen - 1 : draw(kind_count)];
}

static void disturb(void)
{
    int kind = choose_disturbance(), r = (int)draw(RANKS);
    disturbances[kind]++;
    switch (kind) {
    case STOPS:
        stop(r, draw(15));
        break;
    case KILLS:
        end_life(SURVIVORS, true);
        break;
    case REOPENINGS:
        end_life(1, false);
        break;
    case CUTS:
        cut(r % HOSTS, draw(15));
        break;
    case RESETS:
        reset_connections(r % HOSTS);
        break;
    case GATEWAYS:
        restart_gateway();
        break;
    default:
        outage(r);
    }
}

static unsigned long tally(int which)
{
    unsigned long sum = 0;
    for (int r = 0; r < RANKS; r++)
        sum += world->members[r].tallies[which];
    return sum;
}

/* Disturbs the job until a time, lets every operation end, and measures the survivors. */
static void run_phase(unsigned phase, double end)
{
    world->roll_call = 0;
    do {
        pass(1 + draw(20));
        disturb();
        pass(draw(20));
    } while (seconds_on(CLOCK_MONOTONIC) < end);
    world->roll_call = phase;
    for (int r = 0; r < RANKS; r++)
        for (int t = 0; t < threads_of(r); t++)
            AWAIT(world->members[r].settled[t] == phase, r, "reach every peer");
    printf("phase %u: %lu operations have succeeded and %lu failed\n", phase, tally(SUCCEEDED), tally(FAILED));
    for (int r = 0; r < SURVIVORS; r++)
        check_growth(r, pids[r], phase > WARM_UP);
}

static void set_up_network(const char *nals)
{
    bool over_tcp = strcasestr(nals, "tcp");
    networked = over_tcp || strcasestr(nals, "udp");
    REQUIRE(networked || !world->routed, "a gateway needs tcp or udp");
    bool possible[] = {[CUTS] = networked, [RESETS] = over_tcp, [GATEWAYS] = world->routed};
    for (int kind = 0; kind < OUTAGES; kind++)
        if (kind < CUTS || possible[kind])
            kinds[kind_count++] = kind;
    networked ? make_hosts() : (void)setenv("PTL_IFACE_NAME", "lo", 1);
    if (world->routed)
        restart_gateway();
}

int main(int argc, char **argv)
{
    const char *nals = getenv("PTL_NALS"), *timeout_text = getenv("PTL_TIMEOUT");
    unsigned patience = PATIENCE;
    int option;
    world = shared_memory(sizeof *world);
    while ((option = getopt(argc, argv, "gp:")) == 'g' || option == 'p')
        option == 'g' ? (void)(world->routed = true) : (void)(patience = (unsigned)atoi(optarg) * TICKS_PER_SECOND);
    int seconds = option < 0 && argc == optind + 2 ? atoi(argv[optind]) : 0;
    REQUIRE(seconds > 0 && nals, "usage: PTL_NALS=NAL,... soak [-g] [-p PATIENCE] SECONDS SEED");
    timeout = timeout_text ? (unsigned)atoi(timeout_text) * TICKS_PER_SECOND : 0;
    hang = patience + 3 * timeout; /* a triggered operation may wait out one before it fires, and another after */
    world->tick = 1;
    seed_with(world->seed = strtoull(argv[optind + 1], nullptr, 0));
    fill_randomly(world->pattern, PATTERN);
    set_up_network(nals);

    printf("soaking %s%s for %d s with seed %lu\n", nals, world->routed ? " through a gateway" : "", seconds, world->seed);
    for (int r = 0; r < RANKS; r++)
        launch(r);
    for (int r = 0; r < RANKS; r++)
        await_life(r);

    double began = seconds_on(CLOCK_MONOTONIC);
    for (unsigned phase = 1; phase <= PHASES; phase++)
        run_phase(phase, began + (double)seconds * phase / PHASES);
    world->over = true;
    for (int left = RANKS, waited = 0; left > 0; left -= reap(), usleep(TICK_US))
        REQUIRE(++waited < PATIENCE, "%d ranks do not exit", left);
    stop_gateway();
    printf("passed: operations %lu, unexpected %lu, triggered %lu, bundled %lu, failed %lu", tally(SUCCEEDED) + tally(FAILED),
           tally(UNEXPECTED), tally(TRIGGERED), tally(BUNDLED), tally(FAILED));
    for (int kind = 0; kind < DISTURBANCES; kind++)
        printf(", %s %u", names[kind], disturbances[kind]);
    puts("");
    return 0;
}
