"""The API's constants, as enums and flags. The headers say what each means."""

import enum

from . import raw


class Code(enum.IntEnum):
    """What a call of the library returned."""

    OK = raw.PTL_OK
    ARG_INVALID = raw.PTL_ARG_INVALID
    CT_NONE_REACHED = raw.PTL_CT_NONE_REACHED
    EQ_DROPPED = raw.PTL_EQ_DROPPED
    EQ_EMPTY = raw.PTL_EQ_EMPTY
    FAIL = raw.PTL_FAIL
    IGNORED = raw.PTL_IGNORED
    IN_USE = raw.PTL_IN_USE
    LIST_TOO_LONG = raw.PTL_LIST_TOO_LONG
    NO_INIT = raw.PTL_NO_INIT
    NO_SPACE = raw.PTL_NO_SPACE
    PID_IN_USE = raw.PTL_PID_IN_USE
    PT_FULL = raw.PTL_PT_FULL
    PT_EQ_NEEDED = raw.PTL_PT_EQ_NEEDED
    PT_IN_USE = raw.PTL_PT_IN_USE
    ABORTED = raw.PTL_ABORTED
    INTERRUPTED = raw.PTL_INTERRUPTED


class Fail(enum.IntEnum):
    """How an operation ended."""

    OK = raw.PTL_NI_OK
    UNDELIVERABLE = raw.PTL_NI_UNDELIVERABLE
    DROPPED = raw.PTL_NI_DROPPED
    PT_DISABLED = raw.PTL_NI_PT_DISABLED
    PERM_VIOLATION = raw.PTL_NI_PERM_VIOLATION
    OP_VIOLATION = raw.PTL_NI_OP_VIOLATION
    NO_MATCH = raw.PTL_NI_NO_MATCH
    SEGV = raw.PTL_NI_SEGV


class EventType(enum.IntEnum):
    """What an event reports."""

    GET = raw.PTL_EVENT_GET
    GET_OVERFLOW = raw.PTL_EVENT_GET_OVERFLOW
    PUT = raw.PTL_EVENT_PUT
    PUT_OVERFLOW = raw.PTL_EVENT_PUT_OVERFLOW
    ATOMIC = raw.PTL_EVENT_ATOMIC
    ATOMIC_OVERFLOW = raw.PTL_EVENT_ATOMIC_OVERFLOW
    FETCH_ATOMIC = raw.PTL_EVENT_FETCH_ATOMIC
    FETCH_ATOMIC_OVERFLOW = raw.PTL_EVENT_FETCH_ATOMIC_OVERFLOW
    REPLY = raw.PTL_EVENT_REPLY
    SEND = raw.PTL_EVENT_SEND
    ACK = raw.PTL_EVENT_ACK
    PT_DISABLED = raw.PTL_EVENT_PT_DISABLED
    LINK = raw.PTL_EVENT_LINK
    AUTO_UNLINK = raw.PTL_EVENT_AUTO_UNLINK
    AUTO_FREE = raw.PTL_EVENT_AUTO_FREE
    SEARCH = raw.PTL_EVENT_SEARCH
    LOW_WATER = raw.PTLX_EVENT_LOW_WATER


class Op(enum.IntEnum):
    """What an atomic does to each element of its target."""

    MIN = raw.PTL_MIN
    MAX = raw.PTL_MAX
    SUM = raw.PTL_SUM
    PROD = raw.PTL_PROD
    LOR = raw.PTL_LOR
    LAND = raw.PTL_LAND
    BOR = raw.PTL_BOR
    BAND = raw.PTL_BAND
    LXOR = raw.PTL_LXOR
    BXOR = raw.PTL_BXOR
    SWAP = raw.PTL_SWAP
    CSWAP = raw.PTL_CSWAP
    CSWAP_NE = raw.PTL_CSWAP_NE
    CSWAP_LE = raw.PTL_CSWAP_LE
    CSWAP_LT = raw.PTL_CSWAP_LT
    CSWAP_GE = raw.PTL_CSWAP_GE
    CSWAP_GT = raw.PTL_CSWAP_GT
    MSWAP = raw.PTL_MSWAP
    DIFF = raw.PTL_DIFF


class Datatype(enum.IntEnum):
    """The type of an atomic's elements."""

    INT8 = raw.PTL_INT8_T
    UINT8 = raw.PTL_UINT8_T
    INT16 = raw.PTL_INT16_T
    UINT16 = raw.PTL_UINT16_T
    INT32 = raw.PTL_INT32_T
    UINT32 = raw.PTL_UINT32_T
    FLOAT = raw.PTL_FLOAT
    INT64 = raw.PTL_INT64_T
    UINT64 = raw.PTL_UINT64_T
    DOUBLE = raw.PTL_DOUBLE
    FLOAT_COMPLEX = raw.PTL_FLOAT_COMPLEX
    DOUBLE_COMPLEX = raw.PTL_DOUBLE_COMPLEX
    LONG_DOUBLE = raw.PTL_LONG_DOUBLE
    LONG_DOUBLE_COMPLEX = raw.PTL_LONG_DOUBLE_COMPLEX


class Ack(enum.IntEnum):
    """The acknowledgement that a put asks for: none, an event and a count, a count, or a count of one."""

    NONE = raw.PTL_NO_ACK_REQ
    FULL = raw.PTL_ACK_REQ
    CT = raw.PTL_CT_ACK_REQ
    OC = raw.PTL_OC_ACK_REQ


class ListKind(enum.IntEnum):
    """One of a portal's two lists."""

    PRIORITY = raw.PTL_PRIORITY_LIST
    OVERFLOW = raw.PTL_OVERFLOW_LIST


class OpKind(enum.IntEnum):
    """The `kind` of an operation in a batch."""

    PUT = raw.PTLX_PUT
    GET = raw.PTLX_GET
    ATOMIC = raw.PTLX_ATOMIC
    FETCH_ATOMIC = raw.PTLX_FETCH_ATOMIC
    SWAP = raw.PTLX_SWAP


class Register(enum.IntEnum):
    """One of an NI's status registers."""

    DROP_COUNT = raw.PTL_SR_DROP_COUNT
    PERMISSION_VIOLATIONS = raw.PTL_SR_PERMISSION_VIOLATIONS
    OPERATION_VIOLATIONS = raw.PTL_SR_OPERATION_VIOLATIONS


class Feature(enum.IntFlag):
    """The bits of `Limits.features`."""

    TARGET_BIND_INACCESSIBLE = raw.PTL_TARGET_BIND_INACCESSIBLE
    TOTAL_DATA_ORDERING = raw.PTL_TOTAL_DATA_ORDERING
    COHERENT_ATOMICS = raw.PTL_COHERENT_ATOMICS


class PortalOption(enum.IntFlag):
    """Options of a portal."""

    ONLY_USE_ONCE = raw.PTL_PT_ONLY_USE_ONCE
    FLOWCTRL = raw.PTL_PT_FLOWCTRL
    ONLY_TRUNCATE = raw.PTL_PT_ONLY_TRUNCATE
    MATCH_UNORDERED = raw.PTL_PT_MATCH_UNORDERED
    ALLOC_DISABLED = raw.PTL_PT_ALLOC_DISABLED


class MDOption(enum.IntFlag):
    """Options of a memory descriptor."""

    EVENT_CT_SEND = raw.PTL_MD_EVENT_CT_SEND
    EVENT_CT_REPLY = raw.PTL_MD_EVENT_CT_REPLY
    EVENT_CT_ACK = raw.PTL_MD_EVENT_CT_ACK
    UNORDERED = raw.PTL_MD_UNORDERED
    EVENT_SUCCESS_DISABLE = raw.PTL_MD_EVENT_SUCCESS_DISABLE
    VOLATILE = raw.PTL_MD_VOLATILE
    EVENT_SEND_DISABLE = raw.PTL_MD_EVENT_SEND_DISABLE
    UNRELIABLE = raw.PTL_MD_UNRELIABLE
    EVENT_CT_BYTES = raw.PTL_MD_EVENT_CT_BYTES


class EntryOption(enum.IntFlag):
    """Options of a list or match entry."""

    OP_PUT = raw.PTL_ME_OP_PUT
    OP_GET = raw.PTL_ME_OP_GET
    USE_ONCE = raw.PTL_ME_USE_ONCE
    UNEXPECTED_HDR_DISABLE = raw.PTL_ME_UNEXPECTED_HDR_DISABLE
    IS_ACCESSIBLE = raw.PTL_ME_IS_ACCESSIBLE
    EVENT_LINK_DISABLE = raw.PTL_ME_EVENT_LINK_DISABLE
    EVENT_COMM_DISABLE = raw.PTL_ME_EVENT_COMM_DISABLE
    EVENT_FLOWCTRL_DISABLE = raw.PTL_ME_EVENT_FLOWCTRL_DISABLE
    EVENT_SUCCESS_DISABLE = raw.PTL_ME_EVENT_SUCCESS_DISABLE
    EVENT_OVER_DISABLE = raw.PTL_ME_EVENT_OVER_DISABLE
    EVENT_UNLINK_DISABLE = raw.PTL_ME_EVENT_UNLINK_DISABLE
    EVENT_CT_COMM = raw.PTL_ME_EVENT_CT_COMM
    EVENT_CT_OVERFLOW = raw.PTL_ME_EVENT_CT_OVERFLOW
    EVENT_CT_BYTES = raw.PTL_ME_EVENT_CT_BYTES
    MANAGE_LOCAL = raw.PTL_ME_MANAGE_LOCAL
    NO_TRUNCATE = raw.PTL_ME_NO_TRUNCATE
    MAY_ALIGN = raw.PTL_ME_MAY_ALIGN
    LOCAL_INC_UH_RLENGTH = raw.PTL_ME_LOCAL_INC_UH_RLENGTH
    ACK_DISABLE = raw.PTL_ME_ACK_DISABLE
