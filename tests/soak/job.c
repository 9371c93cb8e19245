#include "job.h"

#include <dirent.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

int rank = -1;

void *shared_memory(size_t size)
{
    void *memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    REQUIRE(memory != MAP_FAILED, "mapping %zu bytes: %m", size);
    return memory;
}

pid_t start_child(void)
{
    fflush(stdout);
    setenv("PTL_KEY", "soak", 0); /* so that no key file is made */
    pid_t pid = fork();
    REQUIRE(pid >= 0, "forking: %m");
    if (pid == 0)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    return pid;
}

pid_t start_rank(int number, void (*body)(void))
{
    pid_t pid = start_child();
    if (pid > 0)
        return pid;
    rank = number;
    OK(PtlInit());
    body();
    PtlFini();
    exit(0);
}

int reap(void)
{
    int count = 0, status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0; count++)
        REQUIRE(status == 0, "process %d ended with status %#x", pid, status);
    return count;
}

ptl_handle_ni_t open_ni(ptl_interface_t iface, ptl_process_t *id)
{
    ptl_handle_ni_t ni;
    OK(PtlNIInit(iface, PTL_NI_MATCHING | PTL_NI_PHYSICAL, PTL_PID_ANY, nullptr, nullptr, &ni));
    OK(PtlGetPhysId(ni, id));
    return ni;
}

void expose(ptl_handle_ni_t ni, ptl_pt_index_t pt, void *start, size_t length, ptl_match_bits_t bits, unsigned options)
{
    ptl_me_t me = {.start = start, .length = length, .ct_handle = PTL_CT_NONE, .uid = PTL_UID_ANY, .match_bits = bits,
                   .match_id.phys = {PTL_NID_ANY, PTL_PID_ANY},
                   .options = options | PTL_ME_OP_PUT | PTL_ME_OP_GET | PTL_ME_EVENT_LINK_DISABLE |
                              PTL_ME_EVENT_UNLINK_DISABLE};
    OK(PtlMEAppend(ni, pt, &me, PTL_PRIORITY_LIST, start, &(ptl_handle_me_t){0}));
}

ptl_handle_md_t bind_md(ptl_handle_ni_t ni, void *start, size_t length, ptl_handle_eq_t eq)
{
    ptl_handle_md_t md;
    OK(PtlMDBind(ni, &(ptl_md_t){.start = start, .length = length, .eq_handle = eq, .ct_handle = PTL_CT_NONE}, &md));
    return md;
}

struct usage usage_of(pid_t pid)
{
    struct usage usage = {.descriptors = -2}; /* . and .. */
    char text[256];
    snprintf(text, sizeof text, "/proc/%d/status", pid);
    FILE *status = fopen(text, "r");
    snprintf(text, sizeof text, "/proc/%d/fd", pid);
    DIR *descriptors = opendir(text);
    REQUIRE(status && descriptors, "inspecting process %d: %m", pid);
    int found = 0;
    while (fgets(text, sizeof text, status))
        found += sscanf(text, "RssAnon: %ld", &usage.private_kib) + sscanf(text, "RssShmem: %ld", &usage.shared_kib) +
                 sscanf(text, "Threads: %ld", &usage.threads);
    REQUIRE(found == 3, "process %d has gone", pid);
    while (readdir(descriptors))
        usage.descriptors++;
    fclose(status);
    closedir(descriptors);
    return usage;
}

double seconds_on(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static thread_local unsigned short state[3];

void seed_with(uint64_t seed)
{
    seed *= 0x9e3779b97f4a7c15;
    memcpy(state, (char *)&seed + 2, sizeof state);
}

uint64_t draw(uint64_t limit) { return (uint64_t)(erand48(state) * (double)limit); }

void fill_randomly(unsigned char *bytes, size_t n)
{
    for (size_t i = 0; i < n; i++)
        bytes[i] = (unsigned char)draw(256);
}
