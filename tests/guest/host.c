/* A host that test_guest.py builds in several ways. It finds the library with dlopen.
 * Usage: host LIBRARY STEP... */
#include <dlfcn.h>
#include <portals4_ext.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define LENGTH 100000
#define CHECK(condition) ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), _exit(99)))
#define FUNCTION(name) ((typeof(&name))dlsym(library, #name))
#define CALL(name, ...) CHECK(FUNCTION(name)(__VA_ARGS__) == PTL_OK)

static void *library, *other;
static ptl_handle_ni_t ni;
static ptl_handle_eq_t eq;
static ptl_handle_md_t md;
static ptl_process_t me;
static char *remote;

static void open_library(const char *path)
{
    ptl_pt_index_t pt;
    ptl_handle_le_t le;
    CHECK(library = dlopen(path, RTLD_NOW));
    CHECK(remote = malloc(LENGTH));
    if (FUNCTION(PtlInit)() != PTL_OK) {
        fprintf(stderr, "%s\n", FUNCTION(PtlXLastError)());
        exit(3);
    }
    CALL(PtlNIInit, PTL_IFACE_DEFAULT, PTL_NI_NO_MATCHING | PTL_NI_PHYSICAL, PTL_PID_ANY, nullptr, nullptr, &ni);
    CALL(PtlGetPhysId, ni, &me);
    CALL(PtlEQAlloc, ni, 16, &eq);
    CALL(PtlPTAlloc, ni, 0, PTL_EQ_NONE, 0, &pt);
    CALL(PtlMDBind, ni, &(ptl_md_t){nullptr, PTL_SIZE_MAX, PTL_MD_EVENT_SEND_DISABLE, eq, PTL_CT_NONE}, &md);
    CALL(PtlLEAppend, ni, pt, &(ptl_le_t){remote, LENGTH, PTL_CT_NONE, PTL_UID_ANY, PTL_LE_OP_PUT}, PTL_PRIORITY_LIST,
         nullptr, &le);
}

static void close_library(void)
{
    FUNCTION(PtlFini)();
    CHECK(dlclose(library) == 0);
    free(remote);
}

static ptl_ni_fail_t put_from(const void *source, size_t length)
{
    ptl_event_t event;
    CALL(PtlPut, md, (uintptr_t)source, length, PTL_ACK_REQ, me, 0, 0, 0, nullptr, 0);
    CALL(PtlEQWait, eq, &event);
    return event.ni_fail_type;
}

static void put(void)
{
    static char source[LENGTH];
    for (size_t length = 1; length <= LENGTH; length *= 10) {
        memset(source, (int)(length % 251), length);
        CHECK(put_from(source, length) == PTL_NI_OK && memcmp(remote, source, length) == 0);
    }
}

static char *hole(void) { return mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); }

static void put_from_hole(void)
{
    ptl_handle_eq_t spare;
    CALL(PtlEQAlloc, ni, 1, &spare); /* which looks at the handlers again */
    CHECK(put_from(hole(), 8) == PTL_NI_SEGV);
}

static void call_other_runtime(void)
{
    CHECK(other = dlopen(getenv("OTHER_LIBRARY"), RTLD_NOW | RTLD_GLOBAL));
    CHECK(((int (*)(void))dlsym(other, "Recovers"))() == 1);
}

__attribute__((noinline)) static void pass_a_wild_pointer(void) { CALL(PtlGetUid, ni, (ptl_uid_t *)hole()); }

__attribute__((noinline)) static void wait_for_ever(void)
{
    ptl_event_t event;
    puts("waiting");
    fflush(stdout);
    CALL(PtlEQWait, eq, &event);
}

static void crash(void) { *(volatile char *)hole() = 1; }
static void overrun(void) { ((volatile char *)remote)[LENGTH] = 1; }

int main(int argc, char **argv)
{
#define STEP(name) {#name, name}
    static const struct {
        const char *name;
        void (*run)(void);
    } steps[] = {STEP(put),     STEP(put_from_hole), STEP(close_library),       STEP(call_other_runtime), STEP(crash),
                 STEP(overrun), STEP(wait_for_ever), STEP(pass_a_wild_pointer)};
    for (int i = 2; i < argc; i++) {
        size_t s = 0;
        if (strcmp(argv[i], "open_library") == 0) {
            open_library(argv[1]);
            continue;
        }
        while (strcmp(argv[i], steps[s].name) != 0)
            CHECK(++s < sizeof steps / sizeof steps[0]);
        steps[s].run();
    }
    puts("done");
}
