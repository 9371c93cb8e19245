/* Random sequences of calls, compared with model.c after every step: return codes,
 * events, counts, status registers and bytes. Each rank draws the same numbers and
 * keeps its own copy of the model. */
#include "model.h"

#include <unistd.h>

#define STEPS 5000
#define BURST 4
#define LONGEST (40 * KIB)
#define PICK(...) ((const uint64_t[]){__VA_ARGS__})[draw(COUNT(((const uint64_t[]){__VA_ARGS__})))]
#define SOMETIMES(one_in, value) (draw(one_in) == 0 ? (value) : 0)

static ptl_handle_ct_t counters[MODEL_COUNTERS], initiator_ct, never_raised;
static ptl_handle_any_t handles[MAX_STEPS];
static ptl_handle_md_t fence_md;
static ptl_handle_eq_t fence_eq;
static unsigned char sink_model[BURST * LONGEST];
static unsigned seen[PTL_EVENT_SEARCH + 1], outcomes[PTL_NI_SEGV + 1];

/* Returns once the target has dealt with everything sent so far. */
static void fence(void)
{
    launch(.put_md = fence_md, .length = 0);
    expect(fence_eq, PTL_EVENT_ACK);
}

static unsigned random_options(unsigned choices, unsigned one_in)
{
    unsigned options = 0;
    for (unsigned option = 1; option <= choices; option <<= 1)
        options |= SOMETIMES(one_in, option & choices);
    return options;
}

static struct model_entry *random_entry(void)
{
    struct model_entry *x = &model.entries[model.entry_count];
    struct entry *e = &x->e;
    *x = (struct model_entry){.e = ENTRY(.tag = model.entry_count++), .counter = (int)draw(MODEL_COUNTERS + 1) - 1};
    e->pt = (ptl_pt_index_t)draw(MODEL_PORTALS);
    e->list = SOMETIMES(3, PTL_OVERFLOW_LIST);
    e->length = PICK(0, 5, 24, 100, 100, 3000, LONGEST);
    e->start = remote + draw(MODEL_MEMORY - LONGEST);
    e->bits = draw(4) << 31;
    e->ignore = e->list == PTL_OVERFLOW_LIST ? PICK(ALL_BITS, 1u << 31) : PICK(0, 0, 1u << 31, 1ull << 32, ALL_BITS);
    e->link = draw(2);
    e->ct = x->counter < 0 ? PTL_CT_NONE : counters[x->counter];
    e->uid = draw(20) ? (ptl_uid_t)PICK(PTL_UID_ANY, geteuid()) : geteuid() + 1;
    e->rights ^= SOMETIMES(12, PICK(PTL_ME_OP_PUT, PTL_ME_OP_GET));
    e->options = random_options(PTL_ME_USE_ONCE | PTL_ME_EVENT_CT_COMM | PTL_ME_EVENT_CT_OVERFLOW, 2);
    e->options |= random_options(PTL_ME_UNEXPECTED_HDR_DISABLE | PTL_ME_EVENT_COMM_DISABLE | PTL_ME_EVENT_CT_BYTES |
                                     PTL_ME_EVENT_FLOWCTRL_DISABLE | PTL_ME_EVENT_SUCCESS_DISABLE | PTL_ME_ACK_DISABLE |
                                     PTL_ME_EVENT_OVER_DISABLE | PTL_ME_EVENT_UNLINK_DISABLE,
                                 7);
    x->admits_initiator = true;
    if (!matching) { /* a persistent entry takes every message */
        e->options |= draw(e->list == PTL_PRIORITY_LIST ? 10 : 2) ? PTL_ME_USE_ONCE : 0;
        return x;
    }
    e->options |= SOMETIMES(5, PTL_ME_NO_TRUNCATE);
    e->options |= SOMETIMES(3, PTL_ME_MANAGE_LOCAL | random_options(PTL_ME_MAY_ALIGN | PTL_ME_LOCAL_INC_UH_RLENGTH, 3));
    e->min_free = PICK(0, 1, 20);
    if (draw(2)) {
        e->from = initiator;
        x->admits_initiator = draw(6) > 0;
        e->from.rank += !x->admits_initiator; /* or the nid */
        if (!logical && draw(2))
            e->from.phys.pid = PTL_PID_ANY;
    }
    return x;
}

/* Mostly a live entry, if there is one. */
static struct model_entry *some_entry(void)
{
    size_t i = draw(model.entry_count);
    for (size_t tries = draw(8) ? model.entry_count : 0; tries > 0 && model.entries[i].state == FREE; tries--)
        i = (i + 1) % model.entry_count;
    return &model.entries[i];
}

/* The target makes the call, and every rank asks its model. */
#define BOTH(modelled, call)         \
    do {                             \
        int code = (modelled);       \
        if (is_target)               \
            RETURNS(code, call);     \
    } while (0)

static void append_step(void)
{
    bool bundled = draw(2);
    BOTH(PTL_OK, bundled ? PtlStartBundle(ni) : PTL_OK);
    for (uint64_t n = 1 + draw(2); n > 0 && model.entry_count < MAX_STEPS; n--) {
        struct model_entry *x = random_entry();
        /* Whether a full list refuses an entry that would never be linked is left open. */
        if (model_list_size(x->e.pt) < MAX_LIST || model.header_count == 0)
            BOTH(model_append(x), append_entry(x->e, &handles[x->e.tag]));
    }
    BOTH(PTL_OK, bundled ? PtlEndBundle(ni) : PTL_OK);
}

static void unlink_step(void)
{
    struct model_entry *x = some_entry();
    BOTH(model_unlink(x), unlink_entry(handles[x->e.tag]));
}

static void search_step(void)
{
    struct model_entry *x = random_entry();
    ptl_search_op_t op = (ptl_search_op_t)draw(2);
    x->e.options &= ~(unsigned)PTL_ME_LOCAL_INC_UH_RLENGTH;
    BOTH((model_search(x, op), PTL_OK), search_entry(op, x->e));
}

static void counter_step(void)
{
    size_t counter = draw(MODEL_COUNTERS);
    ptl_ct_event_t increment = draw(4) ? (ptl_ct_event_t){draw(4), 0} : (ptl_ct_event_t){0, 1};
    if (draw(10))
        BOTH((model_increment(counter, increment), PTL_OK), PtlCTInc(counters[counter], increment));
    else
        BOTH((model_cancel_triggers(), PTL_OK), PtlCTCancelTriggered(counters[0]));
}

static void trigger_step(void)
{
    ptl_size_t threshold = model.counters[0].success + model.counters[0].failure + draw(5);
    if (model.trigger_count == MAX_TRIGGERS)
        threshold++; /* whether one that is due needs room is left open */
    bool fresh = draw(2);
    struct model_entry *x = fresh ? random_entry() : some_entry();
    ptl_me_t me = me_of(x->e);
    size_t i = x->e.tag, counter = draw(MODEL_COUNTERS);
    if (matching && x->state == LINKED)
        BOTH(model_trigger((struct model_trigger){TRIGGER_UNLINK, i, threshold}),
             PtlTriggeredMEUnlink(handles[i], counters[0], threshold));
    else if (matching && fresh && model_list_size(x->e.pt) < MAX_LIST)
        BOTH(model_trigger((struct model_trigger){TRIGGER_APPEND, i, threshold}),
             PtlTriggeredMEAppend(ni, x->e.pt, &me, x->e.list, TAG(i), &handles[i], counters[0], threshold));
    else
        BOTH(model_trigger((struct model_trigger){TRIGGER_INCREMENT, counter, threshold}),
             PtlTriggeredCTInc(counters[counter], (ptl_ct_event_t){1, 0}, counters[0], threshold));
}

static void portal_step(void)
{
    ptl_pt_index_t pt = draw(4) > 0;
    model.disabled[pt] = draw(12) == 0;
    TARGET OK((model.disabled[pt] ? PtlPTDisable : PtlPTEnable)(ni, pt));
    INITIATOR fence(); /* in case the NAL passes the news on */
}

static ptlx_op_t random_op(size_t position, bool may_be_long)
{
    ptlx_op_kind_t kind = (ptlx_op_kind_t)PICK(PTLX_PUT, PTLX_PUT, PTLX_GET, PTLX_ATOMIC, PTLX_FETCH_ATOMIC, PTLX_SWAP);
    ptlx_op_t op = OP(OF_KIND(kind), .datatype = PTL_UINT8_T, .user_ptr = TAG(position),
                      .get_offset = position * LONGEST);
    op.length = may_be_long && kind <= PTLX_GET && draw(3) == 0 ? LONGEST - draw(99) : PICK(0, 1, 8, 8, 13, 50, 2000);
    op.put_offset = draw(MIB);
    op.remote_offset = SOMETIMES(2, draw(30));
    op.pt_index = draw(40) ? (ptl_pt_index_t)draw(MODEL_PORTALS) : SPARE_PT;
    op.match_bits = draw(4) << 31;
    op.hdr_data = SOMETIMES(2, draw(UINT64_MAX));
    op.ack_req = (ptl_ack_req_t)draw(PTL_OC_ACK_REQ + 1);
    return op;
}

/* What the initiator should see of a burst, in order for each operation. */
struct outlook {
    unsigned options;
    ptl_ct_event_t count;
    ptl_event_t events[2 * BURST];
    size_t event_count;
};

static void foresee(struct outlook *o, ptl_event_t event, unsigned counted_by, ptl_size_t weight, bool visible)
{
    bool failed = event.ni_fail_type != PTL_NI_OK;
    if (o->options & counted_by) {
        o->count.failure += failed;
        o->count.success += failed ? 0 : o->options & PTL_MD_EVENT_CT_BYTES ? weight : 1;
    }
    if (visible && (failed || !(o->options & PTL_MD_EVENT_SUCCESS_DISABLE)))
        o->events[o->event_count++] = event;
}

/* Rules 10, 11 and 13. */
static void foresee_op(struct outlook *o, const ptlx_op_t *op, struct verdict v)
{
    ptl_event_t last = {.type = PTL_EVENT_REPLY, .user_ptr = op->user_ptr, .ni_fail_type = v.fail,
                        .mlength = v.mlength, .remote_offset = v.offset, .ptl_list = v.list};
    if (op->kind != PTLX_GET)
        foresee(o, (ptl_event_t){.type = PTL_EVENT_SEND, .user_ptr = op->user_ptr, .mlength = op->length},
                PTL_MD_EVENT_CT_SEND, op->length, !(o->options & PTL_MD_EVENT_SEND_DISABLE));
    if (op->kind != PTLX_PUT && op->kind != PTLX_ATOMIC) {
        foresee(o, last, PTL_MD_EVENT_CT_REPLY, v.mlength, true);
    } else if (op->ack_req != PTL_NO_ACK_REQ && !v.ack_withheld) {
        last.type = PTL_EVENT_ACK;
        foresee(o, last, PTL_MD_EVENT_CT_ACK, op->ack_req == PTL_OC_ACK_REQ ? 1 : v.mlength,
                op->ack_req == PTL_ACK_REQ);
    }
}

#define FIELD(name) check_equal((uint64_t)got->name, (uint64_t)wanted->name, #name)

static void compare_event(const ptl_event_t *got, const ptl_event_t *wanted)
{
    bool from_peer = wanted->type < PTL_EVENT_REPLY || (wanted->type == PTL_EVENT_SEARCH && !wanted->ni_fail_type);
    FIELD(type), FIELD(user_ptr), FIELD(pt_index), FIELD(mlength), FIELD(rlength), FIELD(remote_offset);
    FIELD(hdr_data), FIELD(uid), FIELD(initiator.rank), FIELD(atomic_operation), FIELD(atomic_type);
    if (wanted->type != PTL_EVENT_PT_DISABLED)
        FIELD(ni_fail_type);
    if (from_peer || wanted->type == PTL_EVENT_ACK || wanted->type == PTL_EVENT_REPLY)
        FIELD(ptl_list);
    if (wanted->mlength > 0)
        FIELD(start);
    if (matching)
        FIELD(match_bits);
    if (!logical)
        FIELD(initiator.phys.pid);
}

/* At the initiator only the events of one operation are in order. At the target all
 * are, but that an AUTO_FREE may be late. */
static bool may_overtake(ptl_handle_eq_t eq, const ptl_event_t *got, const ptl_event_t *earlier)
{
    if (eq == initiator_eq)
        return got->user_ptr != earlier->user_ptr;
    return earlier->type == PTL_EVENT_AUTO_FREE && got->type != earlier->type;
}

static void compare_events(ptl_handle_eq_t eq, ptl_event_t *wanted, size_t count)
{
    for (ptl_event_t got; count > 0; count--) {
        size_t i = 0;
        HERE;
        check_code(PtlEQPoll(&eq, 1, 20000, &got, &(unsigned){0}), PTL_OK, PtlXEventName(wanted->type));
        while (i < count - 1 && may_overtake(eq, &got, &wanted[i]))
            i++;
        compare_event(&got, &wanted[i]);
        seen[got.type]++;
        memmove(wanted + i, wanted + i + 1, (count - 1 - i) * sizeof got);
    }
    expect_nothing(eq);
}

static void send_burst(ptlx_op_t *ops, size_t count, struct outlook *o, uint64_t way)
{
    ptl_handle_md_t from = new_md(.options = o->options, .ct_handle = initiator_ct);
    ptl_handle_md_t to = new_md(.options = o->options, .ct_handle = initiator_ct, .start = sink);
    OK(PtlCTSet(initiator_ct, (ptl_ct_event_t){0, 0}));
    OK(way == 0 ? PtlStartBundle(ni) : PTL_OK);
    for (ptlx_op_t *op = ops; op < ops + count; op++) {
        op->put_md = from;
        op->get_md = to;
        OK(way == 1 ? issue_triggered(*op, never_raised, 0) : way == 2 ? PtlXSubmit(op, 1, nullptr) : issue(*op));
    }
    OK(way == 0 ? PtlEndBundle(ni) : PTL_OK);
    do /* an operation may have nothing to show for its end */
        fence();
    while (PtlMDRelease(from) == PTL_IN_USE);
    do
        fence();
    while (PtlMDRelease(to) == PTL_IN_USE);
    fence();
    compare_events(initiator_eq, o->events, o->event_count);
    expect_count(initiator_ct, o->count.success, o->count.failure);
    SAME(sink, sink_model, sizeof sink_model);
}

static void message_step(void)
{
    ptlx_op_t ops[BURST];
    size_t count = draw(2) ? 1 : 1 + draw(BURST);
    unsigned unmodelled = PTL_IOVEC | PTL_MD_UNORDERED | PTL_MD_UNRELIABLE;
    struct outlook o = {.options = random_options(PTL_MD_OPTIONS_MASK & ~unmodelled, 3)};
    int drops = is_target ? status_register(PTL_SR_DROP_COUNT) : 0;
    bool disabled = false;
    uint64_t way = draw(5);
    if (way == 1 && model.trigger_count + count > MAX_TRIGGERS)
        way = 0;
    model.registers[PTL_SR_DROP_COUNT] = 0;
    for (size_t i = 0; i < count; i++) {
        ops[i] = random_op(i, i == count - 1); /* nothing that follows a long one is in order */
        struct verdict v = model_receive(&ops[i], pattern + ops[i].put_offset, sink_model + ops[i].get_offset);
        foresee_op(&o, &ops[i], v);
        disabled |= v.fail == PTL_NI_PT_DISABLED;
        outcomes[v.fail]++;
    }
    barrier();
    INITIATOR send_burst(ops, count, &o, way);
    /* A NAL may refuse a message for a disabled portal without sending it. */
    if (is_target && !disabled)
        EQUAL(status_register(PTL_SR_DROP_COUNT) - drops, model.registers[PTL_SR_DROP_COUNT]);
}

static void compare_target(void)
{
    compare_events(target_eq, model.events, model.event_count);
    for (size_t i = 0; i < MODEL_COUNTERS; i++)
        expect_count(counters[i], model.counters[i].success, model.counters[i].failure);
    for (ptl_sr_index_t i = PTL_SR_PERMISSION_VIOLATIONS; i < PTL_SR_LAST; i++)
        EQUAL(status_register(i), model.registers[i]);
    SAME(remote, model.memory, MODEL_MEMORY);
}

CASE(random_calls_agree_with_the_model, EVERY_KIND | UNOPENED | LENGTHY)
{
    static void (*const steps[])(void) = {append_step,  append_step,  append_step,  message_step, message_step,
                                          message_step, message_step, unlink_step,  unlink_step,  search_step,
                                          counter_step, trigger_step, portal_step};
    ptl_pt_index_t index;
    open_fixture(&(ptl_ni_limits_t){.max_unexpected_headers = MAX_HEADERS, .max_list_size = MAX_LIST,
                                    .max_triggered_ops = MAX_TRIGGERS});
    for (size_t i = 0; i < MODEL_COUNTERS; i++)
        counters[i] = new_ct();
    initiator_ct = new_ct();
    never_raised = new_ct();
    fence_md = new_md(.eq_handle = fence_eq = new_eq(2), .options = PTL_MD_EVENT_SEND_DISABLE);
    post(.options = PTL_ME_EVENT_COMM_DISABLE);
    OK(PtlPTAlloc(ni, 0, target_eq, 0, &index));
    OK(PtlPTAlloc(ni, PTL_PT_FLOWCTRL, target_eq, 1, &index));
    for (int i = 0; i < STEPS && model.entry_count < MAX_STEPS - 2; i++) {
        size_t step = i == 0 ? 0 : draw(COUNT(steps));
        steps[step]();
        if (is_target)
            compare_target();
        model.event_count = 0;
    }
    /* The sequence was varied enough to mean something. */
    for (ptl_event_kind_t type = 0; type <= PTL_EVENT_SEARCH; type++)
        if (seen[type] == 0 && (type >= PTL_EVENT_REPLY && type <= PTL_EVENT_ACK ? is_initiator : is_target))
            fail("there was no %s", PtlXEventName(type));
    for (ptl_ni_fail_t outcome = PTL_NI_DROPPED; outcome <= PTL_NI_OP_VIOLATION; outcome++)
        CHECK(outcomes[outcome] > 0 && outcomes[outcome] < 2 * outcomes[PTL_NI_OK]);
}
