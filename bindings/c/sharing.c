/* The change from one calling thread to several: see sharing.h. */
#define _GNU_SOURCE
#include "sharing.h"

#include <linux/membarrier.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

struct ptl_sharing ptl_sharing;

static long membarrier(int command) { return syscall(SYS_membarrier, command, 0, 0); }

static int may_go_alone;

/* This is quick only while the process has one thread, so it precedes the runtime's. */
void ptl_prepare_sharing(void) { may_go_alone = membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) == 0; }

void ptl_share_front(void)
{
    if (ptl_front.shared || this_thread() == ptl_sharing.first)
        return;
    if (!ptl_sharing.first && may_go_alone) {
        RELEASE(ptl_sharing.first, this_thread());
        return;
    }
    __atomic_store_n(&ptl_front.shared, 1, __ATOMIC_SEQ_CST);
    /* After this the first thread has either seen that, or shown its flag. */
    if (ptl_sharing.first)
        membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED);
    while (ACQUIRE(ptl_sharing.first_taking))
        sched_yield();
}

void ptl_open_front(void)
{
    if (this_thread() != ACQUIRE(ptl_sharing.first))
        RELEASE(ptl_sharing.open, 1);
}
