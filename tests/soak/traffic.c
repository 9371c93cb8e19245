/* One rank of the soak. Every payload is checked, each event must be due, a put must
 * land exactly once, and fetching atomics must count in order. An operation may fail
 * only if its target's life has ended. */
#include "soak.h"

enum { SHORT, LONG, READABLE, COUNTS }; /* match bits */
enum {
    LONGEST_SHORT = 33 * KIB,
    LONG_SLOTS = 2, /* of the window */
    SPARE = 3,      /* entries for each that is needed: those of dead ranks may still be arriving */
    LIVES = 256,    /* that have counts of their own */
    SCRIBBLE = 0xee,
};

static struct op {
    ptlx_op_t call;
    unsigned awaited; /* a bit for each kind of event still due */
    bool busy, failed;
    bool sure; /* the target had answered in this life before it began */
    int target;
    unsigned life; /* the target's */
} ops[WINDOW];

static struct {
    unsigned answered; /* its latest life to do so */
    unsigned counted;  /* the life in which count was fetched */
    uint64_t count;
} peers[RANKS];

static struct {
    unsigned char slots[WINDOW][LONGEST_SHORT], long_slots[LONG_SLOTS][LONGEST];
    uint64_t one;
} local;
static unsigned char short_inboxes[SPARE * RANKS * WINDOW / 2][LONGEST_SHORT], long_inboxes[SPARE * RANKS * LONG_SLOTS][LONGEST];
static uint64_t counts[RANKS][LIVES];

static struct member *me;
static unsigned my_life;
static uint32_t serial;
static ptl_handle_ni_t ni;
static ptl_handle_eq_t eq;
static ptl_handle_md_t md;

/* A ticket names a put, and says where in the pattern its payload starts. */
union ticket {
    struct {
        uint64_t rank : 3, slot : 5, life : 14, target : 3, target_life : 14;
        uint64_t sure : 1, serial : 24;
    };
    uint64_t word;
};

static const unsigned char *payload_of(union ticket t) { return world->pattern + (size_t)t.serial * 61 % (PATTERN - LONGEST); }
static unsigned char *buffer_of(int slot) { return slot < LONG_SLOTS ? local.long_slots[slot] : local.slots[slot]; }
static bool lives(int r, unsigned life) { return world->members[r].life == life; }

static void post_inbox(void *inbox, ptl_match_bits_t bits)
{
    expose(ni, 0, inbox, bits == LONG ? LONGEST : LONGEST_SHORT, bits, PTL_ME_USE_ONCE);
}

static void begin_life(void)
{
    char range[32] = "65000-65499"; /* outside the default and ephemeral ranges, so nobody else takes a freed pid */
    ptl_process_t address = me->address;
    if (me->keep_address)
        snprintf(range, sizeof range, "%u", address.phys.pid);
    setenv("PTL_PORT_RANGE", range, 1);
    ni = open_ni(0, &address);
    OK(PtlEQAlloc(ni, 4096, &eq));
    OK(PtlPTAlloc(ni, 0, eq, 0, &(ptl_pt_index_t){0}));
    md = bind_md(ni, &local, sizeof local, eq);
    memset(ops, 0, sizeof ops);
    memset(peers, 0, sizeof peers);
    memset(short_inboxes, SCRIBBLE, sizeof short_inboxes);
    memset(long_inboxes, SCRIBBLE, sizeof long_inboxes);
    expose(ni, 0, world->pattern, PATTERN, READABLE, PTL_ME_EVENT_COMM_DISABLE);
    expose(ni, 0, counts, sizeof counts, COUNTS, PTL_ME_EVENT_COMM_DISABLE);
    for (size_t i = 0; i < sizeof short_inboxes / LONGEST_SHORT; i++)
        post_inbox(short_inboxes[i], SHORT);
    for (size_t i = 0; i < sizeof long_inboxes / LONGEST; i++)
        post_inbox(long_inboxes[i], LONG);
    for (int slot = 0; slot < WINDOW; slot++)
        me->since[slot] = 0;
    me->address = address;
    me->reopen = false;
    my_life = ++me->life;
}

static void choose(struct op *op, int slot)
{
    ptlx_op_t *call = &op->call;
    union ticket ticket = {{rank, slot, my_life, op->target, op->life, op->sure, ++serial}};
    size_t most = slot < LONG_SLOTS ? LONGEST >> draw(5) : LONGEST_SHORT >> draw(14);
    call->length = draw(most + 1);
    call->put_offset = call->get_offset = (size_t)(buffer_of(slot) - (unsigned char *)&local);
    op->awaited = 1 << PTL_EVENT_REPLY;
    switch (draw(5)) {
    case 0:
        call->kind = PTLX_GET;
        call->match_bits = READABLE;
        call->remote_offset = (size_t)(payload_of(ticket) - world->pattern);
        break;
    case 1:
        call->kind = PTLX_FETCH_ATOMIC;
        call->match_bits = COUNTS;
        call->remote_offset = sizeof(uint64_t) * (size_t)(rank * LIVES + my_life % LIVES);
        call->put_offset = (size_t)((unsigned char *)&local.one - (unsigned char *)&local);
        call->length = sizeof local.one;
        op->awaited |= 1 << PTL_EVENT_SEND;
        break;
    default:
        call->kind = PTLX_PUT;
        call->match_bits = slot < LONG_SLOTS ? LONG : SHORT;
        call->ack_req = op->sure && draw(2) ? PTL_NO_ACK_REQ : PTL_ACK_REQ;
        me->ticket[slot] = call->hdr_data = ticket.word;
        memcpy(buffer_of(slot), payload_of(ticket), call->length);
        op->awaited = 1 << PTL_EVENT_SEND | (call->ack_req == PTL_ACK_REQ) << PTL_EVENT_ACK;
    }
}

static void start(int slot, int target)
{
    unsigned life = world->members[target].life;
    struct op *op = &ops[slot];
    if (life % 2 == 0)
        return;
    *op = (struct op){.busy = true, .target = target, .life = life, .sure = peers[target].answered == life};
    op->call = (ptlx_op_t){.put_md = md, .get_md = md, .target = world->members[target].address, .user_ptr = op,
                           .ack_req = PTL_NO_ACK_REQ, .operation = PTL_SUM, .datatype = PTL_UINT64_T};
    me->ticket[slot] = 0;
    choose(op, slot);
    me->since[slot] = world->tick;
    OK(PtlXStart(&op->call));
}

static void check_count(const struct op *op, const void *fetched)
{
    uint64_t count;
    memcpy(&count, fetched, sizeof count);
    if (!op->sure || !lives(op->target, op->life))
        return;
    REQUIRE(peers[op->target].counted != op->life || count == peers[op->target].count + 1,
            "rank %d counted %lu after %lu", op->target, count, peers[op->target].count);
    peers[op->target].counted = op->life;
    peers[op->target].count = count;
}

static void completed(const ptl_event_t *event)
{
    struct op *op = event->user_ptr;
    unsigned char *buffer = buffer_of((int)(op - ops));
    const char *name = PtlXEventName(event->type);
    REQUIRE(op->awaited & 1 << event->type, "%s was not due", name);
    op->awaited &= ~(1u << event->type);
    if (event->ni_fail_type != PTL_NI_OK) {
        /* A new life may have an address whose last owner's end we have yet to notice. */
        bool excused = !lives(op->target, op->life) || (!op->sure && op->life > 1);
        REQUIRE(excused && event->ni_fail_type == PTL_NI_UNDELIVERABLE, "%s of %lu bytes with rank %d has %s", name,
                op->call.length, op->target, PtlXFailName(event->ni_fail_type));
        op->failed = true;
    } else if (event->type != PTL_EVENT_SEND) {
        REQUIRE(event->mlength == op->call.length, "%s has %lu of %lu bytes", name, event->mlength, op->call.length);
        if (op->call.kind == PTLX_GET)
            REQUIRE(!memcmp(buffer, world->pattern + op->call.remote_offset, event->mlength),
                    "a get of %lu bytes from rank %d is wrong", event->mlength, op->target);
        if (op->call.kind == PTLX_FETCH_ATOMIC)
            check_count(op, buffer);
        if (lives(op->target, op->life))
            peers[op->target].answered = op->life;
    }
    if (event->type == PTL_EVENT_REPLY || op->call.kind == PTLX_PUT)
        memset(buffer, SCRIBBLE, op->call.length);
}

static void landed(const ptl_event_t *event)
{
    union ticket ticket = {.word = event->hdr_data};
    REQUIRE(ticket.slot < WINDOW, "a put has ticket %#lx", ticket.word);
    struct member *sender = &world->members[ticket.rank];
    bool arrived = event->ni_fail_type == PTL_NI_OK;
    REQUIRE(!arrived || (event->mlength == event->rlength && !memcmp(event->start, payload_of(ticket), event->mlength)),
            "a put of %lu bytes from rank %d is wrong", event->rlength, ticket.rank);
    memset(event->user_ptr, SCRIBBLE, event->rlength);
    post_inbox(event->user_ptr, event->match_bits);
    /* Its sender may have given up on a put that was not sure to be meant for this life. */
    bool awaited = atomic_compare_exchange_strong(&sender->ticket[ticket.slot], &(unsigned long long){ticket.word}, 0);
    bool meant = ticket.sure && ticket.target == rank && ticket.target_life == my_life;
    if (meant && lives(ticket.rank, ticket.life) && lives(rank, my_life))
        REQUIRE(arrived && awaited, "a put from rank %d %s", ticket.rank, arrived ? "landed twice" : "failed");
}

/* Frees the slots that are done with, and reports whether an event is sure to come. */
static bool retire(void)
{
    bool expecting = false;
    for (int slot = 0; slot < WINDOW; slot++) {
        struct op *op = &ops[slot];
        expecting |= op->awaited;
        if (!op->busy || op->awaited || (me->ticket[slot] && !op->failed && lives(op->target, op->life)))
            continue;
        op->failed ? me->failed++ : me->succeeded++;
        op->busy = false;
        me->since[slot] = 0;
    }
    return expecting;
}

/* Fills the window: at random, or with a burst to one rank, or in a bundle. */
static void refill(void)
{
    bool bundled = draw(4) == 0, burst = draw(2);
    int target = (int)draw(RANKS);
    if (bundled)
        OK(PtlStartBundle(ni));
    for (int slot = 0; slot < WINDOW; slot++)
        if (!ops[slot].busy)
            start(slot, burst ? target : (int)draw(RANKS));
    if (bundled)
        OK(PtlEndBundle(ni));
}

static void take_events(ptl_time_t timeout)
{
    ptl_event_t event;
    for (int code; (code = PtlEQPoll(&eq, 1, timeout, &event, &(unsigned){0})) != PTL_EQ_EMPTY; timeout = 0) {
        OK(code);
        event.type == PTL_EVENT_PUT ? landed(&event) : completed(&event);
    }
}

void run_traffic(void)
{
    me = &world->members[rank];
    seed_with(world->seed ^ (uint64_t)me->life << 40 ^ (uint64_t)(rank + 1) << 32);
    local.one = 1;
    for (begin_life(); !world->over; take_events(retire() ? PTL_TIME_FOREVER : 1)) {
        if (me->reopen) {
            OK(PtlNIFini(ni));
            begin_life();
        }
        if (!world->draining)
            refill();
        if (draw(200) == 0)
            usleep((useconds_t)draw(5000)); /* the progress thread's turn */
    }
}
