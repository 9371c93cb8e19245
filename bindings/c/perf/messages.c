/* Workloads of tagged sends and receives. */
#include "perf.h"

enum { TAG_DATA = 1, TAG_SIGNAL = 2, TAG_MANY = 100 };

/* Receives that are posted ahead. With two, the next is in place before a message
 * can come for it, and its successor is posted while the peer works. */
enum { AHEAD = 2 };

enum { UNEXPECTED_MESSAGES = 4096 };
static_assert(UNEXPECTED_MESSAGES + 1 <= NET_MAX_SENDS, "a window and its signal must fit");

static void start_burst(const struct bench *b)
{
    if (b->traits & BUNDLED)
        net_start_bundle();
}

static void end_burst(const struct bench *b)
{
    if (b->traits & BUNDLED)
        net_end_bundle();
}

static void post(const struct bench *b, int n, int tag)
{
    if (b->traits & SCATTERED)
        net_post_scattered(sink(b, n), b->peer, tag);
    else
        net_post(sink(b, n), b->size, b->peer, tag);
}

static void send(const struct bench *b, int n, int tag)
{
    if (b->traits & SCATTERED)
        net_send_scattered(b->peer, tag);
    else if (b->traits & ACKED)
        net_send_acked(source(b, n), b->size, b->peer, tag);
    else
        net_send(source(b, n), b->size, b->peer, tag);
}

static void expect_signal(const struct bench *b)
{
    net_post(nullptr, 0, b->peer, TAG_SIGNAL);
}

static void send_signal(const struct bench *b)
{
    net_send(nullptr, 0, b->peer, TAG_SIGNAL);
}

/* ---- Ping-pong ---- */

enum { FEW_PIECES = 16 };

/* Pieces go last to first, so that no library can join them up. */
static void scatter(struct bench *b)
{
    struct net_piece pieces[NET_MAX_PIECES];
    size_t count = b->traits & FINELY ? NET_MAX_PIECES : FEW_PIECES;
    for (size_t i = 0; i < count; i++) {
        size_t start = b->size * i / count, end = b->size * (i + 1) / count;
        pieces[count - 1 - i] = (struct net_piece){start, end - start};
    }
    net_start_scatter(source(b, 0), pieces, (int)count);
}

static void prepare_pingpong(struct bench *b)
{
    make_buffers(b, 1, 1, AHEAD);
    b->lap = AHEAD;
    if (b->traits & DECOYS)
        net_post_decoys(b->peer, TAG_MANY);
    if (b->traits & SCATTERED)
        scatter(b);
}

static void finish_pingpong(struct bench *b)
{
    if (b->traits & DECOYS)
        net_cancel_decoys();
    if (b->traits & SCATTERED)
        net_end_scatter();
}

/* Between a message's arrival and the answer there is nothing. Checking it, posting
 * and stamping all follow the answer. */
static double run_pingpong(struct bench *b, long iterations)
{
    for (int i = 0; i < AHEAD && i < iterations; i++)
        post(b, i, TAG_DATA);
    double start = start_together();
    if (b->leads) {
        send(b, 0, TAG_DATA);
        net_wait_sends();
        stamp_source(b, 0, b->round + 1);
    }
    for (long i = 0; i < iterations; i++, b->round++) {
        bool answers = !b->leads || i + 1 < iterations;
        net_wait_receives(1);
        if (answers)
            send(b, 0, TAG_DATA);
        check_stamp(b, i % AHEAD, b->round);
        if (i + AHEAD < iterations)
            post(b, i % AHEAD, TAG_DATA);
        if (answers) {
            net_wait_sends();
            stamp_source(b, 0, b->round + 1 + b->leads);
        }
    }
    return (now() - start) / (2.0 * (double)iterations);
}

const struct steps pingpong_steps = {
    .prepare = prepare_pingpong,
    .run = run_pingpong,
    .finish = finish_pingpong,
    .idioms = NET_BLOCKING_SEND | NET_BLOCKING_RECEIVE,
};

/* ---- Streams: the leader posts a window and signals, and its peer fills it ---- */

static void prepare_windows(struct bench *b, int wanted)
{
    int window = affordable(b, wanted);
    make_buffers(b, window, b->leads ? 0 : window, b->leads ? window : 0);
}

static void prepare_stream(struct bench *b)
{
    prepare_windows(b, NET_MAX_RECEIVES);
}

/* With numbered, each message has its own tag, and a signal follows the window. */
static void send_windows(struct bench *b, long iterations, bool numbered)
{
    for (int i = 0; i < AHEAD && i < iterations; i++)
        expect_signal(b);
    start_together();
    for (long i = 0; i < iterations; i++) {
        net_wait_receives(1);
        start_burst(b);
        for (int n = 0; n < b->window; n++)
            send(b, n, numbered ? TAG_MANY + n : TAG_DATA);
        end_burst(b);
        if (numbered)
            send_signal(b);
        if (i + AHEAD < iterations)
            expect_signal(b);
        net_wait_sends();
        b->round++;
        for (int n = 0; n < b->window; n++)
            stamp_source(b, n, b->round);
    }
}

static double run_stream(struct bench *b, long iterations)
{
    if (!b->leads) {
        send_windows(b, iterations, false);
        return 0;
    }
    double start = start_together();
    for (long i = 0; i < iterations; i++, b->round++) {
        start_burst(b);
        for (int n = 0; n < b->window; n++)
            post(b, n, TAG_DATA);
        end_burst(b);
        send_signal(b);
        net_wait_sends();
        net_wait_receives(b->window);
        for (int n = 0; n < b->window; n++)
            check_stamp(b, n, b->round);
    }
    return (now() - start) / ((double)iterations * b->window);
}

const struct steps stream_steps = {
    .prepare = prepare_stream,
    .run = run_stream,
    .idioms = NET_BLOCKING_SEND,
};

/* ---- Unexpected messages: all arrive, then the leader receives the newest first ---- */

static void prepare_unexpected(struct bench *b)
{
    prepare_windows(b, UNEXPECTED_MESSAGES);
    if (b->leads)
        b->extra = reallocate(nullptr, b->size * (size_t)b->window);
}

static void receive_newest_first(struct bench *b)
{
    for (int left = b->window; left > 0; left -= NET_MAX_RECEIVES) {
        int count = left < NET_MAX_RECEIVES ? left : NET_MAX_RECEIVES;
        start_burst(b);
        for (int n = left - 1; n >= left - count; n--)
            post(b, n, TAG_MANY + n);
        end_burst(b);
        net_wait_receives(count);
        for (int n = left - 1; n >= left - count; n--)
            check_stamp(b, n, b->round);
    }
}

static double run_unexpected(struct bench *b, long iterations)
{
    if (!b->leads) {
        send_windows(b, iterations, true);
        return 0;
    }
    double start = start_together();
    for (long i = 0; i < iterations; i++, b->round++) {
        net_lend_space(b->extra, b->size * (size_t)b->window);
        expect_signal(b);
        send_signal(b);
        net_wait_sends();
        net_wait_receives(1);
        receive_newest_first(b);
        net_reclaim_space();
    }
    return (now() - start) / ((double)iterations * b->window);
}

const struct steps unexpected_steps = {
    .prepare = prepare_unexpected,
    .run = run_unexpected,
    .idioms = NET_BLOCKING_RECEIVE,
};

/* ---- Barrier ---- */

static double run_barrier(struct bench *b, long iterations)
{
    (void)b;
    double start = start_together();
    for (long i = 0; i < iterations; i++)
        net_barrier();
    return (now() - start) / (double)iterations;
}

const struct steps barrier_steps = {.run = run_barrier};
