/* net.h over MPI, whose default error handler ends the job when a call fails. */
#include <limits.h>
#include <mpi.h>

#include "../perf.h"

thread_local int net_rank;
int net_ranks;
long net_resident;
const unsigned net_idioms = NET_BLOCKING_SEND | NET_BLOCKING_RECEIVE;
const struct workload net_workloads[] = {{0}};

/* ---- The job ---- */

void net_run(const struct options *options, void (*work)(const struct options *))
{
    if (options->role != LOCAL || options->processes * options->threads != 2 || !options->bind)
        fail_usage("in the MPI build, mpiexec starts, places and binds processes of one thread");
    watchdog(options->timeout);
    long before = resident_bytes();
    MPI_Init(nullptr, nullptr);
    MPI_Comm_rank(MPI_COMM_WORLD, &net_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &net_ranks);
    if (net_ranks % 2 != 0)
        fail_usage("start the MPI build with mpiexec -n 2");
    net_barrier();
    net_resident = resident_bytes() - before;
    work(options);
    MPI_Finalize();
}

const char *net_transport(int peer)
{
    (void)peer;
    return "mpi";
}

void net_barrier(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
}

void net_share(void *data, size_t size)
{
    MPI_Bcast(data, (int)size, MPI_BYTE, 0, MPI_COMM_WORLD);
}

double net_largest(double value)
{
    double largest = value;
    MPI_Reduce(&value, &largest, 1, MPI_DOUBLE, MPI_MAX, 0, MPI_COMM_WORLD);
    return largest;
}

/* ---- Tagged messages ---- */

static unsigned idioms;

/* The outstanding receives are a ring, which starts over whenever it is empty so that
 * a window is one array. It holds requests, or notes for blocking receives. */
static MPI_Request receives[NET_MAX_RECEIVES];
static struct note {
    void *buffer;
    int count, source, tag;
    MPI_Datatype type;
} notes[NET_MAX_RECEIVES];
static unsigned posted, received;

static MPI_Request sends[NET_MAX_SENDS];
static int send_count;

static MPI_Request decoys[NET_DECOYS];

static MPI_Datatype scattered;
static void *scattered_source;

void net_use_idioms(unsigned chosen)
{
    idioms = chosen;
}

static void post(void *buffer, int count, MPI_Datatype type, int source, int tag)
{
    unsigned slot = posted++ % NET_MAX_RECEIVES;
    if (idioms & NET_BLOCKING_RECEIVE)
        notes[slot] = (struct note){buffer, count, source, tag, type};
    else
        MPI_Irecv(buffer, count, type, source, tag, MPI_COMM_WORLD, &receives[slot]);
}

static void send(const void *buffer, int count, MPI_Datatype type, int target, int tag)
{
    if (idioms & NET_BLOCKING_SEND)
        MPI_Send(buffer, count, type, target, tag, MPI_COMM_WORLD);
    else
        MPI_Isend(buffer, count, type, target, tag, MPI_COMM_WORLD, &sends[send_count++]);
}

static void wait_all(MPI_Request *requests, int count)
{
    MPI_Status *volatile ignore = MPI_STATUSES_IGNORE; /* GCC takes MPICH's for an empty array */
    if (count == 1)
        MPI_Wait(requests, MPI_STATUS_IGNORE);
    else if (count > 1)
        MPI_Waitall(count, requests, ignore);
}

void net_post(void *buffer, size_t size, int source, int tag)
{
    post(buffer, (int)size, MPI_BYTE, source, tag);
}

void net_send(const void *buffer, size_t size, int target, int tag)
{
    send(buffer, (int)size, MPI_BYTE, target, tag);
}

void net_send_acked(const void *buffer, size_t size, int target, int tag)
{
    MPI_Issend(buffer, (int)size, MPI_BYTE, target, tag, MPI_COMM_WORLD, &sends[send_count++]);
}

void net_wait_receives(int count)
{
    if (idioms & NET_BLOCKING_RECEIVE) {
        for (int i = 0; i < count; i++) {
            const struct note *n = &notes[(received + (unsigned)i) % NET_MAX_RECEIVES];
            MPI_Recv(n->buffer, n->count, n->type, n->source, n->tag, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
        }
    } else {
        int first = (int)(received % NET_MAX_RECEIVES);
        int wrapped = first + count > NET_MAX_RECEIVES ? first + count - NET_MAX_RECEIVES : 0;
        wait_all(&receives[first], count - wrapped);
        wait_all(receives, wrapped);
    }
    received += (unsigned)count;
    if (received == posted)
        received = posted = 0;
}

void net_wait_sends(void)
{
    wait_all(sends, send_count);
    send_count = 0;
}

/* MPI has no bundles, and finds its own space for unexpected messages. */
void net_start_bundle(void) {}
void net_end_bundle(void) {}
void net_reclaim_space(void) {}

void net_lend_space(void *space, size_t size)
{
    (void)space;
    (void)size;
}

void net_post_decoys(int source, int first_tag)
{
    for (int i = 0; i < NET_DECOYS; i++)
        MPI_Irecv(nullptr, 0, MPI_BYTE, i % 2 ? MPI_ANY_SOURCE : source, first_tag + i, MPI_COMM_WORLD,
                  &decoys[i]);
}

void net_cancel_decoys(void)
{
    for (int i = 0; i < NET_DECOYS; i++)
        MPI_Cancel(&decoys[i]);
    wait_all(decoys, NET_DECOYS);
}

void net_start_scatter(void *source, const struct net_piece *pieces, int count)
{
    int sizes[NET_MAX_PIECES], offsets[NET_MAX_PIECES];
    for (int i = 0; i < count; i++) {
        sizes[i] = (int)pieces[i].size;
        offsets[i] = (int)pieces[i].offset;
    }
    MPI_Type_indexed(count, sizes, offsets, MPI_BYTE, &scattered);
    MPI_Type_commit(&scattered);
    scattered_source = source;
}

void net_end_scatter(void)
{
    MPI_Type_free(&scattered);
}

void net_post_scattered(void *buffer, int source, int tag)
{
    post(buffer, 1, scattered, source, tag);
}

void net_send_scattered(int target, int tag)
{
    send(scattered_source, 1, scattered, target, tag);
}

/* ---- One-sided access ---- */

static MPI_Win window;

void net_expose(void *base, size_t size)
{
    MPI_Win_create(base, (MPI_Aint)size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_lock_all(MPI_MODE_NOCHECK, window);
}

void net_conceal(void)
{
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
}

void net_put(const void *buffer, size_t size, int target, size_t offset)
{
    MPI_Put(buffer, (int)size, MPI_BYTE, target, (MPI_Aint)offset, (int)size, MPI_BYTE, window);
}

void net_get(void *buffer, size_t size, int target, size_t offset)
{
    MPI_Get(buffer, (int)size, MPI_BYTE, target, (MPI_Aint)offset, (int)size, MPI_BYTE, window);
}

void net_add(const void *buffer, size_t size, int target, size_t offset)
{
    int count = (int)(size / sizeof(uint64_t));
    MPI_Accumulate(buffer, count, MPI_UINT64_T, target, (MPI_Aint)offset, count, MPI_UINT64_T,
                   MPI_SUM, window);
}

void net_fetch_add(void *before, const void *buffer, size_t size, int target, size_t offset)
{
    int count = (int)(size / sizeof(uint64_t));
    if (count == 1)
        MPI_Fetch_and_op(buffer, before, MPI_UINT64_T, target, (MPI_Aint)offset, MPI_SUM, window);
    else
        MPI_Get_accumulate(buffer, count, MPI_UINT64_T, before, count, MPI_UINT64_T, target,
                           (MPI_Aint)offset, count, MPI_UINT64_T, MPI_SUM, window);
}

size_t net_max_atomic(void)
{
    return INT_MAX;
}

void net_flush(int target)
{
    MPI_Win_flush(target, window);
}

void net_sync(void)
{
    MPI_Win_sync(window);
}
