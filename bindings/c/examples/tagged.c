/* Tagged send and receive, as MPI has them. A message that comes before its receive
 * waits in an overflow buffer. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "job.h"

enum { PORTAL = 0, SENDER = 0, RECEIVER = 1, MAX_TEXT = 64 };
enum { QUIET = PTL_ME_OP_PUT | PTL_ME_EVENT_LINK_DISABLE | PTL_ME_EVENT_UNLINK_DISABLE };

static ptl_handle_ni_t ni;
static ptl_handle_eq_t eq;

static void send_text(ptl_match_bits_t tag, char *text)
{
    ptl_md_t md = {text, strlen(text) + 1, PTL_MD_EVENT_CT_ACK, PTL_EQ_NONE, PTL_CT_NONE};
    ptl_handle_md_t source;
    MUST(PtlCTAlloc(ni, &md.ct_handle));
    MUST(PtlMDBind(ni, &md, &source));
    MUST(PtlPut(source, 0, md.length, PTL_CT_ACK_REQ, (ptl_process_t){.rank = RECEIVER}, PORTAL, tag,
                0, nullptr, 0));
    job_await(md.ct_handle, 1);
    MUST(PtlMDRelease(source));
    MUST(PtlCTFree(md.ct_handle));
}

/* Messages with any tag, from anyone, are packed one after another into space. */
static void open_portal(void)
{
    static char space[16 * MAX_TEXT];
    ptl_me_t me = {
        .start = space,
        .length = sizeof space,
        .ct_handle = PTL_CT_NONE,
        .uid = PTL_UID_ANY,
        .options = QUIET | PTL_ME_MANAGE_LOCAL | PTL_ME_EVENT_COMM_DISABLE,
        .match_id.rank = PTL_RANK_ANY,
        .ignore_bits = ~(ptl_match_bits_t)0,
        .min_free = MAX_TEXT,
    };
    ptl_pt_index_t portal;
    ptl_handle_me_t entry;
    MUST(PtlEQAlloc(ni, 16, &eq));
    MUST(PtlPTAlloc(ni, 0, eq, PORTAL, &portal));
    MUST(PtlMEAppend(ni, PORTAL, &me, PTL_OVERFLOW_LIST, nullptr, &entry));
}

static void post_receive(ptl_match_bits_t tag, char buffer[MAX_TEXT])
{
    ptl_me_t me = {
        .start = buffer,
        .length = MAX_TEXT,
        .ct_handle = PTL_CT_NONE,
        .uid = PTL_UID_ANY,
        .options = QUIET | PTL_ME_USE_ONCE,
        .match_id.rank = SENDER,
        .match_bits = tag,
    };
    ptl_handle_me_t entry;
    MUST(PtlMEAppend(ni, PORTAL, &me, PTL_PRIORITY_LIST, buffer, &entry));
}

static void finish_receive(void)
{
    ptl_event_t event;
    MUST(PtlEQWait(eq, &event));
    if (event.ni_fail_type != PTL_NI_OK) {
        fprintf(stderr, "a receive failed: %s\n", PtlXFailName(event.ni_fail_type));
        exit(EXIT_FAILURE);
    }
    int unexpected = event.type == PTL_EVENT_PUT_OVERFLOW;
    if (unexpected) /* the data is still in the overflow buffer */
        memcpy(event.user_ptr, event.start, event.mlength < MAX_TEXT ? event.mlength : MAX_TEXT);
    printf("tag %d, %s: %.*s\n", (int)event.match_bits, unexpected ? "unexpected" : "expected",
           MAX_TEXT, (char *)event.user_ptr);
}

int main(void)
{
    char text[MAX_TEXT];
    if (job_start(2, PTL_NI_MATCHING, &ni) == SENDER) {
        job_barrier();
        send_text(1, "one");
        send_text(2, "two");
        send_text(3, "three");
    } else {
        open_portal();
        post_receive(3, text);
        job_barrier();
        finish_receive(); /* messages match in order, so the other two are here by now */
        for (ptl_match_bits_t tag = 2; tag >= 1; tag--) {
            post_receive(tag, text);
            finish_receive();
        }
    }
    job_end();
    return 0;
}
