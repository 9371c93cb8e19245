/* Message buffers, and the proof that the right bytes reached them. */
#include <limits.h>
#include <string.h>
#include <sys/mman.h>

#include "perf.h"

#define GOLDEN 0x9e3779b97f4a7c15u /* odd, so that multiples differ in the lowest byte too */

enum { CACHE_LINE = 64, WORD = sizeof(uint64_t) };

int affordable(const struct bench *b, int wanted)
{
    if (b->size * (size_t)wanted <= b->row.memory)
        return wanted;
    return b->size < b->row.memory ? (int)(b->row.memory / b->size) : 1;
}

/* Word i of a message is its seed plus i times GOLDEN. */
static uint64_t seed(int rank, int message)
{
    return ((uint64_t)rank << 20 | (uint64_t)(message + 1)) * 0xd1342543de82ef95u;
}

static void fill(char *buffer, size_t size, uint64_t word)
{
    size_t at = 0;
    for (; at + WORD <= size; at += WORD, word += GOLDEN)
        memcpy(buffer + at, &word, WORD);
    memcpy(buffer + at, &word, size - at);
}

/* Returns the start of the first word from word 1 to end that fill did not write, or 0. */
static size_t first_wrong(const char *buffer, size_t end, uint64_t word)
{
    size_t at = WORD;
    for (word += GOLDEN; at + WORD <= end; at += WORD, word += GOLDEN)
        if (memcmp(buffer + at, &word, WORD) != 0)
            return at;
    return at < end && memcmp(buffer + at, &word, end - at) != 0 ? at : 0;
}

static size_t extent(const struct bench *b, int count)
{
    return b->stride * (size_t)count;
}

static char *map(size_t size)
{
    if (size == 0)
        return nullptr;
    char *memory = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (memory == MAP_FAILED)
        fail("there is no memory for %zu bytes of buffers", size);
    return memory;
}

void make_buffers(struct bench *b, int window, int sources, int sinks)
{
    size_t span = b->size ? b->size + b->row.offset : 1 + b->row.offset;
    b->stride = (span + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
    b->window = window;
    b->source_count = sources;
    b->sink_count = sinks;
    b->sources = map(extent(b, sources));
    b->sinks = map(extent(b, sinks));
    for (int n = 0; n < sources; n++) {
        fill(source(b, n), b->size, seed(net_rank, n));
        stamp_source(b, n, b->round);
    }
}

void free_buffers(struct bench *b)
{
    if (b->sources)
        munmap(b->sources, extent(b, b->source_count));
    if (b->sinks)
        munmap(b->sinks, extent(b, b->sink_count));
}

static uint64_t stamp(int message, uint64_t round)
{
    return (round + 1) * GOLDEN + (uint64_t)message;
}

static bool has_tail_stamp(size_t size)
{
    return size >= 2 * WORD;
}

static void write_stamp(char *buffer, size_t size, uint64_t value)
{
    if (size < WORD) {
        for (size_t at = 0; at < size; at++, value >>= CHAR_BIT) /* a call would outweigh the message */
            buffer[at] = (char)value;
        return;
    }
    memcpy(buffer, &value, WORD);
    if (has_tail_stamp(size))
        memcpy(buffer + size - WORD, &value, WORD);
}

/* Compares a message that is shorter than a word with its stamp. */
static bool differs(const char *buffer, size_t size, uint64_t value)
{
    for (size_t at = 0; at < size; at++, value >>= CHAR_BIT)
        if (buffer[at] != (char)value)
            return true;
    return false;
}

[[noreturn]] static void corrupt(const struct bench *b, int n, size_t at)
{
    fail("%s:%zu: corrupt payload on rank %d, in buffer %d within 8 bytes from offset %zu",
         b->row.workload, b->size, net_rank, n, at);
}

void stamp_source(struct bench *b, int n, uint64_t round)
{
    write_stamp(source(b, n), b->size, stamp(n, round));
}

void erase_stamp(struct bench *b, int n)
{
    write_stamp(sink(b, n), b->size, 0);
}

void check_stamp(const struct bench *b, int n, uint64_t round)
{
    const char *buffer = sink(b, n);
    uint64_t value = stamp(n < b->window ? n : n % b->window, round);
    if (b->size < WORD ? differs(buffer, b->size, value) : memcmp(buffer, &value, WORD))
        corrupt(b, n, 0);
    if (has_tail_stamp(b->size) && memcmp(buffer + b->size - WORD, &value, WORD) != 0)
        corrupt(b, n, b->size - WORD);
}

void check_sinks(struct bench *b)
{
    size_t end = has_tail_stamp(b->size) ? b->size - WORD : b->size;
    for (int n = 0; n < b->sink_count; n++) {
        size_t at = first_wrong(sink(b, n), end, seed(b->peer, n % b->window));
        if (at)
            corrupt(b, n, at);
    }
}

void erase_sinks(struct bench *b)
{
    if (b->sinks)
        memset(b->sinks, 0, extent(b, b->sink_count));
}
