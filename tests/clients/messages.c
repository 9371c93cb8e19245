/* Point-to-point messages. */
#include "workout.h"

#include <stdlib.h>

#define LARGEST (64 * MIB)
#define FLOOD 100000

static int count_of(const MPI_Status *status)
{
    int count;
    MPI_Get_count(status, MPI_BYTE, &count);
    return count;
}

static void meet_partner(void) { MPI_Sendrecv(nullptr, 0, MPI_BYTE, partner, 9, nullptr, 0, MPI_BYTE, partner, 9, WORLD, MPI_STATUS_IGNORE); }

/* Both ways at once. A message that is not expected has arrived before its receive is posted. */
static void exchange(char *out, char *in, int length, int expected)
{
    MPI_Request requests[2];
    MPI_Status statuses[2];
    unsigned seed = (unsigned)length * 2 + (unsigned)expected;
    fill(out, length, seed + rank);
    in[length] = 42;
    if (expected) {
        MPI_Irecv(in, length + 1, MPI_BYTE, partner, 1, WORLD, &requests[0]);
        meet_partner();
    }
    (length % 2 ? MPI_Issend : MPI_Isend)(out, length, MPI_BYTE, partner, 1, WORLD, &requests[1]);
    if (!expected) {
        meet_partner();
        MPI_Irecv(in, length + 1, MPI_BYTE, partner, 1, WORLD, &requests[0]);
    }
    MPI_Waitall(2, requests, statuses);
    CHECK(count_of(&statuses[0]) == length && holds(in, length, seed + partner) && in[length] == 42);
}

/* Every length to 300, and each power of two; up to 1 MiB with its neighbours. */
void sizes(void)
{
    char *out = malloc(LARGEST + 1), *in = malloc(LARGEST + 4);
    for (int expected = 0; expected < 2; expected++) {
        for (int length = 0; length <= 300; length++)
            exchange(out, in, length, expected);
        for (int power = 512; power <= LARGEST; power *= 2)
            for (int near = power <= MIB, length = power - near; length <= power + near; length++)
                exchange(out + 1, in + 3, length, expected);
    }
    free(out);
    free(in);
}

static const int lengths[] = {0, 8, 1024, 2049, 40000, MIB + 1};
#define LENGTHS (int)(sizeof lengths / sizeof lengths[0])

static char out[LENGTHS][MIB + 1], in[MIB + 1];

/* Sends each length, with its index as the tag. */
static void send_lengths(int to, MPI_Request *requests)
{
    for (int tag = 0; tag < LENGTHS; tag++)
        MPI_Isend(out[tag], lengths[tag], MPI_BYTE, to, tag, WORLD, &requests[tag]);
}

static void fill_lengths(void)
{
    for (int tag = 0; tag < LENGTHS; tag++)
        fill(out[tag], lengths[tag], rank * LENGTHS + tag);
}

static void check_message(const MPI_Status *status, int tag)
{
    CHECK(status->MPI_TAG == tag && count_of(status) == lengths[tag]);
    CHECK(holds(in, lengths[tag], status->MPI_SOURCE * LENGTHS + tag));
}

/* Everyone sends to everyone, and each sender's messages must come in order. */
void wildcards(void)
{
    MPI_Request requests[ranks * LENGTHS];
    MPI_Status status;
    int received[ranks];
    fill_lengths();
    for (int to = 0; to < ranks; to++) {
        send_lengths(to, &requests[to * LENGTHS]);
        received[to] = 0;
    }
    for (int i = 0; i < ranks * LENGTHS; i++) {
        MPI_Recv(in, sizeof in, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
        check_message(&status, received[status.MPI_SOURCE]++);
    }
    MPI_Waitall(ranks * LENGTHS, requests, MPI_STATUSES_IGNORE);
    MPI_Barrier(WORLD);

    send_lengths(partner, requests);
    for (int tag = LENGTHS - 1; tag >= 0; tag--) {
        MPI_Recv(in, sizeof in, MPI_BYTE, MPI_ANY_SOURCE, tag, WORLD, &status);
        check_message(&status, tag);
    }
    MPI_Waitall(LENGTHS, requests, MPI_STATUSES_IGNORE);
}

void probes(void)
{
    MPI_Request requests[LENGTHS];
    MPI_Message messages[LENGTHS];
    MPI_Status status;
    int found;
    fill_lengths();
    send_lengths(partner, requests);
    for (int tag = 0; tag < LENGTHS; tag++) {
        MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
        CHECK(status.MPI_SOURCE == partner && status.MPI_TAG == tag && count_of(&status) == lengths[tag]);
        MPI_Recv(in, sizeof in, MPI_BYTE, partner, tag, WORLD, &status);
        check_message(&status, tag);
    }
    MPI_Waitall(LENGTHS, requests, MPI_STATUSES_IGNORE);
    MPI_Barrier(WORLD);

    send_lengths(partner, requests);
    for (int tag = 0; tag < LENGTHS; tag++) {
        MPI_Mprobe(partner, MPI_ANY_TAG, WORLD, &messages[tag], &status);
        CHECK(status.MPI_TAG == tag && count_of(&status) == lengths[tag]);
    }
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &found, &status);
    CHECK(!found);
    for (int tag = LENGTHS - 1; tag >= 0; tag--) {
        MPI_Mrecv(in, sizeof in, MPI_BYTE, &messages[tag], &status);
        check_message(&status, tag);
    }
    MPI_Waitall(LENGTHS, requests, MPI_STATUSES_IGNORE);
}

/* A cancelled receive takes nothing, so the next one gets the message. */
void cancels(void)
{
    MPI_Request requests[LENGTHS], request;
    MPI_Status status;
    int cancelled;
    for (int tag = 0; tag < LENGTHS; tag++) {
        MPI_Irecv(in, sizeof in, MPI_BYTE, tag % 2 ? partner : MPI_ANY_SOURCE, tag, WORLD, &request);
        MPI_Cancel(&request);
        MPI_Wait(&request, &status);
        MPI_Test_cancelled(&status, &cancelled);
        CHECK(cancelled);
    }
    MPI_Barrier(WORLD);
    fill_lengths();
    send_lengths(partner, requests);
    for (int tag = 0; tag < LENGTHS; tag++) {
        MPI_Recv(in, sizeof in, MPI_BYTE, partner, tag, WORLD, &status);
        check_message(&status, tag);
    }
    MPI_Waitall(LENGTHS, requests, MPI_STATUSES_IGNORE);
}

/* No receive is posted until the last message has arrived. */
void flood(void)
{
    static MPI_Request requests[FLOOD];
    static long values[FLOOD];
    if (rank < partner) {
        for (int i = 0; i < FLOOD; i++) {
            values[i] = (long)rank * FLOOD + i;
            MPI_Isend(&values[i], 1, MPI_LONG, partner, 1, WORLD, &requests[i]);
        }
        meet_partner();
        MPI_Waitall(FLOOD, requests, MPI_STATUSES_IGNORE);
        return;
    }
    meet_partner();
    for (int i = 0; i < FLOOD; i++) {
        MPI_Recv(&values[i], 1, MPI_LONG, partner, 1, WORLD, MPI_STATUS_IGNORE);
        CHECK(values[i] == (long)partner * FLOOD + i);
    }
}
