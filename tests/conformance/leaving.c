/* Processes that close or exit while a peer is stopped. */
#include "fixture.h"

#include <stdlib.h>

/* Neither was reported as sent. Waiting for PTL_TIMEOUT would outlast the case. */
CASE(cancelled_requests_do_not_hold_up_closing, APART | UNOPENED)
{
    setenv("PTL_TIMEOUT", "600", 1);
    open_fixture(nullptr);
    TARGET post(.options = PTL_ME_EVENT_COMM_DISABLE);
    INITIATOR {
        put();
        stop_rank(1, 600000);
        launch(.kind = PTLX_GET);
        launch(.length = LONG);
        close_ni();
        resume_rank(1);
    }
}

/* Two replies of this length fill a block of shm's pool, so some have to queue at the
 * target. A third rank keeps the initiator from reading any until the target is leaving. */
CASE(a_target_that_exits_sees_out_its_replies, CROWD)
{
    enum { GETS = 46, LENGTH = 22 * KIB, CONDUCTOR = 2, ASKED = 0 };
    ptl_handle_ct_t served = new_ct();
    TARGET post(.start = source, .ct = served, .options = PTL_ME_EVENT_COMM_DISABLE | PTL_ME_EVENT_CT_COMM);
    INITIATOR get();
    if (is_target) {
        expect_count(served, GETS + 1, 0);
        exit(0);
    } else if (is_initiator) {
        stop_rank(1, 20000);
        for (size_t i = 0; i < GETS; i++)
            launch(.kind = PTLX_GET, .length = LENGTH, .get_offset = i * LENGTH, .remote_offset = i * LENGTH);
        expect_nothing(initiator_eq);
        board[ASKED] = true;
        for (size_t i = 0; i < GETS; i++)
            expect(initiator_eq, PTL_EVENT_REPLY);
        SAME(sink, pattern, GETS * LENGTH);
    } else if (rank == CONDUCTOR) {
        EVENTUALLY(board[ASKED]);
        stop_rank(0, 20000);
        resume_rank(1);
        sleep_us(200000);
        resume_rank(0);
    }
}
