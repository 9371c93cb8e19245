/* Atomics, against the same expressions compiled by the C compiler. */
#include "fixture.h"

#include <complex.h>
#include <float.h>
#include <math.h>

/* Each reference function does one operation on one element, or returns false if
 * the type does not allow it. */
#define ANY_TYPE                                     \
    case PTL_SUM: t = t + v; break;                  \
    case PTL_DIFF: t = t - v; break;                 \
    case PTL_PROD: t = t * v; break;                 \
    case PTL_SWAP: t = v; break;                     \
    case PTL_CSWAP: if (o == t) { t = v; } break;    \
    case PTL_CSWAP_NE: if (o != t) { t = v; } break;
#define REAL_TYPE                                    \
    ANY_TYPE                                         \
    case PTL_MIN: t = v < t ? v : t; break;          \
    case PTL_MAX: t = v > t ? v : t; break;          \
    case PTL_CSWAP_LE: if (o <= t) { t = v; } break; \
    case PTL_CSWAP_LT: if (o < t) { t = v; } break;  \
    case PTL_CSWAP_GE: if (o >= t) { t = v; } break; \
    case PTL_CSWAP_GT: if (o > t) { t = v; } break;
#define INTEGER_TYPE                    \
    REAL_TYPE                           \
    case PTL_LOR: t = t || v; break;    \
    case PTL_LAND: t = t && v; break;   \
    case PTL_LXOR: t = !t != !v; break; \
    case PTL_BOR: t = t | v; break;     \
    case PTL_BAND: t = t & v; break;    \
    case PTL_BXOR: t = t ^ v; break;    \
    case PTL_MSWAP: t = (v & o) | (t & ~o); break;

/* Name, C type, the type of each part, and the operations. */
#define TYPES(X)                                                 \
    X(PTL_INT8_T, int8_t, integer, INTEGER_TYPE)                 \
    X(PTL_UINT8_T, uint8_t, integer, INTEGER_TYPE)               \
    X(PTL_INT16_T, int16_t, integer, INTEGER_TYPE)               \
    X(PTL_UINT16_T, uint16_t, integer, INTEGER_TYPE)             \
    X(PTL_INT32_T, int32_t, integer, INTEGER_TYPE)               \
    X(PTL_UINT32_T, uint32_t, integer, INTEGER_TYPE)             \
    X(PTL_INT64_T, int64_t, integer, INTEGER_TYPE)               \
    X(PTL_UINT64_T, uint64_t, integer, INTEGER_TYPE)             \
    X(PTL_FLOAT, float, single, REAL_TYPE)                       \
    X(PTL_DOUBLE, double, twofold, REAL_TYPE)                    \
    X(PTL_LONG_DOUBLE, long double, extended, REAL_TYPE)         \
    X(PTL_FLOAT_COMPLEX, float complex, single, ANY_TYPE)        \
    X(PTL_DOUBLE_COMPLEX, double complex, twofold, ANY_TYPE)     \
    X(PTL_LONG_DOUBLE_COMPLEX, long double complex, extended, ANY_TYPE)

#define REFERENCE(name, T, part, operations)                                                    \
    static bool reference_##name(ptl_op_t op, void *element, const void *value, const void *operand) \
    {                                                                                           \
        T t, v, o;                                                                              \
        memcpy(&t, element, sizeof t);                                                          \
        memcpy(&v, value, sizeof v);                                                            \
        memcpy(&o, operand, sizeof o);                                                          \
        switch (op) {                                                                           \
            operations                                                                          \
        default: return false;                                                                  \
        }                                                                                       \
        memcpy(element, &t, sizeof t);                                                          \
        return true;                                                                            \
    }
TYPES(REFERENCE)

enum part { integer, single, twofold, extended };

#define ROW(name, T, part, operations) [name] = {#name, sizeof(T), part, reference_##name},
static const struct type {
    const char *name;
    size_t size;
    enum part part;
    bool (*reference)(ptl_op_t, void *, const void *, const void *);
} types[PTL_DATATYPE_LAST] = {TYPES(ROW)};

static size_t part_size(const struct type *type)
{
    return (size_t[]){type->size, sizeof(float), sizeof(double), sizeof(long double)}[type->part];
}

/* x87 numbers have padding. */
static size_t significant_size(const struct type *type)
{
    return type->part == extended && LDBL_MANT_DIG == 64 ? 10 : part_size(type);
}

/* Half of the values are awkward ones. */
static void random_part(const struct type *type, unsigned char *to)
{
    static const long double awkward[] = {0,       -0.0L,    1,        -1,           INFINITY,     -INFINITY,    NAN,
                                          FLT_MAX, -DBL_MAX, LDBL_MAX, FLT_TRUE_MIN, DBL_TRUE_MIN, LDBL_TRUE_MIN};
    uint64_t bits = draw(UINT64_MAX);
    long double x = draw(2) ? awkward[draw(COUNT(awkward))] : (long double)(int64_t)bits / (1 + draw(1ull << 62));
    if (type->part == integer && draw(2))
        bits = (uint64_t[]){0, 0, 1, UINT64_MAX, 1ull << (8 * type->size - 1)}[draw(5)];
    const void *parts[] = {&bits, &(float){(float)x}, &(double){(double)x}, &x};
    memset(to, 0, part_size(type));
    memcpy(to, parts[type->part], significant_size(type));
}

static void random_elements(const struct type *type, unsigned char *to, size_t length)
{
    for (size_t at = 0; at < length; at += part_size(type))
        random_part(type, to + at);
}

static bool is_nan(enum part part, const unsigned char *at)
{
    union {
        float f;
        double d;
        long double l;
    } x;
    memcpy(&x, at, sizeof x);
    return part == single ? isnan(x.f) : part == twofold ? isnan(x.d) : part == extended && isnan(x.l);
}

/* Every bit counts, but for the sign and payload of a computed NaN,
 * which C leaves to the compiler's order of operands. */
static void check_elements(const struct type *type, ptl_op_t op, const unsigned char *got, const unsigned char *wanted,
                           size_t length)
{
    bool computed = op == PTL_SUM || op == PTL_DIFF || op == PTL_PROD;
    for (size_t at = 0; at < length; at += part_size(type))
        if (memcmp(got + at, wanted + at, significant_size(type)) != 0 &&
            !(computed && is_nan(type->part, got + at) && is_nan(type->part, wanted + at)))
            fail("operation %d on %s differs from C's at byte %zu", op, type->name, at);
}

/* The operands of conditional swaps lie here, one for each element. */
static unsigned char operands[16 * KIB], before[16 * KIB + 16], after[16 * KIB + 16];

static void try_pair(ptl_op_t op, ptl_datatype_t datatype, size_t length, size_t shift, bool fetch)
{
    const struct type *type = &types[datatype];
    bool swap = op >= PTL_SWAP && op <= PTL_MSWAP;
    size_t step = swap && op != PTL_SWAP ? type->size : length;
    random_elements(type, before, length);
    random_elements(type, source + shift, length);
    random_elements(type, operands, length);
    memcpy(after, before, length);
    for (size_t at = 0; at < length; at += type->size) {
        if (draw(3) == 0)
            memcpy(operands + at, before + at, type->size);
        type->reference(op, after + at, source + shift + at, operands + at);
    }
    TARGET *(unsigned char *)mempcpy(remote + shift, before, length) = 0x5a;
    INITIATOR {
        ptlx_op_t request = OP(.kind = swap ? PTLX_SWAP : fetch ? PTLX_FETCH_ATOMIC : PTLX_ATOMIC, .operation = op,
                               .datatype = datatype, .length = step);
        for (size_t at = 0; at < length; at += step) {
            request.put_offset = request.get_offset = request.remote_offset = shift + at;
            request.operand = operands + at;
            OK(issue(request));
        }
        for (size_t events = 2 * (length / step); events > 0; events--) {
            ptl_event_t event;
            OK(PtlEQWait(initiator_eq, &event));
            EQUAL(event.ni_fail_type, PTL_NI_OK);
        }
        SAME(sink + shift, before, request.kind == PTLX_ATOMIC ? 0 : length);
    }
    TARGET {
        OK(PtlAtomicSync());
        check_elements(type, op, remote + shift, after, length);
        EQUAL(remote[shift + length], 0x5a);
    }
}

CASE(every_operation_on_every_type_is_exact, 0)
{
    int valid = 0;
    TARGET post(.options = PTL_ME_EVENT_COMM_DISABLE);
    for (ptl_datatype_t datatype = 0; datatype < PTL_DATATYPE_LAST; datatype++) {
        for (ptl_op_t op = 0; op < PTL_OP_LAST; op++) {
            size_t size = types[datatype].size;
            bool allowed = types[datatype].reference(op, after, before, operands);
            bool swap = op >= PTL_SWAP && op <= PTL_MSWAP;
            for (ptlx_op_kind_t kind = PTLX_ATOMIC; kind <= PTLX_SWAP; kind++)
                if (!allowed || swap != (kind == PTLX_SWAP))
                    INVALID(issue(OP(.kind = kind, .operation = op, .datatype = datatype, .length = size,
                                     .operand = operands)));
            if (!allowed)
                continue;
            valid++;
            try_pair(op, datatype, swap && op != PTL_SWAP ? 100 * size : limits.max_fetch_atomic_size, 0, op % 2);
            try_pair(op, datatype, (1 + draw(3)) * size, 1 + draw(7), op % 2 == 0);
        }
    }
    EQUAL(valid, 8 * 19 + 3 * 12 + 3 * 6);
}

CASE(a_truncated_atomic_takes_whole_elements, 0)
{
    TARGET post(.length = 20);
    INITIATOR {
        EQUAL(succeeds(.kind = PTLX_ATOMIC, .length = 32).mlength, 16);
        EQUAL(succeeds(.kind = PTLX_FETCH_ATOMIC, .length = 8, .remote_offset = 16).mlength, 0);
    }
    TARGET {
        expect(target_eq, PTL_EVENT_ATOMIC, .rlength = 32, .mlength = 16);
        expect(target_eq, PTL_EVENT_FETCH_ATOMIC, .mlength = 0);
        SAME(remote, pattern, 16);
        FILLED(remote + 16, 0, 16);
    }
}

CASE(a_fetch_may_overwrite_its_own_source, 0)
{
    TARGET post(.options = PTL_ME_EVENT_COMM_DISABLE);
    INITIATOR {
        succeeds(OF_KIND(PTLX_SWAP), .get_md = source_md, .length = limits.max_fetch_atomic_size);
        FILLED(source, 0, limits.max_fetch_atomic_size);
    }
    TARGET SAME(remote, pattern, limits.max_fetch_atomic_size);
}

/* Every rank draws tickets from one counter, the target itself included. */
CASE(rule19_atomics_are_indivisible, CROWD | BOTH_ADDRESSES)
{
    enum { TICKETS = 2000 };
    uint64_t *tickets = (uint64_t *)sink, total = (uint64_t)ranks * TICKETS;
    ptl_handle_ct_t ct = new_ct();
    ptl_handle_md_t one = new_md(.eq_handle = PTL_EQ_NONE);
    ptl_handle_md_t drawn = new_md(.start = sink, .eq_handle = PTL_EQ_NONE, .ct_handle = ct,
                                   .options = PTL_MD_EVENT_CT_REPLY);
    *(uint64_t *)source = 1;
    TARGET post(.options = PTL_ME_EVENT_COMM_DISABLE);
    EVERYONE {
        for (size_t i = 0; i < TICKETS; i++)
            launch(.kind = PTLX_FETCH_ATOMIC, .put_md = one, .get_md = drawn, .get_offset = 8 * i);
        expect_count(ct, TICKETS, 0);
        for (size_t i = 0; i < TICKETS; i++) {
            CHECK(i == 0 || tickets[i] > tickets[i - 1]);
            board[0] += tickets[i];
        }
    }
    EQUAL(board[0], total * (total - 1) / 2);
    TARGET EQUAL(*(uint64_t *)remote, total);
}

/* The initiator writes words of equal bytes while the target's own loads watch, and
 * reads words of equal bytes that the target's own stores keep changing. */
CASE(rule19_aligned_words_do_not_tear, APART)
{
    enum { ROUNDS = 10000 };
    static const uint64_t ones = 0x0101010101010101;
    volatile uint64_t *watched = (uint64_t *)remote, *changing = watched + 3;
    TARGET post(.options = PTL_ME_EVENT_COMM_DISABLE);
    if (is_initiator) {
        ptl_handle_ct_t ct = new_ct();
        ptl_handle_md_t from = new_md(.eq_handle = PTL_EQ_NONE);
        ptl_handle_md_t to = new_md(.start = sink, .eq_handle = PTL_EQ_NONE, .ct_handle = ct,
                                    .options = PTL_MD_EVENT_CT_REPLY);
        for (size_t i = 0; i < 256; i++)
            ((uint64_t *)source)[i] = i * ones;
        for (size_t i = 0; i < ROUNDS; i++) {
            for (size_t word = 0; word < 3; word++)
                launch(.put_md = from, .put_offset = i % 256 * 8, .remote_offset = 8 * word, .length = 8 >> word,
                       .ack_req = PTL_NO_ACK_REQ);
            launch(.kind = PTLX_GET, .get_md = to, .get_offset = 8 * i, .remote_offset = 24);
        }
        expect_count(ct, ROUNDS, 0);
        board[0] = 1;
        for (size_t i = 0; i < ROUNDS; i++)
            EQUAL(((uint64_t *)sink)[i], sink[8 * i] * ones);
    }
    for (uint64_t i = 0; is_target && !board[0]; i++) {
        *changing = i % 256 * ones;
        uint64_t word = watched[i % 3];
        EQUAL(word, word % 256 * (ones >> (64 - (64 >> i % 3))));
    }
}
