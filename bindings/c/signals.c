/* Shares the process's signal actions between the host and the engine: see docs/embedding.md. */
#define _GNU_SOURCE
#include "loader.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>

#if defined(__x86_64__)
#define PROGRAM_COUNTER(context) ((context)->uc_mcontext.gregs[REG_RIP])
#elif defined(__aarch64__)
#define PROGRAM_COUNTER(context) ((context)->uc_mcontext.pc)
#else
#error "name this processor's program counter"
#endif

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* The runtime takes these as it loads. The engine needs only the faults in its own code. */
static const int taken[] = {SIGSEGV, SIGBUS, SIGFPE, SIGPIPE, SIGURG};
static struct sigaction before_loading[COUNT(taken)], runtime_action;
static const struct ptl_engine *engine;
static uintptr_t engine_start;

static int has_handler(const struct sigaction *a) { return a->sa_handler != SIG_DFL && a->sa_handler != SIG_IGN; }

/* Gives a fault in the engine to the runtime, and does with any other what the kernel would have. */
static void on_fault(const struct sigaction *host, int number, siginfo_t *info, ucontext_t *context)
{
    uintptr_t pc = (uintptr_t)PROGRAM_COUNTER(context);
    int sent = info->si_code <= 0;
    if (!sent && pc >= engine_start && pc < (uintptr_t)engine) { /* its table follows its code */
        pthread_sigmask(SIG_SETMASK, &runtime_action.sa_mask, nullptr);
        runtime_action.sa_sigaction(number, info, context);
    } else if (has_handler(host)) {
        if (host->sa_flags & SA_RESETHAND)
            signal(number, SIG_DFL);
        if (host->sa_flags & SA_SIGINFO)
            host->sa_sigaction(number, info, context);
        else
            host->sa_handler(number);
    } else if (!sent || host->sa_handler == SIG_DFL) {
        signal(number, SIG_DFL); /* a real fault happens again on return */
        if (sent)
            raise(number);
    }
}

/* Each action that is displaced gets a handler of its own. So a host that saved one of
 * ours reaches the action behind that one when it calls or restores it, and never a loop. */
#define RELAYS(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14) X(15)
#define DEFINE_RELAY(n) \
    static void relay##n(int number, siginfo_t *info, void *context) { on_fault(&displaced[n], number, info, context); }
#define LIST_RELAY(n) relay##n,

static struct sigaction displaced[16];
static size_t relays_used;
RELAYS(DEFINE_RELAY)
static void (*const relays[COUNT(displaced)])(int, siginfo_t *, void *) = {RELAYS(LIST_RELAY)};

static int same_action(const struct sigaction *a, const struct sigaction *b)
{
    return a->sa_handler == b->sa_handler && a->sa_flags == b->sa_flags;
}

/* Returns the action that stands in for the host's. With no relay left, the host's stays. */
static struct sigaction relay_for(struct sigaction host)
{
    size_t n = 0;
    for (; n < relays_used && !same_action(&displaced[n], &host); n++)
        if (host.sa_sigaction == relays[n])
            break;
    if (n == COUNT(relays))
        return host;
    if (n == relays_used)
        displaced[relays_used++] = host;
    host.sa_sigaction = relays[n];
    host.sa_flags = (host.sa_flags & (SA_NODEFER | SA_RESTART)) | SA_SIGINFO | SA_ONSTACK;
    return host;
}

void ptl_review_signals(void)
{
    static int reviewing;
    if (__atomic_exchange_n(&reviewing, 1, __ATOMIC_ACQUIRE))
        return;
    for (int number = 1; number < NSIG; number++) {
        struct sigaction seen, wanted, replaced;
        int fault = number == SIGSEGV || number == SIGBUS;
        if (sigaction(number, nullptr, &seen) != 0 || !(fault || has_handler(&seen)))
            continue;
        wanted = fault ? relay_for(seen) : seen;
        wanted.sa_flags |= SA_ONSTACK;
        if (wanted.sa_handler == seen.sa_handler && !(wanted.sa_flags & ~seen.sa_flags))
            continue;
        /* If another thread has just changed the action, its choice is put back. */
        if (sigaction(number, &wanted, &replaced) == 0 && !same_action(&replaced, &seen))
            sigaction(number, &replaced, nullptr);
    }
    __atomic_store_n(&reviewing, 0, __ATOMIC_RELEASE);
}

void ptl_save_signals(void)
{
    for (size_t i = 0; i < COUNT(taken); i++)
        sigaction(taken[i], nullptr, &before_loading[i]);
}

void ptl_reclaim_signals(const struct ptl_engine *loaded)
{
    Dl_info library;
    dladdr(engine = loaded, &library);
    engine_start = (uintptr_t)library.dli_fbase;
    sigaction(SIGSEGV, nullptr, &runtime_action);
    for (size_t i = 0; i < COUNT(taken); i++)
        sigaction(taken[i], &before_loading[i], nullptr);
    ptl_review_signals();
}

/* The runtime would give a thread only 32 KiB with no guard, and the host's handlers run here too. */
#define SIGNAL_STACK (1024 * 1024)
#define GUARD (64 * 1024)

static thread_local char *signal_stack;

void ptl_lend_signal_stack(void)
{
    stack_t now;
    if (sigaltstack(nullptr, &now) != 0 || !(now.ss_flags & SS_DISABLE))
        return;
    char *memory = mmap(nullptr, SIGNAL_STACK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (memory == MAP_FAILED)
        return;
    mprotect(signal_stack = memory, GUARD, PROT_NONE);
    sigaltstack(&(stack_t){.ss_sp = memory + GUARD, .ss_size = SIGNAL_STACK - GUARD}, nullptr);
}

void ptl_free_signal_stack(void)
{
    stack_t now;
    if (!signal_stack || sigaltstack(nullptr, &now) != 0)
        return;
    if (now.ss_sp != signal_stack + GUARD || sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, nullptr) == 0)
        munmap(signal_stack, SIGNAL_STACK);
    signal_stack = nullptr;
}
