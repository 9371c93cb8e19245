/* Buffers that are not all there, and very large ones. */
#include "fixture.h"

#include <sys/mman.h>
#include <unistd.h>

enum flaw { HOLE, NO_ACCESS, READ_ONLY, PAST_END_OF_FILE, FLAWS };

/* Returns a buffer whose last page has the flaw. Its length is a whole number of pages. */
static unsigned char *flawed_buffer(size_t length, enum flaw flaw)
{
    size_t page = (size_t)getpagesize();
    unsigned char *buffer = new_buffer(length + page), *last = buffer + length - page;
    if (flaw == HOLE) { /* a page-sized gap at an address that nothing else will ask for */
        static uintptr_t next = (uintptr_t)1 << 37;
        buffer = mmap(TAG(next += 2 * BUFFER), length, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
        CHECK(buffer != MAP_FAILED && munmap(buffer + length - page, page) == 0);
    } else if (flaw == PAST_END_OF_FILE) {
        int empty = memfd_create("empty", 0);
        CHECK(mmap(last, page, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, empty, 0) == last);
        close(empty);
    } else {
        CHECK(mprotect(last, page, flaw == READ_ONLY ? PROT_READ : PROT_NONE) == 0);
    }
    return buffer;
}

/* Calls try for each flaw and kind, with an operation whose last 8 bytes are flawed. */
static void for_each_flaw(void (*try)(ptlx_op_t op, unsigned char *start, enum flaw flaw))
{
    static const size_t sizes[] = {8, 5000, 40 * KIB, 3 * MIB};
    for (enum flaw flaw = 0; flaw < FLAWS; flaw++) {
        unsigned char *edge = flawed_buffer(BUFFER, flaw) + BUFFER - getpagesize();
        for (size_t i = 0; i < COUNT(sizes); i++)
            for (ptlx_op_kind_t kind = PTLX_PUT; kind <= (i < 2 ? PTLX_SWAP : PTLX_GET); kind++)
                try(OP(OF_KIND(kind), .length = sizes[i]), edge + 8 - sizes[i], flaw);
    }
}

static void both_go_on(void)
{
    TARGET post(.options = PTL_ME_USE_ONCE | PTL_ME_EVENT_UNLINK_DISABLE);
    INITIATOR put(.length = 100 * KIB);
    TARGET {
        expect(target_eq, PTL_EVENT_PUT);
        SAME(remote, pattern, 100 * KIB);
        memset(remote, 0, 100 * KIB);
    }
}

static void flaw_at_target(ptlx_op_t op, unsigned char *start, enum flaw flaw)
{
    ptl_ni_fail_t outcome = flaw == READ_ONLY && op.kind == PTLX_GET ? PTL_NI_OK : PTL_NI_SEGV;
    ptl_handle_ct_t ct = new_ct();
    TARGET post(.start = start, .ct = ct, .options = PTL_ME_USE_ONCE | PTL_ME_EVENT_CT_COMM);
    INITIATOR complete_op(op, outcome);
    TARGET {
        expect(target_eq, target_event(op.kind), .fail = outcome);
        expect(target_eq, PTL_EVENT_AUTO_UNLINK);
        expect_count(ct, outcome == PTL_NI_OK, outcome != PTL_NI_OK);
    }
    both_go_on();
}

CASE(flawed_memory_at_the_target, 0)
{
    for_each_flaw(flaw_at_target);
    TARGET CHECK(statistic("drop_fault") > 0);
}

/* The target sees a success, a failure or nothing, depending on how far the message got. */
static void forget_entry(ptl_handle_any_t entry, ptl_ni_fail_t allowed)
{
    ptl_event_t event;
    EVENTUALLY(unlink_entry(entry) == PTL_OK);
    if (PtlEQGet(target_eq, &event) == PTL_OK)
        CHECK(event.ni_fail_type == allowed || event.ni_fail_type == PTL_NI_SEGV);
    expect_nothing(target_eq);
}

static void flaw_in_source(ptlx_op_t op, unsigned char *start, enum flaw flaw)
{
    ptl_ni_fail_t outcome = flaw == READ_ONLY ? PTL_NI_OK : PTL_NI_SEGV;
    ptl_handle_any_t entry = PTL_INVALID_HANDLE;
    if (op.kind == PTLX_GET)
        return;
    TARGET entry = post();
    INITIATOR {
        op.put_md = new_md(.start = start, .options = op.length == 5000 ? PTL_MD_VOLATILE : 0);
        complete_op(op, outcome);
        if (op.kind == PTLX_PUT || op.kind == PTLX_ATOMIC) {
            op.ack_req = PTL_NO_ACK_REQ;
            if (outcome != PTL_NI_OK && op.length < 16 * KIB)
                complete_op(op, outcome);
        }
        OK(PtlMDRelease(op.put_md));
    }
    TARGET forget_entry(entry, outcome);
    both_go_on();
}

CASE(flawed_memory_in_the_source, 0) { for_each_flaw(flaw_in_source); }

CASE(flawed_memory_in_the_source_inside_a_bundle, 0)
{
    OK(PtlStartBundle(ni));
    for_each_flaw(flaw_in_source);
    OK(PtlEndBundle(ni));
}

static void flaw_in_sink(ptlx_op_t op, unsigned char *start, enum flaw flaw)
{
    ptl_handle_any_t entry = PTL_INVALID_HANDLE;
    (void)flaw;
    if (op.kind == PTLX_PUT || op.kind == PTLX_ATOMIC)
        return;
    TARGET entry = post();
    INITIATOR {
        op.get_md = new_md(.start = start);
        complete_op(op, PTL_NI_SEGV);
        OK(PtlMDRelease(op.get_md));
    }
    TARGET forget_entry(entry, PTL_NI_OK);
    both_go_on();
}

CASE(flawed_memory_in_the_sink, 0) { for_each_flaw(flaw_in_sink); }

CASE(an_unreadable_source_fails_even_if_it_has_to_wait, APART)
{
    uint64_t operand = 0;
    TARGET post(.options = PTL_ME_EVENT_COMM_DISABLE);
    INITIATOR {
        ptl_handle_md_t unreadable = new_md(.start = TAG(4 * KIB), .options = PTL_MD_VOLATILE);
        ptl_handle_md_t quiet = new_md(.eq_handle = PTL_EQ_NONE);
        fails(PTL_NI_SEGV, .kind = PTLX_SWAP, .operation = PTL_CSWAP, .operand = &operand, .put_md = unreadable);
        put();
        stop_rank(1, 10000);
        for (int i = 0; i < 300; i++)
            launch(.put_md = quiet, .length = 16 * KIB, .ack_req = PTL_NO_ACK_REQ);
        launch(.put_md = unreadable);
        resume_rank(1);
        await_op(OP(), PTL_NI_SEGV);
    }
}

CASE(wild_addresses_under_a_whole_space_entry, BOTH_LISTS)
{
    static const uint64_t addresses[] = {0, 8, 1ull << 47, 1ull << 62, 0xffff800000000000, UINT64_MAX - 2 * MIB};
    TARGET post(.start = nullptr, .length = PTL_SIZE_MAX);
    for (size_t i = 0; i < COUNT(addresses); i++) {
        for (unsigned n = 0; n <= PTLX_SWAP + 2; n++) {
            ptlx_op_kind_t kind = n % (PTLX_SWAP + 1);
            INITIATOR fails(PTL_NI_SEGV, OF_KIND(kind), .remote_offset = addresses[i], .length = n == kind ? 8 : LONG);
            TARGET expect(target_eq, target_event(kind), .fail = PTL_NI_SEGV);
        }
    }
}

#define TILE (2 * MIB)
#define TILES 2049 /* and one more, of its own, at the end */
#define HUGE ((TILES + 1) * TILE)

/* A huge buffer in little memory: one tile of memory over and over, and another at the end. */
static unsigned char *tiled_buffer(void)
{
    unsigned char *buffer = new_buffer(HUGE);
    int tile = memfd_create("tile", 0);
    CHECK(ftruncate(tile, TILE) == 0);
    for (size_t i = 0; i < TILES; i++)
        CHECK(mmap(buffer + i * TILE, TILE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED | MAP_POPULATE, tile, 0) !=
              MAP_FAILED);
    close(tile);
    return buffer;
}

static void check_tiles(const unsigned char *buffer)
{
    SAME(buffer, pattern, TILE);
    SAME(buffer + HUGE - TILE, pattern + TILE, TILE);
}

CASE(messages_over_4_gib, LENGTHY)
{
    unsigned char *near = is_initiator ? tiled_buffer() : nullptr, *far = is_target ? tiled_buffer() : nullptr;
    TARGET post(.start = far, .length = HUGE);
    INITIATOR {
        ptl_handle_md_t md = new_md(.start = near, .length = HUGE);
        memcpy(near + HUGE - 2 * TILE, pattern, 2 * TILE);
        EQUAL(put(.put_md = md, .length = HUGE).mlength, HUGE);
        memset(near + HUGE - 2 * TILE, 0, 2 * TILE);
        EQUAL(get(.get_md = md, .length = HUGE).mlength, HUGE);
        check_tiles(near);
        EQUAL(get(.remote_offset = HUGE - 8).remote_offset, HUGE - 8);
        SAME(sink, pattern + 2 * TILE - 8, 8);
    }
    TARGET {
        expect(target_eq, PTL_EVENT_PUT, .rlength = HUGE, .mlength = HUGE);
        expect(target_eq, PTL_EVENT_GET, .rlength = HUGE, .mlength = HUGE);
        expect(target_eq, PTL_EVENT_GET, .start = far + HUGE - 8);
        check_tiles(far);
    }
}
