/* The calls that can often do without crossing into Go. Each shortcut applies only
 * where the engine has published its answer; anything else goes to the engine. */
#ifndef PTL_SHORTCUTS_H
#define PTL_SHORTCUTS_H

#include "sharing.h"

/* ---- Queueing commands under the engine's permits: see core.Front. ---- */

/* Reports whether fewer than depth commands wait. */
INLINE int has_room(uint32_t depth) { return LIKELY(ptl_front.tail - ACQUIRE(ptl_front.head) < depth); }

INLINE union ptl_command *next_command(void) { return &ptl_front.commands[ptl_front.tail % PTL_FRONT_COMMANDS]; }

/* Publishes that command, and reports whether its permit still stood afterwards. */
INLINE int publish(const uint32_t *valid)
{
    RELEASE(ptl_front.tail, ptl_front.tail + 1);
    fence_if_shared();
    return LIKELY(ACQUIRE(*valid));
}

/* The crossings stay out of line, so that the shortcuts save no registers for them. */
#define CROSSING static __attribute__((noinline))

CROSSING int drain_commands(enum role role) { return end_producing(role, ENGINE(drainCommands)); }

INLINE int op_permitted(const ptlx_op_t *op)
{
    const struct ptl_op_permit *p = &ptl_front.ops;
    const ptlx_op_t *like = &p->like;
    unsigned differs = (op->put_md ^ like->put_md) | (op->get_md ^ like->get_md) | (op->pt_index ^ like->pt_index) |
                       (op->kind ^ like->kind) | (op->ack_req ^ like->ack_req) | (op->operation ^ like->operation) |
                       (op->datatype ^ like->datatype);
    return LIKELY(!differs) && LIKELY(op->length >= p->min_length) && LIKELY(op->length <= p->max_length) &&
           LIKELY((op->put_offset | op->get_offset) <= p->extent - op->length) && LIKELY(op->target.rank <= p->last_rank) &&
           has_room(PTL_FRONT_COMMANDS);
}

/* Returns from the caller if the operation that an expression describes can be queued. Naming
 * it twice lets the compiler build it only where it is needed, from registers. */
#define RETURN_IF_QUEUED(role, what)                                                                \
    if (LIKELY(ACQUIRE(ptl_front.ops.valid)) && op_permitted(&(what))) {                            \
        next_command()->op = (what);                                                                \
        int waits = publish(&ptl_front.ops.valid) && has_room(ptl_front.ops.depth);                 \
        return waits ? end_producing(role, PTL_OK) : drain_commands(role);                          \
    }

/* Starts an operation on any thread. */
CROSSING int submit(const ptlx_op_t *op)
{
    enum role role = ACQUIRE(ptl_front.eager) ? begin_producing() : NO_ROLE;
    if (role)
        RETURN_IF_QUEUED(role, *op)
    return end_producing(role, ENGINE(submit, (ptlx_op_t *)op, role));
}

/* Precedes submit. With the role known, and nothing else to do, it takes half the instructions. */
#define RETURN_IF_QUEUED_ALONE(what)                                                   \
    if (ACQUIRE(ptl_front.ops.valid) && begin_alone(&ptl_sharing.first_producing)) {   \
        RETURN_IF_QUEUED(ALONE, what)                                                  \
        end_producing(ALONE, 0);                                                       \
    }

/* Writes an append into the next command if it may, and reports whether it has. */
INLINE int queue_append(ptl_handle_ni_t ni, ptl_pt_index_t pt, const ptl_me_t *me, ptl_list_t list, void *user_ptr,
                        enum ptl_style style, ptl_handle_any_t *spare)
{
    const struct ptl_append_permit *p = &ptl_front.appends;
    if (!LIKELY(ACQUIRE(p->valid) && ni == p->ni && list == p->list && pt == p->pt_index && me->options == p->options &&
                me->ct_handle == p->ct && style == p->style && has_room(PTL_FRONT_COMMANDS)))
        return 0;
    union ptl_command *queued = next_command();
    queued->append.me = *me;
    queued->append.user_ptr = user_ptr;
    queued->op.kind = PTL_APPEND_MARK;
    *spare = ptl_front.spares[ptl_front.tail % PTL_FRONT_COMMANDS];
    return 1;
}

CROSSING int drain_append(enum role role, ptl_handle_any_t spare, ptl_handle_any_t *handle)
{
    int code = drain_commands(role);
    if (code == PTL_OK)
        *handle = spare;
    return code;
}

/* Publishes the append that queue_append has named spare. */
INLINE int publish_append(enum role role, ptl_handle_any_t spare, ptl_handle_any_t *handle)
{
    if (!publish(&ptl_front.appends.valid) || !LIKELY(!ACQUIRE(ptl_front.watched)))
        return drain_append(role, spare, handle);
    *handle = spare;
    return end_producing(role, PTL_OK);
}

/* Appends on any thread. */
INLINE int append(ptl_handle_ni_t ni, ptl_pt_index_t pt, const ptl_me_t *me, ptl_list_t list, void *user_ptr,
                  enum ptl_style style, ptl_handle_any_t *handle)
{
    ptl_handle_any_t spare;
    enum role role = begin_producing();
    if (role && queue_append(ni, pt, me, list, user_ptr, style, &spare))
        return publish_append(role, spare, handle);
    ptlx_append_t a = {*me, user_ptr, ni, pt, 0, list};
    int code = ENGINE(entryAppend, &a, style, role);
    if (code == PTL_OK)
        *handle = a.handle;
    return end_producing(role, code);
}

/* ---- Reading queues and counters: see core.QueueView and core.CounterView. ---- */

/* Reports whether the engine has nothing to do before a read. */
INLINE int settled(void)
{
    return (ACQUIRE(ptl_front.inert) || ACQUIRE(ptl_front.head) == ACQUIRE(ptl_front.tail)) && !ACQUIRE(ptl_front.aborted);
}

INLINE struct ptl_queue_view *queue_view(ptl_handle_eq_t eq) { return &ptl_front.queues[eq % PTL_FRONT_VIEWS]; }

/* Takes the event at head, unless it has been overwritten or another thread is first. */
INLINE int take_oldest(ptl_handle_eq_t eq, uint64_t head, ptl_event_t *event)
{
    struct ptl_queue_view *view = queue_view(eq);
    const ptl_event_t *oldest = &ACQUIRE(view->events)[head & ACQUIRE(view->mask)];
    if (ACQUIRE(view->handle) != eq)
        return 0;
    *event = *oldest;
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    return ACQUIRE(view->tail) - head <= ACQUIRE(view->limit) && advance(&view->head, head);
}

/* Takes an event from the first of the queues that has one, and reports whether it did. */
INLINE int take_event(const ptl_handle_eq_t *eqs, unsigned size, ptl_event_t *event, unsigned *which)
{
    if (!eqs || !event || !which || !settled())
        return 0;
    for (unsigned i = 0; i < size; i++)
        if (ACQUIRE(queue_view(eqs[i])->handle) != eqs[i] || queue_view(eqs[i])->ni != queue_view(eqs[0])->ni)
            return 0;
    for (unsigned i = 0; i < size; i++) {
        uint64_t tail = ACQUIRE(queue_view(eqs[i])->tail), head = ACQUIRE(queue_view(eqs[i])->head);
        if ((int64_t)(tail - head) <= 0)
            continue;
        if (!take_oldest(eqs[i], head, event))
            return 0;
        *which = i;
        return 1;
    }
    return 0;
}

/* Reads a counter if its successes have reached test, and reports whether it did. */
INLINE int read_counter(ptl_handle_ct_t ct, ptl_size_t test, ptl_ct_event_t *event)
{
    struct ptl_counter_view *view = &ptl_front.counters[ct % PTL_FRONT_VIEWS];
    /* Outside bundles and bursts only appends are queued, and those count nothing. */
    int current = ACQUIRE(ptl_front.eager) ? settled() : !ACQUIRE(ptl_front.aborted);
    if (!ct || !event || !current || ACQUIRE(view->handle) != ct)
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
