//go:build libbacktrace

/* The three functions that runtime.SetCgoTraceback describes, with its structures. */
#include <backtrace.h>
#include <stdlib.h>

#define DEPTH 32 /* as many as the runtime shows */

struct collection {
    uintptr_t context, signal_context;
    uintptr_t *frames; /* they end at a zero */
    uintptr_t room;
};

struct naming {
    uintptr_t pc;
    const char *file;
    uintptr_t line;
    const char *function;
    uintptr_t entry, more, data;
};

static struct backtrace_state *state;

/* A frame with no name is still worth showing. */
static void ignore_error(void *data, const char *message, int number) {}

static int add_frame(void *data, uintptr_t pc)
{
    struct collection *c = data;
    if (c->room == 0 || pc == (uintptr_t)-1)
        return 1;
    *c->frames++ = pc;
    c->room--;
    return 0;
}

void ptl_backtrace_collect(void *argument)
{
    struct collection c = *(struct collection *)argument;
    if (c.context)
        for (const uintptr_t *pc = (const uintptr_t *)c.context; *pc; pc++)
            add_frame(&c, *pc);
    else
        backtrace_simple(state, 1, add_frame, ignore_error, &c);
    add_frame(&c, 0);
}

/* Records the stack as C calls Go, and frees the record on return. */
void ptl_backtrace_context(void *argument)
{
    uintptr_t **record = argument;
    if (*record)
        free(*record);
    else if ((*record = calloc(DEPTH + 1, sizeof **record)))
        backtrace_simple(state, 2, add_frame, ignore_error, &(struct collection){.frames = *record, .room = DEPTH});
}

/* Inlined functions come first, so the last call names the frame's own. */
static int take_line(void *data, uintptr_t pc, const char *file, int line, const char *function)
{
    struct naming *n = data;
    n->file = file;
    n->line = (uintptr_t)line;
    n->function = function;
    return 0;
}

static void take_symbol(void *data, uintptr_t pc, const char *name, uintptr_t start, uintptr_t size)
{
    struct naming *n = data;
    n->entry = start;
    if (!n->function)
        n->function = name;
}

void ptl_backtrace_name(void *argument)
{
    struct naming *n = argument;
    *n = (struct naming){.pc = n->pc};
    if (n->pc) {
        backtrace_pcinfo(state, n->pc, take_line, ignore_error, n);
        backtrace_syminfo(state, n->pc, take_symbol, ignore_error, n);
    }
}

void ptl_backtrace_open(void) { state = backtrace_create_state(nullptr, 1, ignore_error, nullptr); }
