/* The workloads that MPI has no words for, by name. */
#include "backend.h"

const struct workload net_workloads[] = {
    {"put-events", 8, &put_events_steps, 0, "a put with SEND and ACK events, in windows of 64"},
    {"counted-pingpong", 8, &counted_pingpong_steps, 0, "half a round trip of non-matching, counted puts"},
    {"counted-stream", 8, &counted_stream_steps, 0, "a non-matching, counted put, in windows of 64"},
    {"counted-atomic", 8, &counted_add_steps, INTEGERS, "an unacknowledged sum, in windows of 64"},
    {"triggered-pingpong", 8, &triggered_pingpong_steps, 0, "half a round trip of triggered puts"},
    {"triggered-barrier", 0, &triggered_barrier_steps, SIZELESS | COLLECTIVE, "a barrier of triggered puts"},
    {"posted", 1000, &list_steps, TALLY, "a put to self that matches any one of so many entries"},
    {"posted-deep", 1000, &list_steps, TALLY | DECOYS, "one of the youngest 64"},
    {"posted-masks", 16, &list_steps, TALLY | MASKED, "one of 10,000 that have so many masks"},
    {"headers", 1000, &list_steps, TALLY | HEADERS, "an append that claims any one of so many headers"},
    {"headers-deep", 1000, &list_steps, TALLY | HEADERS | DECOYS, "one of the youngest 64"},
    {"headers-masks", 16, &list_steps, TALLY | HEADERS | MASKED, "one of 10,000, with so many masks in turn"},
    {0},
};
