#include "model.h"

#include <unistd.h>

struct model model;

#define FOR_EACH_ENTRY(x) for (struct model_entry *x = model.entries; x < model.entries + model.entry_count; x++)
#define REMOVE(array, count, i) memmove(&(array)[i], &(array)[(i) + 1], (--(count) - (i)) * sizeof *(array))

static bool has(const struct model_entry *x, unsigned options) { return (x->e.options & options) != 0; }

/* Queues an event about x, unless an option hides it. Rule 14. */
static void emit(const struct model_entry *x, ptl_event_t event, unsigned hidden_by)
{
    if (event.ni_fail_type == PTL_NI_OK && has(x, hidden_by))
        return;
    event.user_ptr = TAG(x->e.tag);
    event.pt_index = x->e.pt;
    CHECK(model.event_count < COUNT(model.events));
    model.events[model.event_count++] = event;
}

static void count(const struct model_entry *x, unsigned asked_by, ptl_size_t bytes, bool failure)
{
    if (x->counter < 0 || !has(x, asked_by))
        return;
    if (failure)
        model.counters[x->counter].failure++;
    else
        model.counters[x->counter].success += has(x, PTL_ME_EVENT_CT_BYTES) ? bytes : 1;
}

#define HIDES(kind) (PTL_ME_EVENT_##kind##_DISABLE | PTL_ME_EVENT_SUCCESS_DISABLE)

/* Rule 5. */
static void free_if_unused(struct model_entry *x)
{
    if (x->state != UNLINKED || x->headers > 0)
        return;
    x->state = FREE;
    if (x->e.list == PTL_OVERFLOW_LIST && x->unlinked_itself)
        emit(x, (ptl_event_t){.type = PTL_EVENT_AUTO_FREE}, HIDES(UNLINK));
}

static void auto_unlink(struct model_entry *x)
{
    x->state = UNLINKED;
    x->unlinked_itself = true;
    emit(x, (ptl_event_t){.type = PTL_EVENT_AUTO_UNLINK}, HIDES(UNLINK));
    free_if_unused(x);
}

/* Rule 6. */
static ptl_size_t offset_in(const struct model_entry *x, ptl_size_t asked)
{
    return has(x, PTL_ME_MANAGE_LOCAL) ? x->next_offset : asked;
}

static ptl_size_t room_at(const struct model_entry *x, ptl_size_t offset)
{
    return offset < x->e.length ? x->e.length - offset : 0;
}

static bool advance_and_is_spent(struct model_entry *x, ptl_size_t bytes)
{
    if (has(x, PTL_ME_MANAGE_LOCAL)) {
        x->next_offset += bytes;
        if (has(x, PTL_ME_MAY_ALIGN) && !has(x, PTL_ME_LOCAL_INC_UH_RLENGTH))
            x->next_offset += -((uintptr_t)x->e.start + x->next_offset) % 8;
        x->next_offset = LEAST(x->next_offset, x->e.length);
    }
    return has(x, PTL_ME_USE_ONCE) || (has(x, PTL_ME_MANAGE_LOCAL) && room_at(x, x->next_offset) < x->e.min_free);
}

/* Rules 1 and 7. */
static bool matches(const struct model_entry *x, const ptl_event_t *message)
{
    if (x->e.pt != message->pt_index)
        return false;
    if (has(x, PTL_ME_NO_TRUNCATE) && message->rlength > room_at(x, offset_in(x, message->remote_offset)))
        return false;
    return !matching || (x->admits_initiator && ((x->e.bits ^ message->match_bits) & ~x->e.ignore) == 0);
}

/* Rules 2 and 3. Each overflow event's number follows that of its data event. */
static void claim(struct model_entry *x, size_t i)
{
    ptl_event_t event = model.headers[i].event;
    struct model_entry *holder = model.headers[i].holder;
    REMOVE(model.headers, model.header_count, i);
    event.type++;
    emit(x, event, HIDES(OVER));
    count(x, PTL_ME_EVENT_CT_OVERFLOW, event.mlength, false);
    holder->headers--;
    free_if_unused(holder);
}

/* Rules 2 and 4. */
static void link_entry(struct model_entry *x)
{
    for (size_t i = 0; x->e.list == PTL_PRIORITY_LIST && i < model.header_count; i++) {
        if (!matches(x, &model.headers[i].event))
            continue;
        ptl_size_t rlength = model.headers[i].event.rlength;
        claim(x, i--);
        if (has(x, PTL_ME_LOCAL_INC_UH_RLENGTH) ? advance_and_is_spent(x, rlength) : has(x, PTL_ME_USE_ONCE)) {
            auto_unlink(x);
            if (!has(x, PTL_ME_USE_ONCE))
                model.forgiven = x;
            return;
        }
    }
    x->state = LINKED;
    x->link_order = model.links++;
    if (x->e.link)
        emit(x, (ptl_event_t){.type = PTL_EVENT_LINK}, 0);
}

/* Rule 18. */
static void fire_triggers(void)
{
    while (model.trigger_count > 0) {
        size_t first = 0;
        for (size_t i = 1; i < model.trigger_count; i++)
            if (model.triggers[i].threshold < model.triggers[first].threshold)
                first = i;
        struct model_trigger trigger = model.triggers[first];
        struct model_entry *x = &model.entries[trigger.object];
        if (trigger.threshold > model.counters[0].success + model.counters[0].failure)
            return;
        REMOVE(model.triggers, model.trigger_count, first);
        if (trigger.action == TRIGGER_INCREMENT) {
            model.counters[trigger.object].success++;
        } else if (trigger.action == TRIGGER_APPEND) {
            if (x->state == AWAITING_TRIGGER)
                link_entry(x);
        } else if (x->state == LINKED) {
            x->state = UNLINKED;
            free_if_unused(x);
        }
    }
}

size_t model_list_size(ptl_pt_index_t pt)
{
    size_t size = 0;
    FOR_EACH_ENTRY(x)
        size += x->e.pt == pt && (x->state == LINKED || x->state == AWAITING_TRIGGER);
    return size;
}

int model_append(struct model_entry *x)
{
    if (model_list_size(x->e.pt) == MAX_LIST)
        return PTL_LIST_TOO_LONG;
    link_entry(x);
    fire_triggers();
    return PTL_OK;
}

int model_unlink(struct model_entry *x)
{
    if (x == model.forgiven) {
        model.forgiven = nullptr;
        return PTL_OK;
    }
    if (x->state == FREE || x->state == UNLINKED)
        return x->state == FREE ? PTL_ARG_INVALID : PTL_IN_USE;
    if (x->headers > 0)
        return PTL_IN_USE;
    x->state = FREE;
    return PTL_OK;
}

/* Rule 9. */
void model_search(struct model_entry *x, ptl_search_op_t op)
{
    bool found = false;
    for (size_t i = 0; i < model.header_count && !(found && has(x, PTL_ME_USE_ONCE)); i++) {
        ptl_event_t event = model.headers[i].event;
        if (!matches(x, &event))
            continue;
        found = true;
        if (op == PTL_SEARCH_DELETE) {
            claim(x, i--);
        } else {
            event.type = PTL_EVENT_SEARCH;
            emit(x, event, HIDES(COMM));
            count(x, PTL_ME_EVENT_CT_OVERFLOW, event.mlength, false);
        }
    }
    if (!found)
        emit(x, (ptl_event_t){.type = PTL_EVENT_SEARCH, .ni_fail_type = PTL_NI_NO_MATCH}, 0);
    if (!found || !has(x, PTL_ME_USE_ONCE))
        count(x, PTL_ME_EVENT_CT_OVERFLOW, 0, true);
    fire_triggers();
}

void model_increment(size_t counter, ptl_ct_event_t increment)
{
    model.counters[counter].success += increment.success;
    model.counters[counter].failure += increment.failure;
    fire_triggers();
}

int model_trigger(struct model_trigger trigger)
{
    if (model.trigger_count == MAX_TRIGGERS)
        return PTL_NO_SPACE;
    if (trigger.action == TRIGGER_APPEND)
        model.entries[trigger.object].state = AWAITING_TRIGGER;
    model.triggers[model.trigger_count++] = trigger;
    fire_triggers();
    return PTL_OK;
}

void model_cancel_triggers(void)
{
    model.trigger_count = 0;
    FOR_EACH_ENTRY(x)
        if (x->state == AWAITING_TRIGGER)
            x->state = FREE;
}

static struct model_entry *first_match(const ptl_event_t *message)
{
    struct model_entry *best = nullptr;
    FOR_EACH_ENTRY(x)
        if (x->state == LINKED && matches(x, message) &&
            (!best || x->e.list < best->e.list || (x->e.list == best->e.list && x->link_order < best->link_order)))
            best = x;
    return best;
}

/* Rule 15. x is the entry that had no room for a header, if any. */
static ptl_ni_fail_t turn_away(ptl_pt_index_t pt, const struct model_entry *x)
{
    if (pt != 1) {
        model.registers[PTL_SR_DROP_COUNT]++;
        return PTL_NI_DROPPED;
    }
    model.disabled[pt] = true;
    if (!x || !has(x, PTL_ME_EVENT_FLOWCTRL_DISABLE))
        model.events[model.event_count++] = (ptl_event_t){.type = PTL_EVENT_PT_DISABLED, .pt_index = pt};
    return PTL_NI_PT_DISABLED;
}

/* Rule 8. */
static ptl_ni_fail_t check_rights(const struct model_entry *x, ptlx_op_kind_t kind)
{
    unsigned needed = (kind != PTLX_GET ? PTL_ME_OP_PUT : 0) |
                      (kind != PTLX_PUT && kind != PTLX_ATOMIC ? PTL_ME_OP_GET : 0);
    if (x->e.uid != PTL_UID_ANY && x->e.uid != geteuid()) {
        model.registers[PTL_SR_PERMISSION_VIOLATIONS]++;
        return PTL_NI_PERM_VIOLATION;
    }
    if ((x->e.rights & needed) != needed) {
        model.registers[PTL_SR_OPERATION_VIOLATIONS]++;
        return PTL_NI_OP_VIOLATION;
    }
    return PTL_NI_OK;
}

/* The atomics are sums and swaps of bytes. */
static void move_data(const ptlx_op_t *op, unsigned char *at, size_t n, const unsigned char *payload,
                      unsigned char *fetched)
{
    for (size_t i = 0; i < n; i++) {
        if (op->kind != PTLX_PUT && op->kind != PTLX_ATOMIC)
            fetched[i] = at[i];
        if (op->kind != PTLX_GET)
            at[i] = payload[i] + (op->kind == PTLX_ATOMIC || op->kind == PTLX_FETCH_ATOMIC ? at[i] : 0);
    }
}

struct verdict model_receive(const ptlx_op_t *op, const unsigned char *payload, unsigned char *fetched)
{
    bool atomic = op->kind >= PTLX_ATOMIC;
    ptl_event_t event = {
        .type = target_event(op->kind), .pt_index = op->pt_index, .match_bits = op->match_bits,
        .hdr_data = op->kind == PTLX_GET ? 0 : op->hdr_data, .rlength = op->length, .remote_offset = op->remote_offset,
        .initiator = initiator, .uid = geteuid(), .atomic_operation = atomic ? op->operation : 0,
        .atomic_type = atomic ? op->datatype : 0,
    };
    if (op->pt_index < MODEL_PORTALS && model.disabled[op->pt_index])
        return (struct verdict){.fail = PTL_NI_PT_DISABLED};
    struct model_entry *x = first_match(&event);
    if (!x)
        return (struct verdict){.fail = turn_away(op->pt_index, nullptr)};
    ptl_ni_fail_t violation = check_rights(x, op->kind);
    if (violation != PTL_NI_OK)
        return (struct verdict){.fail = violation};
    bool leaves_header = x->e.list == PTL_OVERFLOW_LIST && !has(x, PTL_ME_UNEXPECTED_HDR_DISABLE);
    if (leaves_header && model.header_count == MAX_HEADERS)
        return (struct verdict){.fail = turn_away(op->pt_index, x)};

    ptl_size_t offset = offset_in(x, op->remote_offset);
    event.start = (unsigned char *)x->e.start + offset;
    event.mlength = LEAST(op->length, room_at(x, offset));
    event.ptl_list = x->e.list;
    move_data(op, model.memory + ((unsigned char *)event.start - remote), event.mlength, payload, fetched);
    emit(x, event, HIDES(COMM));
    count(x, PTL_ME_EVENT_CT_COMM, event.mlength, false);
    if (leaves_header) {
        model.headers[model.header_count].event = event;
        model.headers[model.header_count++].holder = x;
        x->headers++;
    }
    if (advance_and_is_spent(x, event.mlength))
        auto_unlink(x);
    fire_triggers();
    return (struct verdict){PTL_NI_OK, event.mlength, offset, x->e.list, has(x, PTL_ME_ACK_DISABLE)};
}
