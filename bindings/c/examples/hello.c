/* One process puts a greeting in another's memory.
 * Build: cc hello.c $(pkg-config --cflags --libs portals) */
#include <portals4_ext.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define MUST(call) do { if ((call) != PTL_OK) { fprintf(stderr, "%s\n", PtlXLastError()); exit(1); } } while (0)

int main(void)
{
    int ids[2];
    if (pipe(ids) != 0)
        return 1;
    int is_target = fork() != 0; /* fork before PtlInit */
    close(ids[is_target ? 0 : 1]);

    ptl_handle_ni_t ni;
    ptl_handle_ct_t ct;
    ptl_ct_event_t count;
    ptl_process_t target;
    MUST(PtlInit());
    MUST(PtlNIInit(PTL_IFACE_DEFAULT, PTL_NI_NO_MATCHING | PTL_NI_PHYSICAL, PTL_PID_ANY, nullptr, nullptr, &ni));
    MUST(PtlCTAlloc(ni, &ct));

    if (is_target) { /* expose a buffer at portal 0, and count what lands in it */
        char text[32] = "";
        ptl_le_t le = {text, sizeof text - 1, ct, PTL_UID_ANY, PTL_LE_OP_PUT | PTL_LE_EVENT_CT_COMM};
        ptl_pt_index_t portal;
        ptl_handle_le_t entry;
        MUST(PtlPTAlloc(ni, 0, PTL_EQ_NONE, 0, &portal));
        MUST(PtlLEAppend(ni, portal, &le, PTL_PRIORITY_LIST, nullptr, &entry));
        MUST(PtlGetPhysId(ni, &target));
        if (write(ids[1], &target, sizeof target) != sizeof target)
            return 1;
        int status;
        if (wait(&status) < 0 || status != 0) /* the put lands meanwhile, with no call here */
            return 1;
        MUST(PtlCTWait(ct, 1, &count));
        printf("received \"%s\"\n", text);
    } else { /* those 8 bytes are all that it takes to reach the target */
        char text[] = "hello, portals";
        ptl_md_t md = {text, sizeof text, PTL_MD_EVENT_CT_ACK, PTL_EQ_NONE, ct};
        ptl_handle_md_t source;
        if (read(ids[0], &target, sizeof target) != sizeof target)
            return 1;
        MUST(PtlMDBind(ni, &md, &source));
        MUST(PtlPut(source, 0, sizeof text, PTL_CT_ACK_REQ, target, 0, 0, 0, nullptr, 0));
        MUST(PtlCTWait(ct, 1, &count));
    }
    PtlFini();
    return count.failure != 0;
}
