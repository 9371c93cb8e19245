/* The calls that can often do without crossing into Go. Each shortcut applies only
 * where the engine has published its answer; anything else goes to the engine. */
#ifndef PTL_SHORTCUTS_H
#define PTL_SHORTCUTS_H

#include "loader.h"

/* ---- Queueing commands under the engine's permits: see core.Front. ---- */

static int producing; /* one thread at a time queues commands and is given permits */

static inline int begin_producing(void) { return !__atomic_exchange_n(&producing, 1, __ATOMIC_ACQUIRE); }

static inline int end_producing(int code)
{
    __atomic_store_n(&producing, 0, __ATOMIC_RELEASE);
    return code;
}

/* Returns the place for the next command, or NULL if the queue is full. */
static inline struct ptl_command *next_command(void)
{
    uint32_t tail = ptl_front.tail;
    return tail - ACQUIRE(ptl_front.head) < PTL_FRONT_COMMANDS ? &ptl_front.commands[tail % PTL_FRONT_COMMANDS] : NULL;
}

/* Publishes that command, and reports whether its permit still stood afterwards. */
static inline int publish(const uint32_t *valid)
{
    __atomic_store_n(&ptl_front.tail, ptl_front.tail + 1, __ATOMIC_SEQ_CST);
    return __atomic_load_n(valid, __ATOMIC_SEQ_CST);
}

static inline int op_permitted(const ptlx_op_t *op)
{
    const struct ptl_op_permit *p = &ptl_front.ops;
    const ptlx_op_t *like = &p->like;
    return ACQUIRE(p->valid) && op->kind == like->kind && op->put_md == like->put_md && op->get_md == like->get_md &&
           op->pt_index == like->pt_index && op->ack_req == like->ack_req && op->operation == like->operation &&
           op->datatype == like->datatype && op->length >= p->min_length && op->length <= p->max_length &&
           op->length <= p->extent && (op->put_offset | op->get_offset) <= p->extent - op->length &&
           op->target.rank <= p->last_rank;
}

static inline __attribute__((always_inline)) int submit(ptlx_op_t op)
{
    int permit = ACQUIRE(ptl_front.bundles) && begin_producing();
    struct ptl_command *command = permit && op_permitted(&op) ? next_command() : NULL;
    if (command) {
        command->body.op = op;
        command->is_append = 0;
        return end_producing(publish(&ptl_front.ops.valid) ? PTL_OK : ENGINE(drainCommands));
    }
    ptlx_op_t argument = op;
    int code = ENGINE(submit, &argument, permit);
    return permit ? end_producing(code) : code;
}

static inline int append_permitted(const ptlx_append_t *a, enum ptl_style style)
{
    const struct ptl_append_permit *p = &ptl_front.appends;
    return ACQUIRE(p->valid) && a->ni == p->ni && a->pt_index == p->pt_index && a->ptl_list == p->list &&
           a->me.options == p->options && a->me.ct_handle == p->ct && style == p->style;
}

static inline __attribute__((always_inline)) int append(ptlx_append_t a, enum ptl_style style, ptl_handle_any_t *handle)
{
    int code, permit = begin_producing();
    struct ptl_command *command = permit && append_permitted(&a, style) ? next_command() : NULL;
    ptl_handle_any_t result;
    if (command) {
        command->body.append = a;
        command->is_append = 1;
        result = command->spare;
        int in_time = publish(&ptl_front.appends.valid);
        code = in_time && !__atomic_load_n(&ptl_front.watched, __ATOMIC_SEQ_CST) ? PTL_OK : ENGINE(drainCommands);
    } else {
        ptlx_append_t argument = a;
        code = ENGINE(entryAppend, &argument, style, permit);
        result = argument.handle;
    }
    if (code == PTL_OK)
        *handle = result;
    return permit ? end_producing(code) : code;
}

/* ---- Reading queues and counters: see core.QueueView and core.CounterView. ---- */

/* Reports whether the engine has nothing to do before a read. */
static inline int settled(void)
{
    return ACQUIRE(ptl_front.head) == ACQUIRE(ptl_front.tail) && !ACQUIRE(ptl_front.aborted);
}

static inline struct ptl_queue_view *queue_view(ptl_handle_eq_t eq) { return &ptl_front.queues[eq % PTL_FRONT_VIEWS]; }

/* Takes an event from the first of the queues that has one, and reports whether it did. */
static inline int take_event(const ptl_handle_eq_t *eqs, unsigned size, ptl_event_t *event, unsigned *which)
{
    if (!eqs || !event || !which || !settled())
        return 0;
    for (unsigned i = 0; i < size; i++)
        if (ACQUIRE(queue_view(eqs[i])->handle) != eqs[i] || queue_view(eqs[i])->ni != queue_view(eqs[0])->ni)
            return 0;
    for (unsigned i = 0; i < size; i++) {
        struct ptl_queue_view *view = queue_view(eqs[i]);
        uint64_t head = ACQUIRE(view->head);
        if ((int64_t)(ACQUIRE(view->tail) - head / 2) <= 0)
            continue;
        const ptl_event_t *oldest = &ACQUIRE(view->events)[head / 2 & ACQUIRE(view->mask)];
        if (head & 1 || ACQUIRE(view->handle) != eqs[i])
            return 0;
        ptl_event_t copy = *oldest;
        if (!__atomic_compare_exchange_n(&view->head, &head, head + 2, 0, __ATOMIC_ACQ_REL, __ATOMIC_RELAXED))
            return 0;
        *event = copy;
        *which = i;
        return 1;
    }
    return 0;
}

/* Reads a counter if its successes have reached test, and reports whether it did. */
static inline int read_counter(ptl_handle_ct_t ct, ptl_size_t test, ptl_ct_event_t *event)
{
    struct ptl_counter_view *view = &ptl_front.counters[ct % PTL_FRONT_VIEWS];
    if (!ct || !event || !settled() || ACQUIRE(view->handle) != ct)
        return 0;
    ptl_ct_event_t count;
    count.success = ACQUIRE(view->count.success);
    count.failure = ACQUIRE(view->count.failure);
    if (count.success < test || ACQUIRE(view->handle) != ct)
        return 0;
    *event = count;
    return 1;
}

#endif /* PTL_SHORTCUTS_H */
