/* Getting in the way of process_vm_readv and process_vm_writev. */
#include "harness.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* Applies to every thread, now and later. Returns what seccomp does. */
static int filter_copies(unsigned action, unsigned flags)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_writev, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, action),
    };
    struct sock_fprog filter = {COUNT(steps), steps};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    flags |= SECCOMP_FILTER_FLAG_TSYNC | SECCOMP_FILTER_FLAG_TSYNC_ESRCH;
    long result = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &filter);
    if (result < 0)
        skip("seccomp filters, as of Linux 5.7");
    return (int)result;
}

void deny_copies(void)
{
    filter_copies(SECCOMP_RET_ERRNO | EPERM, 0);
    if (process_vm_readv(getpid(), nullptr, 0, nullptr, 0, 0) != -1 || errno != EPERM)
        fail("the seccomp filter has no effect");
}

static int listener;
static void (*before_copy)(void);

static void *release_copies(void *unused)
{
    for (;;) {
        struct seccomp_notif request = {0};
        if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &request) != 0)
            continue;
        before_copy();
        /* This fails if a signal has interrupted the copy, which then comes round again. */
        ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND,
              &(struct seccomp_notif_resp){.id = request.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE});
    }
    return unused;
}

void intercept_copies(void (*hook)(void))
{
    pthread_t thread;
    before_copy = hook;
    listener = filter_copies(SECCOMP_RET_USER_NOTIF, SECCOMP_FILTER_FLAG_NEW_LISTENER);
    EQUAL(pthread_create(&thread, nullptr, release_copies, nullptr), 0);
}
