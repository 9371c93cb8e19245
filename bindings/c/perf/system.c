/* Errors, time and memory. */
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "perf.h"

/* One write, so that the complaints of several ranks do not mingle. */
static void complain(const char *format, va_list arguments, const char *advice)
{
    char text[1024];
    vsnprintf(text, sizeof text, format, arguments);
    fprintf(stderr, "portals-perf: %s%s\n", text, advice);
}

void fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    complain(format, arguments, "");
    va_end(arguments);
    exit(EXIT_FAILURE);
}

void fail_usage(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    complain(format, arguments, " (see --help)");
    va_end(arguments);
    exit(EXIT_USAGE);
}

void *reallocate(void *memory, size_t size)
{
    memory = realloc(memory, size ? size : 1);
    if (!memory)
        fail("there is no memory for %zu bytes", size);
    return memory;
}

double now(void)
{
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return (double)t.tv_sec + (double)t.tv_nsec * 1e-9;
}

void compute_until(double deadline)
{
    while (now() < deadline) {
    }
}

void sleep_for(double seconds)
{
    struct timespec left = {(time_t)seconds, (long)((seconds - (double)(time_t)seconds) * 1e9)};
    while (nanosleep(&left, &left) != 0) {
    }
}

long resident_bytes(void)
{
    long pages;
    FILE *file = fopen("/proc/self/statm", "r");
    if (!file || fscanf(file, "%*d %ld", &pages) != 1)
        fail("cannot read /proc/self/statm");
    fclose(file);
    return pages * sysconf(_SC_PAGESIZE);
}

static int compare(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

double median(double *values, size_t count)
{
    qsort(values, count, sizeof *values, compare);
    return (values[count / 2] + values[(count - 1) / 2]) / 2;
}

static void give_up(int signal)
{
    static const char text[] = "portals-perf: a step outlasted --timeout; is a peer gone or stuck?\n";
    (void)signal;
    (void)!write(STDERR_FILENO, text, sizeof text - 1);
    _exit(EXIT_FAILURE);
}

void watchdog(unsigned seconds)
{
    struct sigaction action = {.sa_handler = give_up, .sa_flags = SA_ONSTACK};
    sigaction(SIGALRM, &action, nullptr);
    alarm(seconds);
}
