/* A naive target: the rules of tests/README.md on plain arrays that are searched
 * from the start, with one thing happening at a time. It never calls the library. */
#ifndef MODEL_H
#define MODEL_H

#include "fixture.h"

#define MODEL_PORTALS 2 /* indices 0 and 1; only the second has flow control */
#define MODEL_COUNTERS 2
#define MODEL_MEMORY (96 * KIB)
#define MAX_HEADERS 12
#define MAX_LIST 10
#define MAX_TRIGGERS 6
#define MAX_STEPS 5000

enum entry_state { FREE, AWAITING_TRIGGER, LINKED, UNLINKED /* but headers refer to it */ };

struct model_entry {
    struct entry e; /* start is within remote, and tag is the position in entries */
    bool admits_initiator;
    int counter; /* or -1 */
    enum entry_state state;
    bool unlinked_itself;
    ptl_size_t next_offset;
    unsigned link_order, headers;
};

/* All of these wait for counter 0. */
struct model_trigger {
    enum { TRIGGER_APPEND, TRIGGER_UNLINK, TRIGGER_INCREMENT } action;
    size_t object; /* an entry or a counter */
    ptl_size_t threshold;
};

struct verdict {
    ptl_ni_fail_t fail;
    ptl_size_t mlength, offset;
    ptl_list_t list;
    bool ack_withheld;
};

extern struct model {
    struct model_entry entries[MAX_STEPS];
    struct {
        ptl_event_t event;
        struct model_entry *holder;
    } headers[MAX_HEADERS];
    struct model_trigger triggers[MAX_TRIGGERS];
    ptl_event_t events[256]; /* what the target should see next */
    size_t entry_count, header_count, trigger_count, event_count;
    unsigned links;
    struct model_entry *forgiven; /* the last persistent entry that headers used up may still be unlinked */
    bool disabled[MODEL_PORTALS];
    ptl_ct_event_t counters[MODEL_COUNTERS];
    int registers[PTL_SR_LAST];
    unsigned char memory[MODEL_MEMORY]; /* of remote */
} model;

/* Each of these is one call, or one message, with the triggers that it sets off. */
int model_append(struct model_entry *entry);
int model_unlink(struct model_entry *entry);
void model_search(struct model_entry *entry, ptl_search_op_t op);
void model_increment(size_t counter, ptl_ct_event_t increment);
int model_trigger(struct model_trigger trigger);
void model_cancel_triggers(void);
struct verdict model_receive(const ptlx_op_t *op, const unsigned char *payload, unsigned char *fetched);

/* The entries that count against the portal's limit. */
size_t model_list_size(ptl_pt_index_t pt);

#endif
