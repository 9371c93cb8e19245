/* One thread of a rank, as an initiator. Each event must be due, every fetched byte right,
 * and atomics must count in order. An operation may fail only if its era has ended, or
 * began with a loss that the library had yet to notice. */
#include "soak.h"

#include <stddef.h>

struct op {
    ptlx_op_t call;
    union ticket ticket;
    unsigned awaited; /* a bit for each kind of event still due */
    bool busy, failed;
};

static struct initiator {
    int thread; /* it has the slots of that number, modulo the rank's threads */
    ptl_handle_ni_t ni;
    ptl_handle_md_t md;
    ptl_handle_md_t kick_md; /* its replies count on trigger */
    ptl_handle_ct_t trigger;
    ptl_size_t kicks;
    struct op ops[WINDOW];
    struct peer {
        unsigned answered, counted; /* the latest eras in which it did so, and told its count */
        uint64_t count;             /* what the next atomic must find */
    } peers[RANKS];
} initiators[MOST_THREADS];

/* A slot ends with a byte that nothing may write. */
static struct local {
    unsigned char slots[WINDOW][LONGEST_SHORT + 1], long_slots[LONG_SLOTS][LONGEST + 1];
    uint64_t one;
} local;

static const uint64_t no_bits;
static atomic_uint serial;

static struct member *me(void) { return &world->members[rank]; }
static unsigned char *buffer_of(int slot) { return slot < LONG_SLOTS ? local.long_slots[slot] : local.slots[slot]; }
static bool current(union ticket t) { return t.era == era_with(t.target); }

struct initiator *open_initiator(ptl_handle_ni_t ni, int thread, ptl_handle_eq_t *eq)
{
    struct initiator *self = &initiators[thread];
    *self = (struct initiator){.thread = thread, .ni = ni};
    memset(&local, SCRIBBLE, sizeof local);
    local.one = 1;
    OK(PtlEQAlloc(ni, 4 * WINDOW, eq));
    OK(PtlCTAlloc(ni, &self->trigger));
    self->md = bind_md(ni, &local, sizeof local, *eq);
    ptl_md_t kick = {.options = PTL_MD_EVENT_CT_REPLY, .eq_handle = PTL_EQ_NONE, .ct_handle = self->trigger};
    OK(PtlMDBind(ni, &kick, &self->kick_md));
    return self;
}

/* Makes call add one to this thread's count at its target, or for a swap, only read it. */
static void choose_atomic(struct initiator *self, ptlx_op_t *call, union ticket t)
{
    call->kind = (ptlx_op_kind_t)(PTLX_ATOMIC + draw(3));
    call->operation = call->kind == PTLX_SWAP ? PTL_MSWAP : PTL_SUM;
    call->operand = &no_bits;
    call->datatype = PTL_UINT64_T;
    call->match_bits = COUNTS;
    call->remote_offset = sizeof(uint64_t) * (size_t)(((rank * RANKS + t.target) * MOST_THREADS + self->thread) * ERAS + t.era % ERAS);
    call->put_offset = offsetof(struct local, one);
    call->length = sizeof local.one;
}

/* Prepares an operation, unless the target is between lives. */
static struct op *choose(struct initiator *self, int slot, int target)
{
    unsigned era = era_with(target);
    struct member *peer = &world->members[target];
    if (peer->life % 2 == 0)
        return nullptr;
    struct op *op = &self->ops[slot];
    *op = (struct op){.busy = true, .ticket = {{rank, slot, target, era, self->peers[target].answered == era, ++serial}}};
    ptlx_op_t *call = &op->call;
    *call = (ptlx_op_t){.put_md = self->md, .get_md = self->md, .target = peer->address, .ack_req = PTL_ACK_REQ,
                        .user_ptr = (void *)op->ticket.word, .hdr_data = op->ticket.word};
    call->put_offset = call->get_offset = (size_t)(buffer_of(slot) - (unsigned char *)&local);
    call->length = draw(1 + (slot < LONG_SLOTS ? LONGEST >> draw(5) : LONGEST_SHORT >> draw(14)));
    switch (draw(5)) {
    case 0:
        call->kind = PTLX_GET;
        call->match_bits = READABLE;
        call->remote_offset = payload_offset(op->ticket);
        break;
    case 1:
        choose_atomic(self, call, op->ticket);
        break;
    default:
        call->kind = PTLX_PUT;
        call->match_bits = slot < LONG_SLOTS ? LONG : SHORT;
        if (op->ticket.sure && draw(2))
            call->ack_req = PTL_NO_ACK_REQ;
    }
    bool fetches = call->kind != PTLX_PUT && call->kind != PTLX_ATOMIC;
    op->awaited = (call->kind != PTLX_GET) << PTL_EVENT_SEND | fetches << PTL_EVENT_REPLY |
                  (!fetches && call->ack_req == PTL_ACK_REQ) << PTL_EVENT_ACK;
    me()->ticket[slot] = call->kind == PTLX_PUT ? op->ticket.word : 0;
    me()->since[slot] = world->tick;
    return op;
}

static void load(const ptlx_op_t *call)
{
    union ticket t = {.word = call->hdr_data};
    if (call->kind == PTLX_PUT)
        memcpy(buffer_of(t.slot), world->pattern + payload_offset(t), call->length);
}

static int start_on_trigger(const ptlx_op_t *c, ptl_handle_ct_t ct, ptl_size_t at)
{
    switch (c->kind) {
    case PTLX_PUT:
        return PtlTriggeredPut(c->put_md, c->put_offset, c->length, c->ack_req, c->target, 0, c->match_bits, 0,
                               c->user_ptr, c->hdr_data, ct, at);
    case PTLX_GET:
        return PtlTriggeredGet(c->get_md, c->get_offset, c->length, c->target, 0, c->match_bits, c->remote_offset,
                               c->user_ptr, ct, at);
    case PTLX_ATOMIC:
        return PtlTriggeredAtomic(c->put_md, c->put_offset, c->length, c->ack_req, c->target, 0, c->match_bits,
                                  c->remote_offset, c->user_ptr, 0, c->operation, c->datatype, ct, at);
    case PTLX_FETCH_ATOMIC:
        return PtlTriggeredFetchAtomic(c->get_md, c->get_offset, c->put_md, c->put_offset, c->length, c->target, 0,
                                       c->match_bits, c->remote_offset, c->user_ptr, 0, c->operation, c->datatype, ct, at);
    default:
        return PtlTriggeredSwap(c->get_md, c->get_offset, c->put_md, c->put_offset, c->length, c->target, 0, c->match_bits,
                                c->remote_offset, c->user_ptr, 0, c->operand, c->operation, c->datatype, ct, at);
    }
}

/* They fire when an empty get is answered or fails. One that fired early would send scribble. */
static void start_triggered(struct initiator *self, const ptlx_op_t *calls, size_t count)
{
    self->kicks++;
    for (size_t i = 0; i < count; i++) {
        OK(start_on_trigger(&calls[i], self->trigger, self->kicks));
        load(&calls[i]);
    }
    OK(PtlGet(self->kick_md, 0, 0, calls[draw(count)].target, 0, READABLE, 0, nullptr));
    me()->tallies[TRIGGERED] += count;
}

static void start(struct initiator *self, const ptlx_op_t *calls, size_t count)
{
    enum { ON_TRIGGER, IN_BUNDLE, AT_ONCE, ONE_BY_ONE } way = draw(ONE_BY_ONE + 2);
    if (way == ON_TRIGGER) {
        start_triggered(self, calls, count);
        return;
    }
    for (size_t i = 0; i < count; i++)
        load(&calls[i]);
    if (way == AT_ONCE) {
        OK(PtlXSubmit(calls, count, nullptr));
        return;
    }
    if (way == IN_BUNDLE)
        OK(PtlStartBundle(self->ni));
    for (const ptlx_op_t *c = calls; c < calls + count; c++)
        OK(c->kind == PTLX_PUT
               ? PtlPut(c->put_md, c->put_offset, c->length, c->ack_req, c->target, 0, c->match_bits, 0, c->user_ptr, c->hdr_data)
               : PtlXStart(c));
    if (way == IN_BUNDLE) {
        OK(PtlEndBundle(self->ni));
        me()->tallies[BUNDLED] += count;
    }
}

/* Frees the slot if it is done with, and reports whether it is free. */
static bool retire(struct op *op, int slot)
{
    if (op->busy && !op->awaited && (!me()->ticket[slot] || op->failed || !current(op->ticket))) {
        me()->tallies[op->failed ? FAILED : SUCCEEDED]++;
        me()->since[slot] = 0;
        op->busy = false;
    }
    return !op->busy;
}

/* Returns a rank that has yet to answer in this era, or -1. */
static int unheard(const struct initiator *self)
{
    for (int r = 0; r < RANKS; r++)
        if (self->peers[r].answered != era_with(r))
            return r;
    return -1;
}

/* Fills the free slots, for targets at random or in a burst to one. */
bool issue(struct initiator *self)
{
    unsigned roll_call = world->roll_call;
    bool burst = roll_call || draw(2), expecting = false, busy = false;
    int target = roll_call ? unheard(self) : (int)draw(RANKS);
    ptlx_op_t calls[WINDOW];
    size_t count = 0;
    for (int slot = self->thread; slot < WINDOW; slot += threads_of(rank)) {
        struct op *op = &self->ops[slot];
        if (retire(op, slot) && target >= 0 && choose(self, slot, burst ? target : (int)draw(RANKS)))
            calls[count++] = op->call;
        expecting |= op->awaited;
        busy |= op->busy;
    }
    if (count > 0)
        start(self, calls, count);
    if (!busy && target < 0)
        me()->settled[self->thread] = roll_call;
    return expecting;
}

/* Acts on the good answer to op. */
static void answered(struct initiator *self, const struct op *op, const unsigned char *fetched)
{
    union ticket t = op->ticket;
    const ptlx_op_t *call = &op->call;
    REQUIRE(call->kind != PTLX_GET || !memcmp(fetched, world->pattern + call->remote_offset, call->length),
            "a get of %lu bytes from rank %d is wrong", call->length, t.target);
    REQUIRE(fetched[call->length] == SCRIBBLE, "a reply of %lu bytes from rank %d is too long", call->length, t.target);
    if ((me()->outages | world->members[t.target].outages) % 2 || !current(t))
        return;
    struct peer *peer = &self->peers[t.target];
    peer->answered = t.era;
    if (call->kind == PTLX_FETCH_ATOMIC || call->kind == PTLX_SWAP) {
        uint64_t count;
        memcpy(&count, fetched, sizeof count);
        REQUIRE(peer->counted != t.era || count == peer->count, "rank %d has counted %lu for %lu", t.target, count, peer->count);
        peer->counted = t.era;
        peer->count = count;
    }
    peer->count += call->kind == PTLX_ATOMIC || call->kind == PTLX_FETCH_ATOMIC;
}

void completed(struct initiator *self, const ptl_event_t *event)
{
    union ticket t = {.word = (uintptr_t)event->user_ptr};
    struct op *op = &self->ops[t.slot % WINDOW];
    const char *name = PtlXEventName(event->type);
    REQUIRE(op->ticket.word == t.word && op->awaited & 1 << event->type, "%s was not due", name);
    op->awaited &= ~(1u << event->type);
    if (event->ni_fail_type != PTL_NI_OK) {
        const struct member *peer = &world->members[t.target];
        bool unnoticed = !t.sure && (world->routed || peer->life > 1 || peer->outages || me()->outages);
        bool lost = event->ni_fail_type == PTL_NI_UNDELIVERABLE && (!current(t) || unnoticed);
        bool early = event->ni_fail_type == PTL_NI_DROPPED && !current(t); /* for the next life, which had posted nothing yet */
        REQUIRE(lost || early, "%s of %lu bytes with rank %d has %s, in %s era", name, op->call.length, t.target,
                PtlXFailName(event->ni_fail_type), current(t) ? "this" : "an earlier");
        op->failed = true;
    } else if (event->type != PTL_EVENT_SEND) {
        REQUIRE(event->mlength == op->call.length, "%s has %lu of %lu bytes", name, event->mlength, op->call.length);
        answered(self, op, buffer_of(t.slot));
    }
    if (event->type == PTL_EVENT_REPLY || op->call.kind == PTLX_PUT)
        memset(buffer_of(t.slot), SCRIBBLE, op->call.length);
}
