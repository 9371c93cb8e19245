/* Brings a job's processes together, and keeps them in step over a portal of their own. */
#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backend.h"

int net_ranks;
long net_resident;
thread_local int net_rank;
thread_local ptl_handle_ni_t matching_ni;
thread_local ptl_ni_limits_t limits;
thread_local struct place *places;

/* Match bits on PORTAL_CONTROL. Round n of a barrier has MATCH_BARRIER + n. */
enum { MATCH_HELLO, MATCH_MAILBOX, MATCH_LARGEST, MATCH_BARRIER };
enum { MAX_ROUNDS = 31 };

/* A client may be started a little before its server. */
#define CONNECT_SECONDS 5.0
#define RETRY_SECONDS 0.1

static ptl_pid_t wanted_pid = PTL_PID_ANY;
static thread_local ptl_handle_md_t control_md;
static thread_local struct tally sent, mail, offers, rounds[MAX_ROUNDS];
static thread_local char mailbox[NET_MAX_SHARED];
static thread_local double largest_offer;

void fail_call(const char *call, int code)
{
    fail("%.*s returned %s: %s", (int)strcspn(call, "("), call, PtlXCodeName(code), PtlXLastError());
}

ptl_handle_ni_t open_ni(unsigned matching)
{
    ptl_handle_ni_t ni;
    MUST(PtlNIInit(PTL_IFACE_DEFAULT, matching | PTL_NI_PHYSICAL, wanted_pid, nullptr, &limits, &ni));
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
    ptl_md_t md = {nullptr, PTL_SIZE_MAX, options, PTL_EQ_NONE, ct};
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
    MUST(PtlMEAppend(matching_ni, own_portal(PORTAL_CONTROL), &me, PTL_PRIORITY_LIST, nullptr, &handle));
    return tally;
}

static void send_control(int rank, ptl_match_bits_t bits, const void *data, size_t size)
{
    MUST(PtlPut(control_md, address(data), size, PTL_NO_ACK_REQ, AT(rank, PORTAL_CONTROL), bits,
                0, nullptr, 0));
    sent.due++;
}

static void open_control(void)
{
    ptl_pt_index_t index;
    MUST(PtlPTAlloc(matching_ni, 0, PTL_EQ_NONE, own_portal(PORTAL_CONTROL), &index));
    sent = open_tally(matching_ni);
    control_md = bind_memory(matching_ni, PTL_MD_EVENT_CT_SEND, sent.ct);
    mail = listen_for(MATCH_MAILBOX, mailbox, sizeof mailbox, 0);
    offers = listen_for(MATCH_LARGEST, &largest_offer, sizeof largest_offer, 0);
    for (int round = 0; 1 << round < net_ranks; round++)
        rounds[round] = listen_for(MATCH_BARRIER + (unsigned)round, nullptr, 0, 0);
}

static void await_client(void)
{
    ptl_process_t own = places[1].process;
    struct tally hello = listen_for(MATCH_HELLO, &places[0].process, sizeof own, PTL_ME_USE_ONCE);
    fprintf(stderr, "waiting for: portals-perf --client %s --pid %u\n",
            inet_ntoa((struct in_addr){htonl(own.phys.nid)}), own.phys.pid);
    hello.due = 1;
    watchdog(0);
    await(&hello);
}

static ptl_nid_t resolve(const char *host)
{
    struct addrinfo *found, wanted = {.ai_family = AF_INET};
    int error = getaddrinfo(host, nullptr, &wanted, &found);
    if (error)
        fail("cannot find an IPv4 address for \"%s\": %s", host, gai_strerror(error));
    ptl_nid_t nid = ntohl(((struct sockaddr_in *)found->ai_addr)->sin_addr.s_addr);
    freeaddrinfo(found);
    return nid;
}

static void greet_server(const struct options *o)
{
    places[1].process = (ptl_process_t){.phys = {resolve(o->host), o->pid}};
    ptl_handle_ct_t acks = open_tally(matching_ni).ct;
    ptl_handle_md_t md = bind_memory(matching_ni, PTL_MD_EVENT_CT_ACK, acks);
    for (double deadline = now() + CONNECT_SECONDS; now() < deadline; sleep_for(RETRY_SECONDS)) {
        ptl_ct_event_t count = {0, 0};
        MUST(PtlCTSet(acks, count));
        MUST(PtlPut(md, address(&places[0].process), sizeof places->process, PTL_CT_ACK_REQ,
                    AT(1, PORTAL_CONTROL), MATCH_HELLO, 0, nullptr, 0));
        MUST(PtlCTWait(acks, 1, &count));
        if (count.success)
            return;
    }
    fail("no free server answers at %s with pid %u; start portals-perf --server there, and use "
         "the address that it prints", o->host, o->pid);
}

struct thread {
    pthread_t id;
    int number, process;
    const struct options *options;
    void (*work)(const struct options *);
};

static void join_job(const struct options *o)
{
    long before = resident_bytes();
    MUST(PtlInit());
    matching_ni = open_ni(PTL_NI_MATCHING);
    MUST(PtlGetPhysId(matching_ni, &places[net_rank].process));
    open_control();
    open_messages();
    switch (o->role) {
    case LOCAL: exchange_places(); break;
    case SERVER: await_client(); break;
    case CLIENT: greet_server(o); break;
    }
    watchdog(o->timeout);
    net_barrier();
    if (net_rank < o->processes)
        net_resident = resident_bytes() - before;
}

static void *be_rank(void *argument)
{
    const struct thread *t = argument;
    net_rank = t->number * t->options->processes + t->process;
    places = reallocate(nullptr, (size_t)net_ranks * sizeof *places);
    memset(places, 0, (size_t)net_ranks * sizeof *places);
    places[net_rank].portals = (ptl_pt_index_t)t->number * PORTALS_PER_RANK;
    join_job(t->options);
    t->work(t->options);
    net_barrier();
    await(&sent);
    MUST(PtlNIFini(matching_ni));
    PtlFini();
    free(places);
    return nullptr;
}

void net_run(const struct options *o, void (*work)(const struct options *))
{
    net_ranks = o->processes * o->threads;
    int process = o->role == LOCAL ? launch(o->processes) : o->role == SERVER;
    if (o->bind)
        bind_to_cores(process * o->threads, o->threads);
    if (o->role == SERVER)
        wanted_pid = o->pid;
    watchdog(o->timeout);

    struct thread threads[o->threads];
    for (int n = 0; n < o->threads; n++) {
        threads[n] = (struct thread){.number = n, .process = process, .options = o, .work = work};
        if (n > 0 && (errno = pthread_create(&threads[n].id, nullptr, be_rank, &threads[n])) != 0)
            fail("cannot start thread %d: %m", n);
    }
    be_rank(&threads[0]);
    for (int n = 1; n < o->threads; n++)
        pthread_join(threads[n].id, nullptr);
}

const char *net_transport(int peer)
{
    const char *name;
    MUST(PtlXPeerNAL(matching_ni, places[peer].process, &name));
    return name;
}

/* A dissemination barrier: after round n, a rank has heard from 2^(n+1) - 1 others. */
void net_barrier(void)
{
    for (int round = 0; 1 << round < net_ranks; round++) {
        send_control((net_rank + (1 << round)) % net_ranks, MATCH_BARRIER + (unsigned)round, nullptr, 0);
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

double net_largest(double value)
{
    MUST(PtlAtomic(control_md, address(&value), sizeof value, PTL_NO_ACK_REQ, AT(0, PORTAL_CONTROL),
                   MATCH_LARGEST, 0, nullptr, 0, PTL_MAX, PTL_DOUBLE));
    sent.due++;
    await(&sent);
    if (net_rank == 0) {
        offers.due += (ptl_size_t)net_ranks;
        await(&offers);
        MUST(PtlAtomicSync());
        value = largest_offer;
        largest_offer = 0;
    }
    net_barrier(); /* no offer for the next one comes early */
    return value;
}
