/* Loads the engine at the first PtlInit, and keeps its Go runtime from disturbing the host. */
#define _GNU_SOURCE
#include "loader.h"

#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define QUOTE(name) #name
#define NAME(macro) QUOTE(macro)

__attribute__((aligned(64))) struct ptl_front ptl_front;
__thread const struct ptl_engine *ptl_thread_engine;

static __thread char last_error[PTL_ERROR_SIZE];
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
    strcpy(last_error, forked ? "Portals cannot be used in a child forked after PtlInit: fork first, or exec"
                              : "PtlInit has not been called");
    return forked ? PTL_FAIL : PTL_NO_INIT;
}

/* The path may be relative, so it is resolved before the host can change directory. */
__attribute__((constructor)) static void find_engine(void)
{
    Dl_info self;
    char path[PATH_MAX];
    if (dladdr(&loaded, &self) && realpath(self.dli_fname, path))
        snprintf(engine_path, sizeof engine_path, "%s/" PTL_ENGINE_FILE, dirname(path));
}

/* A child has none of the runtime's threads, and must not keep its parent's connections alive. */
static void after_fork(void)
{
    if (forked)
        return;
    forked = 1;
    loaded = ptl_thread_engine = NULL;
    memset(&ptl_front, 0, sizeof ptl_front);
    for (int word = 0; word < PTL_DESCRIPTOR_WORDS; word++)
        for (uint64_t bits = descriptors[word]; bits; bits &= bits - 1)
            close(word * 64 + __builtin_ctzll(bits));
}

static void at_exit(void)
{
    const struct ptl_engine *engine = ACQUIRE(ptl_front.inits) ? ptl_engine() : NULL;
    if (engine)
        engine->exiting();
}

static void thread_ended(void *unused)
{
    (void)unused;
    __atomic_sub_fetch(&threads, 1, __ATOMIC_RELAXED);
}

const struct ptl_engine *ptl_adopt_thread(void)
{
    const struct ptl_engine *engine = ACQUIRE(loaded);
    if (!engine)
        return NULL;
    /* The runtime unblocks signals such as SIGCHLD on a thread's first call. */
    sigset_t mask;
    pthread_sigmask(SIG_SETMASK, NULL, &mask);
    engine->adoptThread(__atomic_add_fetch(&threads, 1, __ATOMIC_RELAXED));
    sigdelset(&mask, SIGSEGV); /* it must stay able to catch a fault in a user's buffer */
    sigdelset(&mask, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    pthread_setspecific(thread_key, &threads);
    return ptl_thread_engine = engine;
}

static void load(void)
{
    static struct ptl_host host = {&ptl_front, descriptors, error_buffer};
    struct rlimit files;
    sigset_t all, mask;
    getrlimit(RLIMIT_NOFILE, &files);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &mask); /* the runtime's threads inherit this */

    void *library = dlopen(engine_path, RTLD_NOW | RTLD_LOCAL);
    const struct ptl_engine *engine = library ? dlsym(library, NAME(PTL_ENGINE_TABLE)) : NULL;
    if (engine) {
        engine->attach(&host);
        setrlimit(RLIMIT_NOFILE, &files); /* the runtime raised it */
        pthread_key_create(&thread_key, thread_ended);
        pthread_atfork(NULL, NULL, after_fork);
        atexit(at_exit);
        __atomic_store_n(&loaded, engine, __ATOMIC_RELEASE);
    } else {
        snprintf(last_error, sizeof last_error, "cannot load the engine, which belongs beside libportals.so: %s",
                 dlerror());
    }
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
}

int PtlInit(void)
{
    if (forked)
        return ptl_no_engine();
    pthread_mutex_lock(&loading);
    if (!loaded)
        load();
    pthread_mutex_unlock(&loading);
    const struct ptl_engine *engine = ptl_engine();
    return engine ? engine->start() : PTL_FAIL;
}

void PtlFini(void)
{
    const struct ptl_engine *engine = ptl_engine();
    if (engine)
        engine->finish();
}

void PtlAbort(void)
{
    const struct ptl_engine *engine = ptl_engine();
    if (engine)
        engine->abortWaits();
}
