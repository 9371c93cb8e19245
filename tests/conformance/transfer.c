/* Puts and gets: every length, every field of every event, and every kind of buffer. */
#include "fixture.h"

#include <unistd.h>

static void every_length(void)
{
    TARGET post();
    for (size_t i = 0; i < LENGTHS; i++) {
        size_t n = lengths[i], at = 1 + i;
        INITIATOR EQUAL(put(.length = n, .put_offset = i, .remote_offset = at).mlength, n);
        TARGET {
            expect(target_eq, PTL_EVENT_PUT, .mlength = n, .rlength = n, .start = remote + at);
            FILLED(remote, 0, at);
            SAME(remote + at, pattern + i, n);
            FILLED(remote + at + n, 0, 32);
        }
        INITIATOR {
            EQUAL(get(.length = n, .get_offset = 3, .remote_offset = at).mlength, n);
            FILLED(sink, 0, 3);
            SAME(sink + 3, pattern + i, n);
            FILLED(sink + 3 + n, 0, 32);
        }
        TARGET {
            expect(target_eq, PTL_EVENT_GET, .mlength = n, .rlength = n, .start = remote + at);
            memset(remote + at, 0, n);
        }
    }
}

CASE(every_length, EVERY_KIND) { every_length(); }

CASE(every_length_across_pid_namespaces, SHM_ONLY | OWN_PIDS) { every_length(); }

static void copies_denied_midway(bool here)
{
    TARGET post(.options = PTL_ME_USE_ONCE | PTL_ME_EVENT_SUCCESS_DISABLE, .start = sink);
    INITIATOR put(.length = LONG);
    EVERYONE if (here) deny_copies();
    every_length();
}

CASE(copies_denied_midway_at_initiator, SHM_ONLY) { copies_denied_midway(is_initiator); }
CASE(copies_denied_midway_at_target, SHM_ONLY) { copies_denied_midway(is_target); }

CASE(the_named_nal_carries_messages, BOTH_ADDRESSES)
{
    const char *name;
    TARGET post(.options = PTL_ME_EVENT_COMM_DISABLE);
    INITIATOR {
        OK(PtlXPeerNAL(ni, target, &name));
        CHECK(strcmp(name, "") == 0);
        put(.length = LONG);
        OK(PtlXPeerNAL(ni, target, &name));
        if (strcmp(name, nal) != 0)
            fail("the NAL is \"%s\", not \"%s\"", name, nal);
    }
    TARGET if (copies_denied) {
        EQUAL(statistic("bytes_direct"), 0);
        EQUAL(statistic("bytes_streamed"), LONG);
    }
}

static void check_target_fields(ptl_event_t event, ptlx_op_t op)
{
    ptl_uid_t uid;
    OK(PtlGetUid(ni, &uid));
    EQUAL(uid, geteuid());
    EQUAL(event.uid, uid);
    if (logical)
        EQUAL(event.initiator.rank, 0);
    else
        SAME(&event.initiator, &initiator, sizeof initiator);
    EQUAL(event.atomic_operation, op.kind >= PTLX_ATOMIC ? op.operation : 0);
    EQUAL(event.atomic_type, op.kind >= PTLX_ATOMIC ? op.datatype : 0);
}

/* Small values too, since a NAL may have a shorter header for them. */
CASE(event_fields, EVERY_KIND)
{
    static const struct {
        uint64_t bits, hdr_data, offset, length;
    } samples[] = {{0, 0, 0, 8}, {5, 0, 0, 4}, {0, 6, 0, 16}, {0xfedcba9876543210, 0x8123456789abcdef, 0x3000a8, 40}};
    TARGET {
        post(.ignore = ALL_BITS, .tag = 0xf00d, .link = true);
        expect(target_eq, PTL_EVENT_LINK, .tag = 0xf00d, .pt = PT, .mlength = 0, .start = nullptr);
    }
    for (size_t i = 0; i < COUNT(samples); i++) {
        for (ptlx_op_kind_t kind = PTLX_PUT; kind <= PTLX_SWAP; kind++) {
            ptlx_op_t op = OP(OF_KIND(kind), .datatype = PTL_INT32_T, .match_bits = samples[i].bits,
                              .hdr_data = samples[i].hdr_data, .remote_offset = samples[i].offset,
                              .length = samples[i].length, .user_ptr = TAG(0xfeedfacecafe0000 + kind));
            INITIATOR {
                ptl_event_t last = complete_op(op, PTL_NI_OK);
                EQUAL(last.mlength, op.length);
                EQUAL(last.remote_offset, op.remote_offset);
                EQUAL(last.ptl_list, PTL_PRIORITY_LIST);
            }
            TARGET check_target_fields(
                expect(target_eq, target_event(kind), .tag = 0xf00d, .pt = PT, .list = PTL_PRIORITY_LIST,
                       .start = remote + op.remote_offset, .offset = op.remote_offset, .mlength = op.length,
                       .rlength = op.length, .bits = matching ? op.match_bits : ANY,
                       .hdr_data = kind == PTLX_GET ? 0 : op.hdr_data),
                op);
        }
    }
}

CASE(whole_address_space, BOTH_LISTS)
{
    ptl_handle_md_t all = new_md(.start = nullptr, .length = PTL_SIZE_MAX);
    TARGET post(.start = nullptr, .length = PTL_SIZE_MAX);
    for (size_t n = 8; n <= LONG; n += LONG - 8) {
        INITIATOR {
            put(.put_md = all, .put_offset = (uintptr_t)source, .length = n, .remote_offset = (uintptr_t)remote);
            get(.get_md = all, .get_offset = (uintptr_t)sink, .length = n, .remote_offset = (uintptr_t)remote);
            SAME(sink, pattern, n);
        }
        TARGET {
            expect(target_eq, PTL_EVENT_PUT, .start = remote, .mlength = n);
            expect(target_eq, PTL_EVENT_GET, .start = remote, .mlength = n);
            SAME(remote, pattern, n);
        }
    }
}

CASE(empty_buffers, BOTH_LISTS)
{
    TARGET post(.start = nullptr, .length = 0);
    INITIATOR {
        ptl_handle_md_t empty = new_md(.start = nullptr, .length = 0);
        put(.put_md = empty, .length = 0, .hdr_data = 9);
        get(.get_md = empty, .length = 0);
        put(.put_md = new_md(.start = nullptr, .length = 0, .options = PTL_IOVEC), .length = 0);
    }
    TARGET {
        expect(target_eq, PTL_EVENT_PUT, .mlength = 0, .hdr_data = 9);
        expect(target_eq, PTL_EVENT_GET, .mlength = 0);
        expect(target_eq, PTL_EVENT_PUT, .mlength = 0);
    }
}

/* A buffer cut into pieces, some empty, that lie in reverse order with gaps between. */
struct scattered {
    ptl_iovec_t pieces[1024];
    size_t count;
    unsigned char *memory;
};

#define GAP 3

static void scatter(struct scattered *s, size_t length, size_t count)
{
    s->count = count;
    s->memory = new_buffer(length + GAP * count);
    unsigned char *end = s->memory + length + GAP * count;
    for (size_t i = 0; i < count; i++) {
        size_t n = i == count - 1 ? length : draw(5) == 0 ? 0 : draw(2 * length / (count - i) + 1);
        length -= n;
        end -= n + GAP;
        s->pieces[i] = (ptl_iovec_t){end, n};
    }
}

static void gather(const struct scattered *s, unsigned char *to)
{
    for (const ptl_iovec_t *p = s->pieces; p < s->pieces + s->count; to += p->iov_len, p++) {
        memcpy(to, p->iov_base, p->iov_len);
        FILLED((unsigned char *)p->iov_base + p->iov_len, 0, GAP);
    }
}

/* The scattered buffer holds n bytes of the pattern at offset, and nothing else. */
static void check_scattered(const struct scattered *s, size_t length, size_t offset, size_t from, size_t n)
{
    gather(s, sink);
    FILLED(sink, 0, offset);
    SAME(sink + offset, pattern + from, n);
    FILLED(sink + offset + n, 0, length - offset - n);
}

/* Writes with one kind of operation and reads back with another. Adding to zeros
 * is a put, and the fetching atomic is an OR with what is there. */
static void scattered_round_trip(size_t n, size_t near_pieces, size_t far_pieces, ptlx_op_kind_t write,
                                 ptlx_op_kind_t read)
{
    static struct scattered from, far, back;
    size_t length = n + 100;
    ptl_handle_any_t entry = PTL_INVALID_HANDLE;
    scatter(&from, length, near_pieces);
    scatter(&far, length, far_pieces);
    scatter(&back, length, near_pieces);
    for (size_t i = 0, at = 0; i < from.count; at += from.pieces[i++].iov_len)
        memcpy(from.pieces[i].iov_base, pattern + at, from.pieces[i].iov_len);
    TARGET entry = post(.start = far.pieces, .length = far.count, .options = PTL_IOVEC);
    INITIATOR {
        ptlx_op_t op = OP(.put_md = new_md(.start = from.pieces, .length = from.count, .options = PTL_IOVEC),
                          .get_md = new_md(.start = back.pieces, .length = back.count, .options = PTL_IOVEC),
                          .put_offset = 11, .remote_offset = 37, .get_offset = 59, .length = n, .kind = write);
        memset(from.pieces, 0xff, sizeof from.pieces); /* the array was copied */
        complete_op(op, PTL_NI_OK);
        op.kind = read;
        op.operation = PTL_BOR;
        complete_op(op, PTL_NI_OK);
        check_scattered(&back, length, 59, 11, n);
    }
    TARGET {
        ptl_event_t event = expect(target_eq, target_event(write), .mlength = n);
        EQUAL(*(unsigned char *)event.start, pattern[11]);
        expect(target_eq, target_event(read), .mlength = n);
        check_scattered(&far, length, 37, 11, n);
        OK(unlink_entry(entry));
    }
}

static const size_t piece_counts[] = {1, 2, 17, 1024};

CASE(iovecs_cut_differently, BOTH_LISTS)
{
    static const size_t sizes[] = {8, 3000, 40 * KIB, LONG};
    for (size_t i = 0; i < COUNT(sizes); i++)
        for (size_t near = 0; near < COUNT(piece_counts); near++)
            for (size_t far = 0; far < COUNT(piece_counts); far++)
                scattered_round_trip(sizes[i], piece_counts[near], piece_counts[far], PTLX_PUT, PTLX_GET);
}

CASE(iovecs_that_split_atomic_elements, 0)
{
    for (size_t near = 0; near < COUNT(piece_counts); near++) {
        for (size_t far = 0; far < COUNT(piece_counts); far++) {
            scattered_round_trip(8, piece_counts[near], piece_counts[far], PTLX_ATOMIC, PTLX_FETCH_ATOMIC);
            scattered_round_trip(limits.max_fetch_atomic_size, piece_counts[near], piece_counts[far], PTLX_ATOMIC,
                                 PTLX_FETCH_ATOMIC);
        }
    }
}

CASE(kinds_of_ni_keep_apart, 0)
{
    ptl_handle_ni_t matching_ni = ni, list_ni;
    ptl_process_t address;
    TARGET post();
    INITIATOR {
        OK(PtlNIInit(PTL_IFACE_DEFAULT, PTL_NI_NO_MATCHING | PTL_NI_PHYSICAL, PTL_PID_ANY, nullptr, nullptr, &list_ni));
        OK(PtlGetPhysId(list_ni, &address));
        SAME(&address, &initiator, sizeof address);
        ni = list_ni;
        ptl_handle_eq_t eq = new_eq(8);
        launch(.put_md = new_md(.eq_handle = eq));
        expect(eq, PTL_EVENT_SEND);
        expect(eq, PTL_EVENT_ACK, .fail = ranks == 1 ? PTL_NI_DROPPED : PTL_NI_UNDELIVERABLE);
        OK(PtlNIFini(list_ni));
        ni = matching_ni;
        put(.hdr_data = 2);
    }
    TARGET {
        expect(target_eq, PTL_EVENT_PUT, .hdr_data = 2);
        EQUAL(statistic("drop_no_ni"), ranks > 1);
    }
}
