/* Turns the names and sizes that users type into rows. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "perf.h"

#define MAX_SIZE GIB
enum { MAX_OFFSET = 4095, SWEEP_OFFSET = 3, MAX_TALLY = 500000 };

/* What "standard" stands for. */
static const char *const standard[] = {
    "pingpong:8,4K,1M",  "stream:8",      "stream-bundle:8,1K",
    "stream:64K,1M,16M", "pingpong-deep", "unexpected",
};

bool parse_size(const char **text, size_t *size)
{
    static const char units[] = "KMG";
    if (!isdigit((unsigned char)**text))
        return false;
    char *end;
    unsigned long long value = strtoull(*text, &end, 10);
    const char *unit = *end ? strchr(units, toupper((unsigned char)*end)) : nullptr;
    int shift = unit ? 10 * (int)(unit - units + 1) : 0;
    if (unit)
        end += strncasecmp(end + 1, "iB", 2) == 0 ? 2 : 1;
    if (toupper((unsigned char)*end) == 'B')
        end++;
    if (value > MAX_SIZE >> shift)
        return false;
    *text = end;
    *size = (size_t)value << shift;
    return true;
}

/* The sizes of a workload are multiples of this. */
static size_t grain(const struct workload *w)
{
    return w->traits & INTEGERS ? sizeof(uint64_t) : 1;
}

static bool suits(const struct workload *w, size_t size)
{
    return size % grain(w) == 0 && (size > 0 || !(w->traits & (INTEGERS | TALLY)));
}

static void add_row(struct options *o, const struct workload *w, size_t size, size_t offset)
{
    if (w->traits & TALLY && (size == 0 || size > MAX_TALLY || offset))
        fail_usage("%s takes a number from 1 to %d", w->name, MAX_TALLY);
    if (!suits(w, size))
        fail_usage("%s needs a size that is a positive multiple of 8", w->name);
    o->rows = reallocate(o->rows, (o->row_count + 1) * sizeof *o->rows);
    struct row *row = &o->rows[o->row_count++];
    *row = o->defaults;
    snprintf(row->workload, sizeof row->workload, "%s", w->name);
    row->size = size;
    row->offset = offset;
}

static void add_if_suited(struct options *o, const struct workload *w, size_t size, size_t offset)
{
    if (size <= o->sweep && suits(w, size))
        add_row(o, w, size, offset);
}

/* Each power of two, one element more in misaligned buffers, and the size half way on. */
static void add_sweep(struct options *o, const struct workload *w)
{
    add_if_suited(o, w, 0, 0);
    for (size_t size = 1; size <= o->sweep; size *= 2) {
        add_if_suited(o, w, size, 0);
        if (size >= 2 * grain(w))
            add_if_suited(o, w, size + grain(w), SWEEP_OFFSET);
        if (size >= 4 * grain(w))
            add_if_suited(o, w, size + size / 2, 0);
    }
}

static void add_default(struct options *o, const struct workload *w)
{
    if (o->sweep && !(w->traits & (SIZELESS | TALLY)))
        add_sweep(o, w);
    else
        add_row(o, w, w->size, 0);
}

static void add_sizes(struct options *o, const struct workload *w, const char *sizes)
{
    if (w->traits & SIZELESS)
        fail_usage("%s takes no size", w->name);
    const char *text = sizes;
    do {
        size_t size, offset = 0;
        bool valid = parse_size(&text, &size);
        if (valid && *text == '+') {
            text++;
            valid = parse_size(&text, &offset) && offset <= MAX_OFFSET;
        }
        if (!valid || (*text && *text != ','))
            fail_usage("cannot read the sizes \"%s\": write them like 8,4K,1M+3, up to 1G, "
                       "with offsets up to %d", sizes, MAX_OFFSET);
        add_row(o, w, size, offset);
    } while (*text++);
}

void add_rows(struct options *o, const char *text)
{
    const struct workload *w;
    if (strcasecmp(text, "all") == 0) {
        for (size_t i = 0; (w = workload_at(i)); i++)
            add_default(o, w);
        return;
    }
    if (strcasecmp(text, "standard") == 0) {
        for (size_t i = 0; i < sizeof standard / sizeof *standard; i++)
            add_rows(o, standard[i]);
        return;
    }
    char name[64];
    int length = (int)strcspn(text, ":");
    snprintf(name, sizeof name, "%.*s", length, text);
    if (!(w = workload_named(name)))
        fail_usage("there is no workload \"%s\"", name);
    if (text[length])
        add_sizes(o, w, text + length + 1);
    else
        add_default(o, w);
}
