/* Reporting a failure, and a few other services that need no Portals. */
#include "runner.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

void fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%s: rank %d, seed %" PRIu64 ": ", last_place, rank, seed);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    _exit(1);
}

void skip(const char *missing)
{
    fprintf(stderr, "this case needs %s\n", missing);
    _exit(EXIT_SKIP);
}

void check_code(int got, int wanted, const char *call)
{
    if (got != wanted)
        fail("%s returned %s, not %s (last error: %s)", call, PtlXCodeName(got), PtlXCodeName(wanted),
             PtlXLastError());
}

void check_equal(uint64_t got, uint64_t wanted, const char *what)
{
    if (got != wanted)
        fail("%s is %" PRIu64 " (%#" PRIx64 "), not %" PRIu64 " (%#" PRIx64 ")", what, got, got, wanted, wanted);
}

void check_bytes(const void *got, const void *wanted, size_t n)
{
    const unsigned char *a = got, *b = wanted;
    if (n == 0 || memcmp(a, b, n) == 0)
        return;
    size_t at = 0;
    while (at < n - 1 && a[at] == b[at])
        at++;
    fail("byte %zu of %zu is %#x, not %#x", at, n, a[at], b[at]);
}

void await_bytes(const volatile void *got, const void *wanted, size_t n)
{
    const volatile unsigned char *a = got;
    const unsigned char *b = wanted;
    for (size_t at = 0; at < n; at++)
        while (a[at] != b[at])
            sleep_us(50);
    atomic_thread_fence(memory_order_seq_cst);
}

void check_filled(const void *got, unsigned char wanted, size_t n)
{
    if (n > 0) {
        check_bytes(got, &wanted, 1);
        check_bytes((const unsigned char *)got + 1, got, n - 1);
    }
}

void sleep_us(long microseconds)
{
    struct timespec left = {microseconds / 1000000, microseconds % 1000000 * 1000};
    while (nanosleep(&left, &left) != 0 && errno == EINTR)
        ;
}

double now(void)
{
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return (double)t.tv_sec + (double)t.tv_nsec / 1e9;
}

/* SplitMix64. */
uint64_t draw(uint64_t limit)
{
    static uint64_t draws;
    uint64_t z = (seed << 32 | seed >> 32) + ++draws * 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return (z ^ z >> 31) % limit;
}
