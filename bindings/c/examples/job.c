#include "job.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static struct {
    pthread_barrier_t barrier;
    ptl_process_t ids[];
} *shared;

void job_check(int code, const char *call)
{
    if (code != PTL_OK) {
        fprintf(stderr, "%s: %s: %s\n", call, PtlXCodeName(code), PtlXLastError());
        exit(EXIT_FAILURE);
    }
}

/* The parent only waits. It exits at the first failure, and its children with it. */
static ptl_rank_t fork_ranks(unsigned ranks)
{
    pid_t parent = getpid();
    signal(SIGCHLD, SIG_DFL); /* if it were ignored, wait would learn no status */
    for (ptl_rank_t rank = 0; rank < ranks; rank++) {
        pid_t child = fork();
        if (child < 0) {
            perror("fork");
            exit(EXIT_FAILURE);
        }
        if (child == 0) {
            if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent)
                _exit(EXIT_FAILURE);
            return rank;
        }
    }
    for (int status; wait(&status) > 0;) {
        if (WIFSIGNALED(status))
            psignal(WTERMSIG(status), "a rank died");
        if (status != 0)
            exit(EXIT_FAILURE);
    }
    exit(EXIT_SUCCESS);
}

ptl_rank_t job_start(unsigned ranks, unsigned matching, ptl_handle_ni_t *ni)
{
    shared = mmap(nullptr, sizeof *shared + ranks * sizeof(ptl_process_t), PROT_READ | PROT_WRITE,
                  MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED) {
        perror("mmap");
        exit(EXIT_FAILURE);
    }
    pthread_barrierattr_t attributes;
    pthread_barrierattr_init(&attributes);
    pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&shared->barrier, &attributes, ranks);
    setvbuf(stdout, nullptr, _IOLBF, 0);

    ptl_rank_t rank = fork_ranks(ranks); /* a child forked after PtlInit cannot use Portals */
    MUST(PtlInit());
    MUST(PtlNIInit(PTL_IFACE_DEFAULT, matching | PTL_NI_LOGICAL, PTL_PID_ANY, nullptr, nullptr, ni));
    MUST(PtlGetPhysId(*ni, &shared->ids[rank]));
    job_barrier();
    MUST(PtlSetMap(*ni, ranks, shared->ids));
    return rank;
}

void job_barrier(void)
{
    pthread_barrier_wait(&shared->barrier);
}

void job_end(void)
{
    job_barrier();
    PtlFini();
}

void job_await(ptl_handle_ct_t ct, ptl_size_t test)
{
    ptl_ct_event_t count;
    MUST(PtlCTWait(ct, test, &count));
    if (count.failure) {
        fputs("an operation failed\n", stderr);
        exit(EXIT_FAILURE);
    }
}
