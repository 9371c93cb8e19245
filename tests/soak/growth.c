/* Checks that a rank which is never killed does not grow. */
#include "soak.h"

/* What it may gain on the most that it had while it warmed up: the collector's cycle, the
 * pools' high-water marks, a second connection and pidfds for its peers, and idle threads. */
static const struct usage slack = {.private_kib = 12 * 1024, .shared_kib = 32 * 1024, .descriptors = 4 * RANKS, .threads = 6};

static void check(int r, const char *what, long now, long *most, long allowed, bool warm)
{
    REQUIRE(!warm || now <= *most + allowed, "rank %d has grown from %ld to %ld %s", r, *most, now, what);
    if (!warm && now > *most)
        *most = now;
}

void check_growth(int r, pid_t pid, bool warm)
{
    static struct usage most[SURVIVORS];
    struct usage now = usage_of(pid);
    printf("  rank %d: %ld KiB private, %ld KiB shared, %ld descriptors, %ld threads\n", r, now.private_kib, now.shared_kib,
           now.descriptors, now.threads);
    fflush(stdout);
    check(r, "KiB private", now.private_kib, &most[r].private_kib, slack.private_kib, warm);
    check(r, "KiB shared", now.shared_kib, &most[r].shared_kib, slack.shared_kib, warm);
    check(r, "descriptors", now.descriptors, &most[r].descriptors, slack.descriptors, warm);
    check(r, "threads", now.threads, &most[r].threads, slack.threads, warm);
}
