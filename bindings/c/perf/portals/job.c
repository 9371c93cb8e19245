/* Brings a job's processes together, and keeps them in step over a portal of their own. */
#include <arpa/inet.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backend.h"

int net_rank, net_ranks;
long net_resident;
ptl_handle_ni_t matching_ni;
ptl_ni_limits_t limits;
ptl_process_t *processes;

/* Match bits on PORTAL_CONTROL. Round n of a barrier has MATCH_BARRIER + n. */
enum { MATCH_HELLO, MATCH_MAILBOX, MATCH_BARRIER };
enum { MAX_ROUNDS = 31 };

/* A client may be started a little before its server. */
#define CONNECT_SECONDS 5.0
#define RETRY_SECONDS 0.1

static ptl_pid_t wanted_pid = PTL_PID_ANY;
static ptl_handle_md_t control_md;
static struct tally sent, mail, rounds[MAX_ROUNDS];
static char mailbox[NET_MAX_SHARED];

void fail_call(const char *call, int code)
{
    fail("%.*s returned %s: %s", (int)strcspn(call, "("), call, PtlXCodeName(code), PtlXLastError());
}

ptl_handle_ni_t open_ni(unsigned matching)
{
    ptl_handle_ni_t ni;
    MUST(PtlNIInit(PTL_IFACE_DEFAULT, matching | PTL_NI_PHYSICAL, wanted_pid, NULL, &limits, &ni));
    return ni;
}

struct tally open_tally(ptl_handle_ni_t ni)
{
    struct tally tally = {0};
    MUST(PtlCTAlloc(ni, &tally.ct));
    return tally;
}

void await(const struct tally *tally)
{
    ptl_ct_event_t count;
    MUST(PtlCTWait(tally->ct, tally->due, &count));
    if (count.failure)
        fail("an operation of rank %d failed; is its peer gone?", net_rank);
}

ptl_handle_md_t bind_memory(ptl_handle_ni_t ni, unsigned options, ptl_handle_ct_t ct)
{
    ptl_md_t md = {NULL, PTL_SIZE_MAX, options, PTL_EQ_NONE, ct};
    ptl_handle_md_t handle;
    MUST(PtlMDBind(ni, &md, &handle));
    return handle;
}

/* Returns the count of the control messages that land in buffer. */
static struct tally listen_for(ptl_match_bits_t bits, void *buffer, size_t size, unsigned options)
{
    struct tally tally = open_tally(matching_ni);
    ptl_me_t me = {
        .start = buffer,
        .length = size,
        .ct_handle = tally.ct,
        .uid = PTL_UID_ANY,
        .options = PTL_ME_OP_PUT | PTL_ME_EVENT_CT_COMM | options,
        .match_id = ANY_PROCESS,
        .match_bits = bits,
    };
    ptl_handle_me_t handle;
    MUST(PtlMEAppend(matching_ni, PORTAL_CONTROL, &me, PTL_PRIORITY_LIST, NULL, &handle));
    return tally;
}

static void send_control(int rank, ptl_match_bits_t bits, const void *data, size_t size)
{
    MUST(PtlPut(control_md, address(data), size, PTL_NO_ACK_REQ, processes[rank], PORTAL_CONTROL,
                bits, 0, NULL, 0));
    sent.due++;
}

static void open_control(void)
{
    ptl_pt_index_t index;
    MUST(PtlPTAlloc(matching_ni, 0, PTL_EQ_NONE, PORTAL_CONTROL, &index));
    sent = open_tally(matching_ni);
    control_md = bind_memory(matching_ni, PTL_MD_EVENT_CT_SEND, sent.ct);
    mail = listen_for(MATCH_MAILBOX, mailbox, sizeof mailbox, 0);
    for (int round = 0; 1 << round < net_ranks; round++)
        rounds[round] = listen_for(MATCH_BARRIER + (unsigned)round, NULL, 0, 0);
}

static void await_client(ptl_process_t own)
{
    processes[1] = own;
    struct tally hello = listen_for(MATCH_HELLO, &processes[0], sizeof *processes, PTL_ME_USE_ONCE);
    fprintf(stderr, "waiting for: portals-perf --client %s --pid %u\n",
            inet_ntoa((struct in_addr){htonl(own.phys.nid)}), own.phys.pid);
    hello.due = 1;
    watchdog(0);
    await(&hello);
}

static ptl_nid_t resolve(const char *host)
{
    struct addrinfo *found, wanted = {.ai_family = AF_INET};
    int error = getaddrinfo(host, NULL, &wanted, &found);
    if (error)
        fail("cannot find an IPv4 address for \"%s\": %s", host, gai_strerror(error));
    ptl_nid_t nid = ntohl(((struct sockaddr_in *)found->ai_addr)->sin_addr.s_addr);
    freeaddrinfo(found);
    return nid;
}

static void greet_server(const struct options *o, ptl_process_t own)
{
    processes[0] = own;
    processes[1] = (ptl_process_t){.phys = {resolve(o->host), o->pid}};
    ptl_handle_ct_t acks = open_tally(matching_ni).ct;
    ptl_handle_md_t md = bind_memory(matching_ni, PTL_MD_EVENT_CT_ACK, acks);
    for (double deadline = now() + CONNECT_SECONDS; now() < deadline; sleep_for(RETRY_SECONDS)) {
        ptl_ct_event_t count = {0, 0};
        MUST(PtlCTSet(acks, count));
        MUST(PtlPut(md, address(&processes[0]), sizeof *processes, PTL_CT_ACK_REQ, processes[1],
                    PORTAL_CONTROL, MATCH_HELLO, 0, NULL, 0));
        MUST(PtlCTWait(acks, 1, &count));
        if (count.success)
            return;
    }
    fail("no free server answers at %s with pid %u; start portals-perf --server there, and use "
         "the address that it prints", o->host, o->pid);
}

void net_start(const struct options *o)
{
    net_ranks = o->ranks;
    net_rank = o->role == LOCAL ? launch(net_ranks) : o->role == SERVER;
    processes = reallocate(NULL, (size_t)net_ranks * sizeof *processes);
    if (o->bind)
        bind_to_core(net_rank, net_ranks);
    if (o->role == SERVER)
        wanted_pid = o->pid;
    watchdog(o->timeout);

    long before = resident_bytes();
    ptl_process_t own;
    MUST(PtlInit());
    matching_ni = open_ni(PTL_NI_MATCHING);
    MUST(PtlGetPhysId(matching_ni, &own));
    open_control();
    open_messages();
    switch (o->role) {
    case LOCAL: exchange_ids(own); break;
    case SERVER: await_client(own); break;
    case CLIENT: greet_server(o, own); break;
    }
    watchdog(o->timeout);
    net_barrier();
    net_resident = resident_bytes() - before;
}

void net_stop(void)
{
    net_barrier();
    await(&sent);
    MUST(PtlNIFini(matching_ni));
    PtlFini();
    free(processes);
}

const char *net_transport(int peer)
{
    const char *name;
    MUST(PtlXPeerNAL(matching_ni, processes[peer], &name));
    return name;
}

/* A dissemination barrier: after round n, a rank has heard from 2^(n+1) - 1 others. */
void net_barrier(void)
{
    for (int round = 0; 1 << round < net_ranks; round++) {
        send_control((net_rank + (1 << round)) % net_ranks, MATCH_BARRIER + (unsigned)round, NULL, 0);
        rounds[round].due++;
        await(&rounds[round]);
    }
}

void net_share(void *data, size_t size)
{
    if (net_rank == 0) {
        for (int rank = 1; rank < net_ranks; rank++)
            send_control(rank, MATCH_MAILBOX, data, size);
        await(&sent);
    } else {
        mail.due++;
        await(&mail);
        memcpy(data, mailbox, size);
    }
    net_barrier(); /* every mailbox is free again */
}
