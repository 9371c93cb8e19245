/* portals4_ext.h. */
#include "spawn.h"

#include <fcntl.h>

CASE(batches, BOTH_LISTS)
{
    enum { GOOD = 100 };
    static ptlx_append_t appends[GOOD + 2];
    static ptlx_op_t ops[GOOD + 2];
    static ptl_event_t events[2 * GOOD];
    ptl_size_t done;
    for (size_t i = 0; i < GOOD + 2; i++) {
        struct entry e = ENTRY(.start = remote + 8 * i, .length = 8, .bits = i,
                               .options = PTL_ME_USE_ONCE | PTL_ME_EVENT_UNLINK_DISABLE);
        appends[i] = (ptlx_append_t){me_of(e), TAG(i), ni, PT, PTL_INVALID_HANDLE, i == GOOD ? 9 : PTL_PRIORITY_LIST};
        ops[i] = OP(OF_KIND(i == GOOD ? 9 : i % 5), .match_bits = i, .put_offset = 8 * i, .user_ptr = TAG(i));
    }
    TARGET {
        OK(PtlXAppend(nullptr, 0, nullptr));
        INVALID(PtlXAppend(appends, GOOD + 2, &done));
        EQUAL(done, GOOD);
        EQUAL(appends[GOOD + 1].handle, PTL_INVALID_HANDLE);
        OK(PtlXAppend(appends + GOOD + 1, 1, &done));
        EQUAL(done, 1);
        OK(unlink_entry(appends[GOOD + 1].handle));
    }
    INITIATOR {
        OK(PtlXSubmit(nullptr, 0, &done));
        EQUAL(done, 0);
        INVALID(PtlXSubmit(ops, GOOD + 2, &done));
        EQUAL(done, GOOD);
        OK(PtlXEQTake(initiator_eq, events, GOOD * 9 / 5, COUNT(events), PTL_TIME_FOREVER, &done));
        EQUAL(done, GOOD * 9 / 5);
    }
    TARGET {
        OK(PtlXEQTake(target_eq, events, 30, 30, PTL_TIME_FOREVER, &done));
        EQUAL(done, 30);
        OK(PtlXEQTake(target_eq, events + 30, GOOD - 30, GOOD, PTL_TIME_FOREVER, &done));
        EQUAL(done, GOOD - 30);
        for (size_t i = 0; i < GOOD; i++) {
            EQUAL(events[i].type, target_event(i % 5));
            EQUAL(events[i].user_ptr, i);
            SAME(remote + 8 * i, pattern + 8 * i, i % 5 == PTLX_GET ? 0 : 8);
        }
    }
}

CASE(starting_one_packed_operation, ALONE)
{
    INVALID(PtlXStart(nullptr));
    INVALID(PtlXStart(&OP(OF_KIND(9))));
    post(.start = remote, .length = 40);
    for (size_t kind = PTLX_PUT; kind <= PTLX_SWAP; kind++) {
        ptlx_op_t op = OP(OF_KIND(kind), .put_offset = 8 * kind, .remote_offset = 8 * kind);
        ptl_event_t event;
        OK(PtlXStart(&op));
        await_op(op, PTL_NI_OK);
        OK(PtlEQWait(target_eq, &event));
        EQUAL(event.type, target_event(kind));
        SAME(remote + 8 * kind, pattern + 8 * kind, kind == PTLX_GET ? 0 : 8);
    }
}

CASE(taking_events_from_short_and_full_queues, ALONE)
{
    static ptl_event_t events[1000];
    ptl_size_t taken;
    ptl_handle_eq_t eq = new_eq(4);
    replace_portal(0, eq);
    RETURNS(PTL_EQ_EMPTY, PtlXEQTake(eq, events, 0, 8, 0, &taken));
    RETURNS(PTL_EQ_EMPTY, PtlXEQTake(eq, events, 1, 8, 5, &taken));
    post(.link = true);
    double start = now();
    OK(PtlXEQTake(eq, events, 2, 8, 20, &taken));
    CHECK(now() - start >= 0.020);
    EQUAL(taken, 1);
    for (unsigned i = 0; i < 500; i++)
        post(.link = true, .tag = i);
    RETURNS(PTL_EQ_DROPPED, PtlXEQTake(eq, events, COUNT(events), COUNT(events), PTL_TIME_FOREVER, &taken));
    CHECK(taken >= 4);
    EQUAL(events[0].user_ptr, 500 - taken);
    EQUAL(events[taken - 1].user_ptr, 499);
}

CASE(a_queue_has_a_pollable_descriptor, 0)
{
    int first = -1, fd = -1;
    TARGET post();
    for (size_t n = 8; n < 3 * MIB; n += MIB) {
        TARGET {
            OK(PtlXEQArm(target_eq, &fd));
            EQUAL(fd, first = first < 0 ? fd : first);
            CHECK(fcntl(fd, F_GETFD) == FD_CLOEXEC && !readable(fd, 2));
        }
        if (is_initiator)
            launch(.length = n);
        TARGET {
            CHECK(readable(fd, -1));
            OK(PtlXEQArm(target_eq, &fd));
            CHECK(readable(fd, 0));
            OK(PtlEQGet(target_eq, &(ptl_event_t){0}));
        }
        INITIATOR await_op(OP(), PTL_NI_OK);
    }
    ptl_handle_eq_t eq = new_eq(1);
    OK(PtlXEQArm(eq, &fd));
    OK(PtlEQFree(eq));
    CHECK(fcntl(fd, F_GETFD) < 0);
}

CASE(a_counter_has_a_pollable_descriptor, 0)
{
    ptl_handle_ct_t ct = new_ct();
    int fd = -1;
    TARGET {
        post(.ct = ct, .options = PTL_ME_EVENT_CT_COMM | PTL_ME_EVENT_COMM_DISABLE);
        OK(PtlXCTArm(ct, 1, &fd));
        OK(PtlXCTArm(ct, 2, &fd));
    }
    INITIATOR put();
    TARGET CHECK(!readable(fd, 2));
    INITIATOR put();
    TARGET {
        CHECK(readable(fd, -1));
        OK(PtlXCTArm(ct, 2, &fd));
        CHECK(readable(fd, 0));
        OK(PtlXCTArm(ct, 100, &fd));
        CHECK(!readable(fd, 0));
        OK(PtlCTInc(ct, (ptl_ct_event_t){0, 1}));
        CHECK(readable(fd, -1));
        OK(PtlCTFree(ct));
        CHECK(fcntl(fd, F_GETFD) < 0);
    }
}

CASE(low_water_comes_once, BOTH_LISTS)
{
    ptl_handle_any_t last = PTL_INVALID_HANDLE;
    TARGET {
        for (int i = 0; i < 6; i++)
            last = post(.options = PTL_ME_USE_ONCE | PTL_ME_EVENT_SUCCESS_DISABLE);
        OK(PtlXPTLowWater(ni, PT, PTL_PRIORITY_LIST, 6, TAG(1)));
        OK(PtlXPTLowWater(ni, PT, PTL_PRIORITY_LIST, 5, TAG(2)));
    }
    INITIATOR put();
    TARGET expect_nothing(target_eq);
    INITIATOR for (int i = 0; i < 2; i++) put();
    TARGET {
        ptl_pt_index_t index;
        expect(target_eq, PTLX_EVENT_LOW_WATER, .tag = 2, .mlength = 4, .pt = PT, .list = PTL_PRIORITY_LIST);
        OK(PtlXPTLowWater(ni, PT, PTL_OVERFLOW_LIST, 1, TAG(3)));
        expect(target_eq, PTLX_EVENT_LOW_WATER, .tag = 3, .mlength = 0, .list = PTL_OVERFLOW_LIST);
        OK(PtlXPTLowWater(ni, PT, PTL_PRIORITY_LIST, 3, TAG(4)));
        OK(unlink_entry(last));
        expect(target_eq, PTLX_EVENT_LOW_WATER, .tag = 4, .mlength = 2);
        OK(PtlXPTLowWater(ni, PT, PTL_PRIORITY_LIST, 2, TAG(5)));
        OK(PtlXPTLowWater(ni, PT, PTL_PRIORITY_LIST, 0, nullptr));
        INVALID(PtlXPTLowWater(ni, PT, 2, 1, nullptr));
        OK(PtlPTAlloc(ni, 0, PTL_EQ_NONE, SPARE_PT, &index));
        RETURNS(PTL_PT_EQ_NEEDED, PtlXPTLowWater(ni, SPARE_PT, PTL_PRIORITY_LIST, 1, nullptr));
    }
    INITIATOR put();
}

CASE(statistics_count_messages_and_bytes, 0)
{
    TARGET post(.length = LONG, .options = PTL_ME_EVENT_COMM_DISABLE);
    INITIATOR {
        put(.length = 10);
        put(.length = LONG);
        succeeds(.kind = PTLX_ATOMIC, .length = 16, .ack_req = PTL_NO_ACK_REQ);
        put(.length = 0);
        EQUAL(statistic("messages_sent"), 4);
        EQUAL(statistic("bytes_sent"), LONG + 26);
    }
    TARGET {
        const char *name;
        uint64_t value;
        unsigned index = 0;
        EQUAL(statistic("messages_received"), 4);
        EQUAL(statistic("bytes_received"), LONG + 26);
        for (; PtlXNIStat(ni, index, &name, &value) == PTL_OK; index++)
            CHECK(strncmp(name, "drop_", 5) != 0 || value == 0);
        INVALID(PtlXNIStat(ni, index, &name, &value));
    }
}

#define NAMES(function, ...) check_names(#__VA_ARGS__, (const int[]){__VA_ARGS__}, function)

static const char *event_name(int type) { return PtlXEventName((ptl_event_kind_t)type); }
static const char *fail_name(int type) { return PtlXFailName((ptl_ni_fail_t)type); }

/* spelling lists the names of the values, separated by a comma and a space. */
static void check_names(const char *spelling, const int *values, const char *(*name_of)(int))
{
    for (; *spelling; spelling += strspn(spelling, ", ")) {
        const char *name = name_of(*values++);
        size_t length = strcspn(spelling, ",");
        if (strlen(name) != length || strncmp(name, spelling, length) != 0)
            fail("%.*s is called %s", (int)length, spelling, name);
        spelling += length;
    }
    CHECK(name_of(-1) && name_of(200));
}

CASE(names_need_no_init, ALONE | UNOPENED)
{
    NAMES(PtlXCodeName, PTL_OK, PTL_ARG_INVALID, PTL_CT_NONE_REACHED, PTL_EQ_DROPPED, PTL_EQ_EMPTY, PTL_FAIL,
          PTL_IGNORED, PTL_IN_USE, PTL_LIST_TOO_LONG, PTL_NO_INIT, PTL_NO_SPACE, PTL_PID_IN_USE, PTL_PT_FULL,
          PTL_PT_EQ_NEEDED, PTL_PT_IN_USE, PTL_ABORTED, PTL_INTERRUPTED);
    NAMES(event_name, PTL_EVENT_GET, PTL_EVENT_GET_OVERFLOW, PTL_EVENT_PUT, PTL_EVENT_PUT_OVERFLOW, PTL_EVENT_ATOMIC,
          PTL_EVENT_ATOMIC_OVERFLOW, PTL_EVENT_FETCH_ATOMIC, PTL_EVENT_FETCH_ATOMIC_OVERFLOW, PTL_EVENT_REPLY,
          PTL_EVENT_SEND, PTL_EVENT_ACK, PTL_EVENT_PT_DISABLED, PTL_EVENT_LINK, PTL_EVENT_AUTO_UNLINK,
          PTL_EVENT_AUTO_FREE, PTL_EVENT_SEARCH, PTLX_EVENT_LOW_WATER);
    NAMES(fail_name, PTL_NI_OK, PTL_NI_UNDELIVERABLE, PTL_NI_DROPPED, PTL_NI_PT_DISABLED, PTL_NI_PERM_VIOLATION,
          PTL_NI_OP_VIOLATION, PTL_NI_NO_MATCH, PTL_NI_SEGV);
    CHECK(strcmp(PtlXLastError(), "") == 0);
}
