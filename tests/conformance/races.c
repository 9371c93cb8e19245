/* Objects that go away while other threads use them. Each call is either refused
 * or carried out in full. */
#include "spawn.h"

#define THREADS 3
#define ENOUGH 200 /* accepted calls */

static atomic_bool finished;
static atomic_ullong accepted;
static _Atomic ptl_handle_any_t current;

static bool was_accepted(int code)
{
    RETURNS(code == PTL_OK ? PTL_OK : PTL_ARG_INVALID, code);
    return code == PTL_OK;
}

/* Runs disturb over and over while threads run work. */
static void race(void *(*work)(void *), void (*disturb)(void))
{
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        threads[i] = spawn(work, i);
    for (double end = now() + 0.3; now() < end || accepted < ENOUGH;)
        disturb();
    finished = true;
    for (size_t i = 0; i < THREADS; i++)
        join(threads[i]);
}

static ptl_handle_ct_t sent;

static void *put_from_current(void *unused)
{
    while (!finished)
        accepted += was_accepted(issue(OP(.put_md = current, .ack_req = PTL_NO_ACK_REQ)));
    return unused;
}

static void replace_descriptor(void)
{
    ptl_handle_md_t md = current = new_md(.eq_handle = PTL_EQ_NONE, .ct_handle = sent, .options = PTL_MD_EVENT_CT_SEND);
    sleep_us(1);
    while (PtlMDRelease(md) == PTL_IN_USE)
        current = PTL_INVALID_HANDLE;
    sleep_us(1);
}

CASE(bundled_puts_race_with_release, 0)
{
    ptl_handle_ct_t arrived = new_ct();
    sent = new_ct();
    TARGET post(.ct = arrived, .options = PTL_ME_EVENT_CT_COMM | PTL_ME_EVENT_COMM_DISABLE);
    INITIATOR {
        OK(PtlStartBundle(ni));
        race(put_from_current, replace_descriptor);
        OK(PtlEndBundle(ni));
        expect_count(sent, board[0] = accepted, 0);
    }
    TARGET expect_count(arrived, board[0], 0);
}

static void *append_and_unlink(void *unused)
{
    while (!finished) {
        ptl_handle_any_t entries[4];
        size_t count = 0;
        while (count < COUNT(entries) && was_accepted(append_entry(ENTRY(.ct = current), &entries[count])))
            count++;
        for (accepted += count; count > 0;)
            OK(unlink_entry(entries[--count]));
    }
    return unused;
}

static void replace_counter_and_portal(void)
{
    ptl_pt_index_t index;
    current = new_ct();
    sleep_us(1);
    OK(PtlCTFree(current));
    if (PtlPTFree(ni, PT) == PTL_OK)
        OK(PtlPTAlloc(ni, 0, target_eq, PT, &index));
}

CASE(appends_race_with_frees, ALONE)
{
    race(append_and_unlink, replace_counter_and_portal);
    OK(PtlPTFree(ni, PT));
}

static void *fill_the_list(void *unused)
{
    int code;
    while ((code = try_post()) == PTL_OK)
        accepted++;
    RETURNS(PTL_LIST_TOO_LONG, code);
    return unused;
}

CASE(appends_race_to_the_limit, ALONE | UNOPENED)
{
    open_fixture(&(ptl_ni_limits_t){.max_list_size = 20000});
    run_threads(fill_the_list, THREADS);
    EQUAL(accepted, 20000);
}

/* Makes objects on whichever NI is current, sends to itself, and waits. */
static void *use_current_ni(void *argument)
{
    size_t length = (size_t[]){8, 20 * KIB, LONG}[(uintptr_t)argument];
    while (!finished) {
        ptl_handle_any_t on = current, md, entry;
        ptl_md_t description = MD();
        ptl_me_t me = me_of(ENTRY(.options = PTL_ME_USE_ONCE));
        ptl_process_t self;
        ptl_pt_index_t index;
        ptl_event_t event = {0};
        int code = PTL_OK;
        if (!was_accepted(PtlGetPhysId(on, &self)) || !was_accepted(PtlEQAlloc(on, 8, &description.eq_handle)) ||
            !was_accepted(PtlMDBind(on, &description, &md)) ||
            !was_accepted(PtlPTAlloc(on, 0, PTL_EQ_NONE, PTL_PT_ANY, &index)))
            continue;
        while (code == PTL_OK && was_accepted(PtlMEAppend(on, index, &me, PTL_PRIORITY_LIST, nullptr, &entry)) &&
               was_accepted(issue(OP(.put_md = md, .target = self, .pt_index = index, .length = length)))) {
            for (int i = 0; i < 2 && code == PTL_OK; i++)
                code = PtlEQWait(description.eq_handle, &event);
            CHECK(code == PTL_INTERRUPTED || !was_accepted(code) ||
                  (event.type == PTL_EVENT_ACK && event.mlength == length));
            accepted += code == PTL_OK;
        }
    }
    return nullptr;
}

static void open_and_close(void)
{
    OK(PtlNIInit(PTL_IFACE_DEFAULT, ni_kind, PTL_PID_ANY, nullptr, nullptr, &ni));
    current = ni;
    sleep_us(300);
    OK(PtlNIFini(ni));
}

CASE(calls_race_with_closing, UNOPENED)
{
    anyone.phys.nid = PTL_NID_ANY;
    anyone.phys.pid = PTL_PID_ANY;
    OK(PtlInit());
    INITIATOR race(use_current_ni, open_and_close);
    PtlFini();
}
