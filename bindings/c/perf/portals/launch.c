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
    ptl_process_t ids[];
} *meeting;

static void open_meeting(int ranks)
{
    meeting = mmap(NULL, sizeof *meeting + (size_t)ranks * sizeof *meeting->ids,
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
static _Noreturn void supervise(int ranks)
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

int launch(int ranks)
{
    pid_t parent = getpid();
    open_meeting(ranks);
    signal(SIGCHLD, SIG_DFL);
    for (int rank = 0; rank < ranks; rank++) {
        pid_t child = fork();
        if (child < 0)
            fail("cannot start rank %d: %m", rank);
        if (child == 0) {
            if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent)
                _exit(EXIT_FAILURE);
            return rank;
        }
    }
    supervise(ranks);
}

void exchange_ids(ptl_process_t own)
{
    meeting->ids[net_rank] = own;
    pthread_barrier_wait(&meeting->all_written);
    memcpy(processes, meeting->ids, (size_t)net_ranks * sizeof *processes);
}

void bind_to_core(int n, int ranks)
{
    cpu_set_t allowed, chosen;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        fail("cannot list the allowed cores (try --no-bind): %m");
    if (CPU_COUNT(&allowed) < ranks)
        return;
    CPU_ZERO(&chosen);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &allowed) && n-- == 0)
            CPU_SET(cpu, &chosen);
    if (sched_setaffinity(0, sizeof chosen, &chosen) != 0)
        fail("cannot bind to a core (try --no-bind): %m");
}
