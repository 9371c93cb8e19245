/* Two processes exchange small messages, then one puts a large buffer in the other's
 * memory and gets it back. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "job.h"

enum { PORTAL = 0, ROUND_TRIPS = 20000, MIB = 1 << 20, SIZE = 16 * MIB, REPEATS = 16 };

static char window[SIZE], original[SIZE], copy[SIZE];
static ptl_handle_ct_t arrived, completed;
static ptl_process_t peer;

static double now(void)
{
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return (double)t.tv_sec + (double)t.tv_nsec * 1e-9;
}

static ptl_handle_md_t describe(ptl_handle_ni_t ni, char *buffer)
{
    ptl_md_t md = {buffer, SIZE, PTL_MD_EVENT_CT_ACK | PTL_MD_EVENT_CT_REPLY, PTL_EQ_NONE, completed};
    ptl_handle_md_t handle;
    MUST(PtlMDBind(ni, &md, &handle));
    return handle;
}

/* Returns the seconds that one message takes. */
static double ping_pong(ptl_handle_md_t source, int serves)
{
    double start = now();
    for (ptl_size_t trip = 1; trip <= ROUND_TRIPS; trip++) {
        if (!serves)
            job_await(arrived, trip);
        MUST(PtlPut(source, 0, 8, PTL_NO_ACK_REQ, peer, PORTAL, 0, 0, nullptr, 0));
        if (serves)
            job_await(arrived, trip);
    }
    return (now() - start) / (2 * ROUND_TRIPS);
}

static void there_and_back(ptl_handle_md_t source, ptl_handle_md_t sink)
{
    double start = now();
    for (ptl_size_t i = 1; i <= REPEATS; i++) {
        MUST(PtlPut(source, 0, SIZE, PTL_CT_ACK_REQ, peer, PORTAL, 0, 0, nullptr, 0));
        job_await(completed, i);
    }
    double middle = now();
    for (ptl_size_t i = 1; i <= REPEATS; i++) {
        MUST(PtlGet(sink, 0, SIZE, peer, PORTAL, 0, 0, nullptr));
        job_await(completed, REPEATS + i);
    }
    double gigabytes = 1e-9 * SIZE * REPEATS, end = now();
    printf("put %d MiB %d times: %.1f GB/s\n", SIZE / MIB, REPEATS, gigabytes / (middle - start));
    printf("got it back %d times: %.1f GB/s\n", REPEATS, gigabytes / (end - middle));
    if (memcmp(original, copy, SIZE) != 0) {
        fputs("the data came back changed\n", stderr);
        exit(EXIT_FAILURE);
    }
    puts("every byte came back intact");
}

int main(void)
{
    ptl_handle_ni_t ni;
    ptl_rank_t rank = job_start(2, PTL_NI_NO_MATCHING, &ni);
    peer.rank = 1 - rank;
    for (unsigned i = 0; i < SIZE; i++) /* also keeps page faults out of the timings */
        original[i] = (char)(i % 251), copy[i] = window[i] = -1;

    /* Let the peer write and read the window, and count each time that it does. */
    MUST(PtlCTAlloc(ni, &arrived));
    MUST(PtlCTAlloc(ni, &completed));
    ptl_le_t le = {window, SIZE, arrived, PTL_UID_ANY,
                   PTL_LE_OP_PUT | PTL_LE_OP_GET | PTL_LE_EVENT_CT_COMM};
    ptl_pt_index_t portal;
    ptl_handle_le_t entry;
    MUST(PtlPTAlloc(ni, 0, PTL_EQ_NONE, PORTAL, &portal));
    MUST(PtlLEAppend(ni, portal, &le, PTL_PRIORITY_LIST, nullptr, &entry));
    ptl_handle_md_t source = describe(ni, original), sink = describe(ni, copy);
    job_barrier();

    double latency = ping_pong(source, rank == 0);
    if (rank == 0) {
        const char *nal;
        MUST(PtlXPeerNAL(ni, peer, &nal));
        printf("two processes, talking over %s\n", nal);
        printf("8 bytes there and back %d times: %.0f ns each way\n", ROUND_TRIPS, latency * 1e9);
        there_and_back(source, sink);
    } else {
        job_await(arrived, ROUND_TRIPS + 2 * REPEATS);
    }
    job_end();
    return 0;
}
