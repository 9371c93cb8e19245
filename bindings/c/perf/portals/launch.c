/* Starts a job's processes on this host. They are forked before PtlInit, as the
 * library requires. */
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "backend.h"

static struct meeting {
    pthread_barrier_t all_written;
    struct place places[];
} *meeting;

static void open_meeting(int ranks)
{
    meeting = mmap(nullptr, sizeof *meeting + (size_t)ranks * sizeof *meeting->places,
                   PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (meeting == MAP_FAILED)
        fail("cannot map shared memory: %m");
    pthread_barrierattr_t shared;
    pthread_barrierattr_init(&shared);
    pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&meeting->all_written, &shared, (unsigned)ranks);
    pthread_barrierattr_destroy(&shared);
}

/* Exits at the first failure, which takes the other ranks along. */
[[noreturn]] static void supervise(int ranks)
{
    while (ranks > 0) {
        int status;
        if (wait(&status) < 0)
            fail("cannot wait for the ranks: %m");
        if (WIFSIGNALED(status) && WTERMSIG(status) != SIGPIPE)
            fail("a rank died: %s", strsignal(WTERMSIG(status)));
        if (status != 0)
            exit(WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE);
        ranks--;
    }
    exit(EXIT_SUCCESS);
}

int launch(int count)
{
    pid_t parent = getpid();
    open_meeting(net_ranks);
    signal(SIGCHLD, SIG_DFL);
    for (int rank = 0; rank < count; rank++) {
        pid_t child = fork();
        if (child < 0)
            fail("cannot start rank %d: %m", rank);
        if (child == 0) {
            if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent)
                _exit(EXIT_FAILURE);
            return rank;
        }
    }
    supervise(count);
}

void exchange_places(void)
{
    meeting->places[net_rank] = places[net_rank];
    pthread_barrier_wait(&meeting->all_written);
    memcpy(places, meeting->places, (size_t)net_ranks * sizeof *places);
}

void bind_to_cores(int first, int count)
{
    cpu_set_t allowed, chosen;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        fail("cannot list the allowed cores (try --no-bind): %m");
    if (CPU_COUNT(&allowed) < net_ranks)
        return;
    CPU_ZERO(&chosen);
    for (int cpu = 0, n = 0; cpu < CPU_SETSIZE && n < first + count; cpu++)
        if (CPU_ISSET(cpu, &allowed) && n++ >= first)
            CPU_SET(cpu, &chosen);
    if (sched_setaffinity(0, sizeof chosen, &chosen) != 0)
        fail("cannot bind to a core (try --no-bind): %m");
}
