/* A C peer for Python. Given a nid and a pid, it gets eight bytes from there, and puts them back
 * in reverse. Then it waits for an atomic and a get on a number of its own, and prints that. */
#include <inttypes.h>
#include <portals4_ext.h>
#include <stdio.h>
#include <stdlib.h>

static void check(int code)
{
    if (code != PTL_OK) {
        fprintf(stderr, "%s: %s\n", PtlXCodeName(code), PtlXLastError());
        exit(1);
    }
}

static void await(ptl_handle_ct_t counter, ptl_size_t test)
{
    ptl_ct_event_t count;
    check(PtlCTPoll(&counter, &test, 1, 60000, &count, &(unsigned){0}));
    check(count.failure ? PTL_FAIL : PTL_OK);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    ptl_process_t python = {.phys = {strtoul(argv[1], nullptr, 10), strtoul(argv[2], nullptr, 10)}};
    ptl_handle_any_t ni, done, touched, md, me;
    ptl_pt_index_t pt;
    uint64_t text, number = 40;
    check(PtlInit());
    check(PtlNIInit(PTL_IFACE_DEFAULT, PTL_NI_MATCHING | PTL_NI_PHYSICAL, PTL_PID_ANY, nullptr, nullptr, &ni));
    check(PtlCTAlloc(ni, &done));
    check(PtlCTAlloc(ni, &touched));
    check(PtlPTAlloc(ni, 0, PTL_EQ_NONE, 7, &pt));
    ptl_me_t entry = {.start = &number, .length = sizeof number, .ct_handle = touched, .uid = PTL_UID_ANY,
                      .options = PTL_ME_OP_PUT | PTL_ME_OP_GET | PTL_ME_EVENT_CT_COMM, .match_id = python, .match_bits = 3};
    check(PtlMEAppend(ni, pt, &entry, PTL_PRIORITY_LIST, nullptr, &me));
    check(PtlMDBind(ni, &(ptl_md_t){&text, 8, PTL_MD_EVENT_CT_ACK | PTL_MD_EVENT_CT_REPLY, PTL_EQ_NONE, done}, &md));

    check(PtlGet(md, 0, 8, python, 0, 1, 0, nullptr));
    await(done, 1);
    text = __builtin_bswap64(text);
    check(PtlPut(md, 0, 8, PTL_CT_ACK_REQ, python, 0, 2, 0, nullptr, 0xC0DE));
    await(done, 2);
    await(touched, 2);
    printf("%" PRIu64 "\n", number);
    check(PtlNIFini(ni));
    PtlFini();
    return 0;
}
