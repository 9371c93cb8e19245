/* What the command line, the supervisor and the fixture share. */
#ifndef RUNNER_H
#define RUNNER_H

#include "harness.h"

#define EXIT_SKIP 77
#define MAX_SETTINGS 32

/* Even ranks are on side 0, and odd ones on side 1. */
struct side {
    const char *netns;
    char *settings[MAX_SETTINGS]; /* NAME=value */
    int setting_count;
};

extern struct side sides[2];
extern bool polling;
extern int timeout_seconds;
extern thread_local const char *last_place; /* from HERE */

/* Runs a case on an NI of the given kind, and returns the exit status for it. */
int supervise(const struct test_case *c, unsigned kind);

/* The fixture's part: once before any fork, in each rank, and inside barriers. */
void make_buffers(void);
void run_rank(const struct test_case *c, unsigned kind);
bool poll_library(void);

/* Where each rank publishes its physical id. */
ptl_process_t *address_book(void);

#endif
