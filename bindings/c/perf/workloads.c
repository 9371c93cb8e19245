/* The workloads by name. */
#include <strings.h>

#include "perf.h"

static const struct workload common[] = {
    {"pingpong", 8, &pingpong_steps, 0, "half a round trip between posted receives"},
    {"pingpong-deep", 8, &pingpong_steps, DECOYS, "behind 4096 receives, half of them any-source"},
    {"pingpong-iovec", 4 * KIB, &pingpong_steps, SCATTERED, "from and to 16 pieces"},
    {"pingpong-strided", 64 * KIB, &pingpong_steps, SCATTERED | FINELY, "from and to 1024 pieces"},
    {"stream", 8, &stream_steps, 0, "a message, in windows of 64 posted receives"},
    {"stream-bundle", 8, &stream_steps, BUNDLED, "with the receives and the sends in bundles"},
    {"stream-acked", 8, &stream_steps, ACKED, "with every send acknowledged"},
    {"unexpected", 8, &unexpected_steps, 0, "a message, of 4096 that are received newest first"},
    {"unexpected-bundle", 8, &unexpected_steps, BUNDLED, "with the receives and the sends in bundles"},
    {"put", 8, &put_steps, 0, "a one-sided put and its acknowledgement"},
    {"put-stream", MIB, &put_steps, WINDOWED, "in windows of 64"},
    {"get", 8, &get_steps, 0, "a get and its reply"},
    {"get-stream", MIB, &get_steps, WINDOWED, "in windows of 64"},
    {"get-busy", 8, &busy_get_steps, ONE_RUN, "from a target that computes"},
    {"atomic", 8, &add_steps, INTEGERS, "a sum of 64-bit integers and its acknowledgement"},
    {"atomic-stream", 8, &add_steps, INTEGERS | WINDOWED, "in windows of 64"},
    {"fetch-add", 8, &fetch_add_steps, INTEGERS, "a sum that returns the earlier values"},
    {"overlap", MIB, &overlap_steps, 0, "an acknowledged send to a receiver that computes"},
    {"barrier", 0, &barrier_steps, SIZELESS | COLLECTIVE, "a barrier of all ranks"},
    {"idle", 0, &idle_steps, SIZELESS | COLLECTIVE | ONE_RUN, "CPU use of a process that sleeps"},
    {"memory", 0, &memory_steps, SIZELESS | COLLECTIVE | ONE_RUN,
     "resident memory added by the library and its connections"},
};

const struct workload *workload_at(size_t index)
{
    size_t count = sizeof common / sizeof *common;
    if (index < count)
        return &common[index];
    const struct workload *w = net_workloads;
    for (; w->name && index > count; index--)
        w++;
    return w->name ? w : nullptr;
}

const struct workload *workload_named(const char *name)
{
    const struct workload *w;
    for (size_t i = 0; (w = workload_at(i)); i++)
        if (strcasecmp(w->name, name) == 0)
            break;
    return w;
}
