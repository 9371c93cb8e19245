#include "guest.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

void expose(void) { EVERYONE post(.options = PTL_ME_EVENT_COMM_DISABLE); }

void round_trip(ptl_handle_eq_t eq, size_t offset, size_t length)
{
    ptlx_op_t op = OP(.put_md = new_md(.eq_handle = eq), .get_md = new_md(.start = sink, .eq_handle = eq),
                      .target = process((rank + 1) % ranks), .length = length, .put_offset = offset,
                      .get_offset = offset, .remote_offset = offset);
    memset(sink + offset, 0, length);
    OK(issue(op));
    expect(eq, PTL_EVENT_SEND);
    expect(eq, PTL_EVENT_ACK, .mlength = length);
    op.kind = PTLX_GET;
    OK(issue(op));
    expect(eq, PTL_EVENT_REPLY, .mlength = length);
    SAME(sink + offset, pattern + offset, length);
    OK(PtlMDRelease(op.put_md));
    OK(PtlMDRelease(op.get_md));
}

void *hole(void)
{
    static void *page;
    return page ? page : (page = mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

void put_from_hole(void)
{
    ptl_handle_md_t md = new_md(.start = hole(), .length = 8);
    ptl_event_t event;
    launch(.put_md = md, .ack_req = PTL_NO_ACK_REQ);
    OK(PtlEQWait(initiator_eq, &event));
    EQUAL(event.ni_fail_type, PTL_NI_SEGV);
    OK(PtlMDRelease(md));
}

void handle(int number, void (*handler)(int), int flags)
{
    CHECK(sigaction(number, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, nullptr) == 0);
}

struct sigaction action_of(int number)
{
    struct sigaction action;
    CHECK(sigaction(number, nullptr, &action) == 0);
    return action;
}

int in_child(void (*body)(void))
{
    int status;
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        body();
        exit(0);
    }
    while (waitpid(child, &status, 0) != child)
        CHECK(errno == EINTR);
    return status;
}

size_t entries(const char *folder)
{
    size_t count = 0;
    DIR *listing = opendir(folder);
    CHECK(listing);
    for (struct dirent *entry; (entry = readdir(listing));)
        count += entry->d_name[0] != '.';
    closedir(listing);
    return count;
}

size_t own_status(const char *field)
{
    char line[256];
    FILE *file = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, file) && strncmp(line, field, strlen(field)) != 0)
        ;
    CHECK(!feof(file));
    fclose(file);
    return strtoull(line + strlen(field), nullptr, 10);
}
