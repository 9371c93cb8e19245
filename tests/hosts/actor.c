/* A process that a test directs. It prints its address, then answers each line on
 * standard input with one line. While it waits for a line it is outside the library.
 *
 * Usage: actor [PID]. A PEER is NID:PID, as numbers.
 *
 *   add PEER COUNT          fetch-adds; with COUNT 0, until the next line arrives
 *   copy PEER SIZE ROUNDS   puts SIZE bytes, gets them back and compares
 *   greet PEER...           one fetch-add to each, all at once
 *                           These three answer "SUCCEEDED FAILED".
 *   leave PEER COUNT        adds with no ack, and exits at the last SEND event
 *   loose PEER SIZE DATA    an unreliable put with hdr_data DATA
 *   heard                   the length and hdr_data of the next such put
 *   sum                     what has been added here
 *   stat NAME               a statistic
 *   nal PEER                the NAL that reaches PEER
 */
#include <inttypes.h>
#include <poll.h>
#include <portals4_ext.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MEMORY ((size_t)32 << 20)
#define WINDOW 32
enum { SUM_PORTAL, DATA_PORTAL, LOOSE_PORTAL };

#define OK(call) require((call) == PTL_OK, #call)

static ptl_handle_ni_t ni;
static ptl_handle_eq_t eq, loose_eq;
static ptl_handle_md_t md, loose_md;
static uint64_t sum, succeeded, failed;
static unsigned char exposed[MEMORY];
static struct {
    uint64_t one, fetched[WINDOW];
    unsigned char out[MEMORY], back[MEMORY];
} local;
#define AT(field) ((ptl_size_t)((char *)&local.field - (char *)&local))

static void require(bool holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "actor: %s failed: %s\n", what, PtlXLastError());
        exit(1);
    }
}

static char *word(void)
{
    char *text = strtok(nullptr, " \n");
    require(text != nullptr, "reading an argument");
    return text;
}

static uint64_t number(void) { return strtoull(word(), nullptr, 10); }

static ptl_process_t peer_of(const char *text)
{
    ptl_process_t p;
    require(sscanf(text, "%" SCNu32 ":%" SCNu32, &p.phys.nid, &p.phys.pid) == 2, "reading a peer");
    return p;
}

static bool await(ptl_event_kind_t type)
{
    ptl_event_t event;
    do
        OK(PtlEQWait(eq, &event));
    while (event.type != type);
    ++*(event.ni_fail_type == PTL_NI_OK ? &succeeded : &failed);
    return event.ni_fail_type == PTL_NI_OK;
}

static void fetch_add(ptl_process_t peer, size_t slot)
{
    OK(PtlFetchAtomic(md, AT(fetched[slot]), md, AT(one), 8, peer, SUM_PORTAL, 0, 0, nullptr, 0, PTL_SUM, PTL_UINT64_T));
}

static bool interrupted(void) { return poll(&(struct pollfd){.events = POLLIN}, 1, 0) > 0; }

static void add(ptl_process_t peer, uint64_t count)
{
    uint64_t next = 0;
    for (uint64_t done = 0; !failed && (count ? done < count : !interrupted());) {
        size_t batch = count && count - done < WINDOW ? count - done : WINDOW;
        for (size_t i = 0; i < batch; i++)
            fetch_add(peer, i);
        for (size_t i = 0; i < batch; i++)
            await(PTL_EVENT_REPLY);
        for (size_t i = 0; i < batch && !failed; i++, done++) {
            require(done == 0 || local.fetched[i] == next, "fetching consecutive values");
            next = local.fetched[i] + 1;
        }
    }
}

static void copy(ptl_process_t peer, uint64_t size, uint64_t rounds)
{
    while (rounds-- > 0 && !failed) {
        for (uint64_t i = 0; i < size; i++)
            local.out[i] = (unsigned char)(((i + rounds) * 0x9e3779b97f4a7c15) >> 56);
        OK(PtlPut(md, AT(out), size, PTL_ACK_REQ, peer, DATA_PORTAL, 0, 0, nullptr, 0));
        if (!await(PTL_EVENT_ACK))
            return;
        OK(PtlGet(md, AT(back), size, peer, DATA_PORTAL, 0, 0, nullptr));
        if (await(PTL_EVENT_REPLY))
            require(memcmp(local.out, local.back, size) == 0, "getting back what was put");
    }
}

static void greet(void)
{
    size_t count = 0;
    for (char *text; (text = strtok(nullptr, " \n"));)
        fetch_add(peer_of(text), count++ % WINDOW);
    while (count-- > 0)
        await(PTL_EVENT_REPLY);
}

static void leave(ptl_process_t peer, uint64_t count)
{
    for (uint64_t i = 0; i < count; i++)
        OK(PtlAtomic(md, AT(one), 8, PTL_NO_ACK_REQ, peer, SUM_PORTAL, 0, 0, nullptr, 0, PTL_SUM, PTL_UINT64_T));
    while (count-- > 0)
        require(await(PTL_EVENT_SEND), "sending");
    exit(0);
}

static uint64_t statistic(const char *wanted)
{
    const char *name;
    uint64_t value;
    unsigned index = 0;
    do
        OK(PtlXNIStat(ni, index++, &name, &value));
    while (strcmp(name, wanted) != 0);
    return value;
}

/* Runs a command that names a peer. */
static void act_on(const char *command, ptl_process_t peer)
{
    if (strcmp(command, "nal") == 0) {
        const char *name;
        OK(PtlXPeerNAL(ni, peer, &name));
        puts(name);
        return;
    }
    uint64_t amount = number();
    if (strcmp(command, "add") == 0) {
        add(peer, amount);
    } else if (strcmp(command, "copy") == 0) {
        copy(peer, amount, number());
    } else if (strcmp(command, "leave") == 0) {
        leave(peer, amount);
    } else {
        require(strcmp(command, "loose") == 0, "reading a command");
        OK(PtlPut(loose_md, AT(out), amount, PTL_NO_ACK_REQ, peer, LOOSE_PORTAL, 0, 0, nullptr, number()));
        await(PTL_EVENT_SEND);
    }
    printf("%" PRIu64 " %" PRIu64 "\n", succeeded, failed);
}

static void act(const char *command)
{
    succeeded = failed = 0;
    if (strcmp(command, "sum") == 0) {
        OK(PtlAtomicSync());
        printf("%" PRIu64 "\n", *(volatile uint64_t *)&sum);
    } else if (strcmp(command, "stat") == 0) {
        printf("%" PRIu64 "\n", statistic(word()));
    } else if (strcmp(command, "heard") == 0) {
        ptl_event_t event;
        OK(PtlEQWait(loose_eq, &event));
        printf("%" PRIu64 " %" PRIu64 "\n", event.mlength, event.hdr_data);
    } else if (strcmp(command, "greet") == 0) {
        greet();
        printf("%" PRIu64 " %" PRIu64 "\n", succeeded, failed);
    } else {
        act_on(command, peer_of(word()));
    }
}

static void expose(ptl_pt_index_t portal, ptl_handle_eq_t queue, void *start, size_t length)
{
    ptl_le_t le = {.start = start, .length = length, .ct_handle = PTL_CT_NONE, .uid = PTL_UID_ANY,
                   .options = PTL_LE_OP_PUT | PTL_LE_OP_GET | PTL_LE_EVENT_LINK_DISABLE};
    ptl_handle_le_t handle;
    OK(PtlPTAlloc(ni, 0, queue, portal, &portal));
    OK(PtlLEAppend(ni, portal, &le, PTL_PRIORITY_LIST, nullptr, &handle));
}

int main(int argc, char **argv)
{
    setvbuf(stdin, nullptr, _IONBF, 0); /* so that poll sees every unread line */
    setvbuf(stdout, nullptr, _IOLBF, 0);
    local.one = 1;
    OK(PtlInit());
    ptl_pid_t pid = argc > 1 ? (ptl_pid_t)atoi(argv[1]) : PTL_PID_ANY;
    OK(PtlNIInit(PTL_IFACE_DEFAULT, PTL_NI_NO_MATCHING | PTL_NI_PHYSICAL, pid, nullptr, nullptr, &ni));
    OK(PtlEQAlloc(ni, 1 << 16, &eq));
    OK(PtlEQAlloc(ni, 64, &loose_eq));
    ptl_md_t descriptor = {.start = &local, .length = sizeof local, .eq_handle = eq, .ct_handle = PTL_CT_NONE};
    OK(PtlMDBind(ni, &descriptor, &md));
    descriptor.options = PTL_MD_UNRELIABLE;
    OK(PtlMDBind(ni, &descriptor, &loose_md));
    expose(SUM_PORTAL, PTL_EQ_NONE, &sum, sizeof sum);
    expose(DATA_PORTAL, PTL_EQ_NONE, exposed, MEMORY);
    expose(LOOSE_PORTAL, loose_eq, exposed, MEMORY);

    ptl_process_t self;
    OK(PtlGetPhysId(ni, &self));
    printf("%" PRIu32 ":%" PRIu32 "\n", self.phys.nid, self.phys.pid);
    for (char line[1024]; fgets(line, sizeof line, stdin);) {
        char *command = strtok(line, " \n");
        if (command)
            act(command);
    }
    OK(PtlNIFini(ni));
    PtlFini();
    return 0;
}
