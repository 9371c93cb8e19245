/* Forks, limits, the environment and the library's life cycle. */
#include "guest.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static void use_the_library(void)
{
    open_fixture(nullptr);
    expose();
    round_trip(initiator_eq, 0, LONG);
}

CASE(nothing_starts_before_init_so_an_early_child_works, ALONE | UNOPENED)
{
    RETURNS(PTL_NO_INIT, PtlNIFini(ni));
    EQUAL(entries("/proc/self/task"), 1);
    EQUAL(in_child(use_the_library), 0);
    use_the_library();
}

#define RUNTIME_DESCRIPTORS 2 /* an epoll and an eventfd, made when it first sets a timer */

static size_t hosts_descriptors;

static void find_the_library_closed(void)
{
    ptl_event_t event;
    RETURNS(PTL_FAIL, PtlInit());
    CHECK(strstr(PtlXLastError(), "fork"));
    RETURNS(PTL_FAIL, PtlEQWait(target_eq, &event));
    RETURNS(PTL_FAIL, issue(OP()));
    PtlAbort();
    PtlFini();
    CHECK(entries("/proc/self/fd") <= hosts_descriptors + RUNTIME_DESCRIPTORS);
}

CASE(a_late_child_is_refused_and_holds_none_of_our_descriptors, UNOPENED)
{
    hosts_descriptors = entries("/proc/self/fd");
    use_the_library();
    EQUAL(in_child(find_the_library_closed), 0);
    round_trip(initiator_eq, 0, LONG);
}

static int descriptors_of_a_shell(void)
{
    int count = 0;
    FILE *output = popen("ls /proc/self/fd | wc -l", "r");
    CHECK(output && fscanf(output, "%d", &count) == 1 && pclose(output) == 0);
    return count;
}

CASE(system_and_popen_in_mid_run, UNOPENED)
{
    int inherited = descriptors_of_a_shell();
    use_the_library();
    for (int i = 0; i < 10; i++) {
        memset(sink, 0, LONG);
        ptlx_op_t op = OP(.kind = PTLX_GET, .length = LONG, .target = process((rank + 1) % ranks));
        OK(issue(op));
        EQUAL(system("exit 3"), W_EXITCODE(3, 0));
        EQUAL(descriptors_of_a_shell(), inherited);
        await_op(op, PTL_NI_OK);
        SAME(sink, pattern, LONG);
    }
}

CASE(the_limit_on_descriptors_is_left_alone, ALONE | UNOPENED)
{
    struct rlimit files;
    CHECK(getrlimit(RLIMIT_NOFILE, &files) == 0 && files.rlim_max > 201);
    files.rlim_cur = 200;
    CHECK(setrlimit(RLIMIT_NOFILE, &files) == 0);
    use_the_library();
    CHECK(getrlimit(RLIMIT_NOFILE, &files) == 0);
    EQUAL(files.rlim_cur, 200);
}

static void limit_address_space(size_t more)
{
    struct rlimit space;
    CHECK(getrlimit(RLIMIT_AS, &space) == 0);
    space.rlim_cur = own_status("VmSize:") * KIB + more;
    CHECK(setrlimit(RLIMIT_AS, &space) == 0);
}

CASE(too_little_address_space_is_an_error_with_a_reason, ALONE | UNOPENED)
{
    limit_address_space(500 * MIB);
    RETURNS(PTL_FAIL, PtlInit());
    CHECK(strstr(PtlXLastError(), "ulimit -v"));
    limit_address_space(2049 * MIB);
    use_the_library();
}

CASE(settings_are_read_as_an_interface_opens, ALONE | UNOPENED)
{
    OK(PtlInit());
    setenv("PTL_NALS", "pigeon", 1);
    CHECK(PtlNIInit(PTL_IFACE_DEFAULT, ni_kind, PTL_PID_ANY, nullptr, nullptr, &ni) != PTL_OK);
    CHECK(strstr(PtlXLastError(), "pigeon"));
    setenv("PTL_NALS", nal, 1);
    use_the_library();
}

static void cycle(int times)
{
    while (times--) {
        open_fixture(nullptr);
        expose();
        EVERYONE round_trip(initiator_eq, 0, times % 16 ? 8 : LONG);
        close_ni();
        PtlFini();
    }
}

CASE(a_thousand_cycles_leak_nothing, UNOPENED | LENGTHY)
{
    size_t descriptors = entries("/proc/self/fd");
    cycle(200);
    size_t resident = own_status("VmRSS:"), mappings = entries("/proc/self/map_files");
    cycle(800);
    CHECK(entries("/proc/self/fd") <= descriptors + RUNTIME_DESCRIPTORS);
    CHECK(entries("/proc/self/map_files") <= mappings);
    CHECK(entries("/proc/self/task") < 20);
    CHECK(own_status("VmRSS:") < resident + 8 * KIB);
}
