/* Loads the engine at the first PtlInit, and keeps its Go runtime from disturbing the host. */
#define _GNU_SOURCE
#include "loader.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

/* The address space that the runtime and its first threads reserve. It ends the process if refused. */
#define ADDRESS_SPACE ((size_t)2 << 30)
/* How much of that is writable, with stacks of 8 MiB, and so counts against ulimit -d. */
#define DATA_SPACE ((size_t)256 << 20)

#define QUOTE(name) #name
#define NAME(macro) QUOTE(macro)

__attribute__((aligned(64))) struct ptl_front ptl_front;
thread_local const struct ptl_engine *ptl_thread_engine;

static thread_local int adopted;
static thread_local char last_error[PTL_ERROR_SIZE];
static uint64_t descriptors[PTL_DESCRIPTOR_WORDS];
static char engine_path[PATH_MAX];
static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;
static const struct ptl_engine *loaded;
static int forked; /* this is a child of the process that loaded the engine */
static int threads;
static pthread_key_t thread_key;

static char *error_buffer(void) { return last_error; }

const char *PtlXLastError(void) { return last_error; }

int ptl_no_engine(void)
{
    int inside = adopted && !ptl_thread_engine;
    strcpy(last_error, forked   ? "Portals cannot be used in a child forked after PtlInit: fork first, or exec"
                       : inside ? "Portals cannot be used in a signal handler that has interrupted a Portals call"
                                : "PtlInit has not been called");
    return forked || inside ? PTL_FAIL : PTL_NO_INIT;
}

static void lock_loading(void) { pthread_mutex_lock(&loading); }
static void unlock_loading(void) { pthread_mutex_unlock(&loading); }

/* A child has none of the runtime's threads, and must not keep its parent's connections alive. */
static void after_fork(void)
{
    unlock_loading();
    if (!loaded)
        return;
    forked = 1;
    loaded = ptl_thread_engine = nullptr;
    memset(&ptl_front, 0, sizeof ptl_front);
    for (int word = 0; word < PTL_DESCRIPTOR_WORDS; word++)
        for (uint64_t bits = descriptors[word]; bits; bits &= bits - 1)
            close(word * 64 + __builtin_ctzll(bits));
}

/* The path may be relative, so it is resolved before the host can change directory. */
__attribute__((constructor)) static void prepare(void)
{
    Dl_info self;
    char path[PATH_MAX];
    if (dladdr(&loaded, &self) && realpath(self.dli_fname, path))
        snprintf(engine_path, sizeof engine_path, "%.*s/" PTL_ENGINE_FILE, (int)(strrchr(path, '/') - path), path);
    pthread_atfork(lock_loading, unlock_loading, after_fork);
}

static void at_exit(void)
{
    if (ACQUIRE(ptl_front.inits))
        ENGINE(exiting);
}

/* Another of the thread's destructors may yet call the library, and be introduced again. */
static void thread_ended(void *unused)
{
    (void)unused;
    adopted = 0;
    ptl_thread_engine = nullptr;
    ptl_free_signal_stack();
    __atomic_sub_fetch(&threads, 1, __ATOMIC_RELAXED);
}

static sigset_t block_signals(void)
{
    sigset_t all, mask;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &mask);
    return mask;
}

const struct ptl_engine *ptl_adopt_thread(void)
{
    const struct ptl_engine *engine = ACQUIRE(loaded);
    if (!engine || adopted)
        return nullptr;
    /* Until this is done the runtime has no room for a handler, and it unblocks signals such as SIGCHLD. */
    sigset_t mask = block_signals();
    adopted = 1;
    lock_loading();
    ptl_share_front();
    unlock_loading();
    ptl_lend_signal_stack();
    engine->adoptThread(__atomic_add_fetch(&threads, 1, __ATOMIC_RELAXED));
    ptl_open_front();
    pthread_setspecific(thread_key, &threads);
    sigdelset(&mask, SIGSEGV); /* it must stay able to catch a fault in a user's buffer */
    sigdelset(&mask, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &mask, nullptr);
    return engine;
}

static inline int can_map(size_t size, int protection)
{
    void *room = mmap(nullptr, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return room != MAP_FAILED && munmap(room, size) == 0;
}

/* Returns whether the runtime can start here, and otherwise leaves the reason. */
static int can_load(void)
{
#ifdef __GLIBC__
    if (!can_map(ADDRESS_SPACE, PROT_NONE))
        strcpy(last_error, "the engine needs 2 GiB of free address space, though little memory: raise ulimit -v");
    else if (!can_map(DATA_SPACE, PROT_READ | PROT_WRITE))
        strcpy(last_error, "the engine needs to map 256 MiB, though it touches little of that: raise ulimit -d");
    else
        return 1;
#else
    strcpy(last_error, "the engine needs glibc: other C libraries, such as musl, cannot load a Go runtime");
#endif
    return 0;
}

/* The runtime's threads inherit this timer slack. Its monitor would otherwise wake some 6,000
 * times a second, on the host's core, which cost a busy rank a fifth of its time in a VM. */
#define RUNTIME_SLACK_NS 5000000UL

static void load(void)
{
    static struct ptl_host host = {&ptl_front, descriptors, error_buffer, ptl_review_signals};
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    ptl_save_signals();
    ptl_prepare_sharing();
    int slack = prctl(PR_GET_TIMERSLACK);
    prctl(PR_SET_TIMERSLACK, RUNTIME_SLACK_NS);
    void *library = dlopen(engine_path, RTLD_NOW | RTLD_LOCAL);
    prctl(PR_SET_TIMERSLACK, (unsigned long)slack);
    const struct ptl_engine *engine = library ? dlsym(library, NAME(PTL_ENGINE_TABLE)) : nullptr;
    if (!engine) {
        snprintf(last_error, sizeof last_error, "cannot load the engine, which belongs beside libportals.so: %s",
                 dlerror());
        return;
    }
    ptl_lend_signal_stack();
    engine->attach(&host);
    ptl_reclaim_signals(engine);
    setrlimit(RLIMIT_NOFILE, &files); /* the runtime raised it */
    pthread_key_create(&thread_key, thread_ended);
    atexit(at_exit);
    __atomic_store_n(&loaded, engine, __ATOMIC_RELEASE);
}

int PtlInit(void)
{
    sigset_t mask = block_signals(); /* the runtime's threads inherit this */
    lock_loading();
    if (!loaded && !forked && can_load())
        load();
    int usable = loaded || forked;
    unlock_loading();
    pthread_sigmask(SIG_SETMASK, &mask, nullptr);
    return usable ? ENGINE(start) : PTL_FAIL;
}

void PtlFini(void) { ENGINE(finish); }

void PtlAbort(void)
{
    /* A signal handler cannot call the engine, but the call that it interrupted reads this. */
    if (ENGINE(abortWaits) == PTL_FAIL && ACQUIRE(ptl_front.inits))
        __atomic_store_n(&ptl_front.aborted, 1, __ATOMIC_SEQ_CST);
}
