/* What the cases about the host process share. */
#ifndef GUEST_H
#define GUEST_H

#include "fixture.h"

#include <signal.h>
#include <sys/types.h>

/* Lets the peer put and get anywhere in remote, with no events here. All ranks call it. */
void expose(void);

/* Puts length bytes at offset in the peer's remote, gets them back and compares them.
 * Threads may do so at once, each with its own queue and range. */
void round_trip(ptl_handle_eq_t eq, size_t offset, size_t length);

/* A page that faults. */
void *hole(void);

/* Checks that a put from a hole fails, and harms nothing. */
void put_from_hole(void);

void handle(int number, void (*handler)(int), int flags);
struct sigaction action_of(int number);

/* Runs body in a child and returns its wait status. */
int in_child(void (*body)(void));

/* How many entries a folder such as /proc/self/fd has. */
size_t entries(const char *folder);

/* A number from /proc/self/status, such as "VmRSS:". */
size_t own_status(const char *field);

#endif
