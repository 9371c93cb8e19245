/* Preloaded into the soak, this gives the library the flaw that FLAW names, to show that
 * the soak finds it. Only rank 0 is affected, which is never killed. */
#include "soak.h"

#include <dlfcn.h>
#include <pthread.h>

#define REAL(name) ((typeof(&name))dlsym(RTLD_NEXT, #name))

static bool flawed(const char *name) { return rank == 0 && strcmp(getenv("FLAW"), name) == 0; }

static void *idle(void *nothing)
{
    pause();
    return nothing;
}

/* Leaks a batch in each roll call. */
static void leak(void)
{
    static unsigned latest;
    if (rank != 0 || world->roll_call <= latest)
        return;
    latest = world->roll_call;
    for (int i = 0; i < 16; i++) {
        static void *volatile lost;
        if (flawed("private"))
            memset(lost = malloc(512 * KIB), 1, 512 * KIB);
        if (flawed("shared"))
            shared_memory(1024 * KIB);
        if (flawed("descriptors"))
            REQUIRE(dup(STDERR_FILENO) >= 0, "%m");
        if (flawed("threads"))
            pthread_create(&(pthread_t){0}, nullptr, idle, nullptr);
    }
}

/* Spoils the event of a message that went well, and reports false to lose it. */
static bool spoil(ptl_event_t *event, ptl_event_t *repeated)
{
    bool put = event->type == PTL_EVENT_PUT && event->mlength > 0, ack = event->type == PTL_EVENT_ACK;
    if (put && flawed("put byte"))
        ((unsigned char *)event->start)[event->mlength - 1]++;
    if (put && flawed("overrun"))
        ((unsigned char *)event->start)[event->mlength]++;
    if (ack && flawed("failure"))
        event->ni_fail_type = PTL_NI_UNDELIVERABLE;
    if (ack && flawed("doubled event"))
        *repeated = *event;
    return !(ack && event->mlength != sizeof(uint64_t) && flawed("lost event")); /* an atomic's would show in the count */
}

int PtlEQPoll(const ptl_handle_eq_t *eqs, unsigned count, ptl_time_t timeout, ptl_event_t *event, unsigned *which)
{
    static ptl_event_t repeated;
    if (repeated.user_ptr) {
        *event = repeated;
        *which = 0;
        repeated.user_ptr = nullptr;
        return PTL_OK;
    }
    leak();
    int code = REAL(PtlEQPoll)(eqs, count, timeout, event, which);
    return code == PTL_OK && event->ni_fail_type == PTL_NI_OK && !spoil(event, &repeated) ? PTL_EQ_EMPTY : code;
}

int PtlXStart(const ptlx_op_t *op)
{
    ptlx_op_t call = *op;
    if (call.kind == PTLX_GET && flawed("get byte"))
        call.remote_offset++;
    if (call.kind == PTLX_ATOMIC && flawed("lost add"))
        call.operation = PTL_PROD;
    return REAL(PtlXStart)(&call);
}

int PtlPut(ptl_handle_md_t md, ptl_size_t offset, ptl_size_t length, ptl_ack_req_t ack, ptl_process_t target, ptl_pt_index_t pt,
           ptl_match_bits_t bits, ptl_size_t remote_offset, void *user_ptr, ptl_hdr_data_t data)
{
    if (length == 0 && flawed("doubled put")) {
        ptl_handle_ni_t ni;
        OK(PtlNIHandle(md, &ni));
        OK(REAL(PtlPut)(bind_md(ni, nullptr, 0, PTL_EQ_NONE), 0, 0, PTL_NO_ACK_REQ, target, pt, bits, 0, nullptr, data));
    }
    if (ack == PTL_NO_ACK_REQ && flawed("lost put"))
        pt++;
    return REAL(PtlPut)(md, offset, length, ack, target, pt, bits, remote_offset, user_ptr, data);
}
