"""The C API as it stands in portals4.h and portals4_ext.h, name for name.

Functions return their codes, and pointers are passed with `ctypes.byref`. Nothing here keeps
a buffer alive, and ctypes wraps an integer that does not fit. The headers say what each call does.
"""

import ctypes
from collections.abc import Callable
from ctypes import POINTER, c_char_p, c_int, c_ubyte, c_uint, c_uint32, c_uint64, c_void_p
from typing import Any

from ._library import library

# ---- Constants ----

PTL_MAJOR_VERSION = 4
PTL_MINOR_VERSION = 3
PTL_OK = 0
PTL_ARG_INVALID = 1
PTL_CT_NONE_REACHED = 2
PTL_EQ_DROPPED = 3
PTL_EQ_EMPTY = 4
PTL_FAIL = 5
PTL_IGNORED = 6
PTL_IN_USE = 7
PTL_LIST_TOO_LONG = 8
PTL_NO_INIT = 9
PTL_NO_SPACE = 10
PTL_PID_IN_USE = 11
PTL_PT_FULL = 12
PTL_PT_EQ_NEEDED = 13
PTL_PT_IN_USE = 14
PTL_ABORTED = 15
PTL_INTERRUPTED = 16
PTL_STATUS_LAST = PTL_INTERRUPTED + 1
PTL_IOVEC = 0x1
PTL_EQ_NONE = 0x3FFFFFFF
PTL_CT_NONE = 0x5FFFFFFF
PTL_INVALID_HANDLE = 0xFFFFFFFF
PTL_IFACE_DEFAULT = 0xFFFFFFFF
PTL_PID_ANY = 0xFFFF
PTL_PID_MAX = 1024
PTL_NID_ANY = 0xFFFF
PTL_UID_ANY = 0xFFFFFFFF
PTL_PT_ANY = 0xFFFFFFFF
PTL_RANK_ANY = 0xFFFFFFFF
PTL_TIME_FOREVER = 0xFFFFFFFF
PTL_SIZE_MAX = 0xFFFFFFFFFFFFFFFF
PTL_NI_MATCHING = 0x1
PTL_NI_NO_MATCHING = 0x2
PTL_NI_LOGICAL = 0x4
PTL_NI_PHYSICAL = 0x8
PTL_NI_INIT_OPTIONS_MASK = 0xF
PTL_NI_OK = 0
PTL_NI_UNDELIVERABLE = 1
PTL_NI_DROPPED = 2
PTL_NI_PT_DISABLED = 3
PTL_NI_PERM_VIOLATION = 4
PTL_NI_OP_VIOLATION = 5
PTL_NI_NO_MATCH = 6
PTL_NI_SEGV = 7
PTL_TARGET_BIND_INACCESSIBLE = 0x1
PTL_TOTAL_DATA_ORDERING = 0x2
PTL_COHERENT_ATOMICS = 0x4
PTL_SR_DROP_COUNT = 0
PTL_SR_PERMISSION_VIOLATIONS = 1
PTL_SR_OPERATION_VIOLATIONS = 2
PTL_SR_LAST = 3
PTL_PT_ONLY_USE_ONCE = 0x1
PTL_PT_FLOWCTRL = 0x2
PTL_PT_ONLY_TRUNCATE = 0x4
PTL_PT_MATCH_UNORDERED = 0x8
PTL_PT_ALLOC_DISABLED = 0x10
PTL_PT_ALLOC_OPTIONS_MASK = 0x1F
PTL_MD_EVENT_CT_SEND = 0x2
PTL_MD_EVENT_CT_REPLY = 0x4
PTL_MD_EVENT_CT_ACK = 0x8
PTL_MD_UNORDERED = 0x10
PTL_MD_EVENT_SUCCESS_DISABLE = 0x20
PTL_MD_VOLATILE = 0x40
PTL_MD_EVENT_SEND_DISABLE = 0x80
PTL_MD_UNRELIABLE = 0x100
PTL_MD_EVENT_CT_BYTES = 0x4000
PTL_MD_OPTIONS_MASK = 0x41FF
PTL_PRIORITY_LIST = 0
PTL_OVERFLOW_LIST = 1
PTL_SEARCH_ONLY = 0
PTL_SEARCH_DELETE = 1
PTL_ME_OP_PUT = 0x2
PTL_ME_OP_GET = 0x4
PTL_ME_USE_ONCE = 0x8
PTL_ME_UNEXPECTED_HDR_DISABLE = 0x10
PTL_ME_IS_ACCESSIBLE = 0x20
PTL_ME_EVENT_LINK_DISABLE = 0x40
PTL_ME_EVENT_COMM_DISABLE = 0x80
PTL_ME_EVENT_FLOWCTRL_DISABLE = 0x100
PTL_ME_EVENT_SUCCESS_DISABLE = 0x200
PTL_ME_EVENT_OVER_DISABLE = 0x400
PTL_ME_EVENT_UNLINK_DISABLE = 0x800
PTL_ME_EVENT_CT_COMM = 0x1000
PTL_ME_EVENT_CT_OVERFLOW = 0x2000
PTL_ME_EVENT_CT_BYTES = 0x4000
PTL_ME_MANAGE_LOCAL = 0x8000
PTL_ME_NO_TRUNCATE = 0x10000
PTL_ME_MAY_ALIGN = 0x20000
PTL_ME_LOCAL_INC_UH_RLENGTH = 0x40000
PTL_ME_ACK_DISABLE = 0x80000
PTL_ME_APPEND_OPTIONS_MASK = 0xFFFFF
PTL_LE_OP_PUT = PTL_ME_OP_PUT
PTL_LE_OP_GET = PTL_ME_OP_GET
PTL_LE_USE_ONCE = PTL_ME_USE_ONCE
PTL_LE_UNEXPECTED_HDR_DISABLE = PTL_ME_UNEXPECTED_HDR_DISABLE
PTL_LE_IS_ACCESSIBLE = PTL_ME_IS_ACCESSIBLE
PTL_LE_EVENT_LINK_DISABLE = PTL_ME_EVENT_LINK_DISABLE
PTL_LE_EVENT_COMM_DISABLE = PTL_ME_EVENT_COMM_DISABLE
PTL_LE_EVENT_FLOWCTRL_DISABLE = PTL_ME_EVENT_FLOWCTRL_DISABLE
PTL_LE_EVENT_SUCCESS_DISABLE = PTL_ME_EVENT_SUCCESS_DISABLE
PTL_LE_EVENT_OVER_DISABLE = PTL_ME_EVENT_OVER_DISABLE
PTL_LE_EVENT_UNLINK_DISABLE = PTL_ME_EVENT_UNLINK_DISABLE
PTL_LE_EVENT_CT_COMM = PTL_ME_EVENT_CT_COMM
PTL_LE_EVENT_CT_OVERFLOW = PTL_ME_EVENT_CT_OVERFLOW
PTL_LE_EVENT_CT_BYTES = PTL_ME_EVENT_CT_BYTES
PTL_LE_ACK_DISABLE = PTL_ME_ACK_DISABLE
PTL_LE_APPEND_OPTIONS_MASK = 0x87FFF
PTL_NO_ACK_REQ = 0
PTL_ACK_REQ = 1
PTL_CT_ACK_REQ = 2
PTL_OC_ACK_REQ = 3
PTL_MIN = 0
PTL_MAX = 1
PTL_SUM = 2
PTL_PROD = 3
PTL_LOR = 4
PTL_LAND = 5
PTL_BOR = 6
PTL_BAND = 7
PTL_LXOR = 8
PTL_BXOR = 9
PTL_SWAP = 10
PTL_CSWAP = 11
PTL_CSWAP_NE = 12
PTL_CSWAP_LE = 13
PTL_CSWAP_LT = 14
PTL_CSWAP_GE = 15
PTL_CSWAP_GT = 16
PTL_MSWAP = 17
PTL_DIFF = 18
PTL_OP_LAST = 19
PTL_INT8_T = 0
PTL_UINT8_T = 1
PTL_INT16_T = 2
PTL_UINT16_T = 3
PTL_INT32_T = 4
PTL_UINT32_T = 5
PTL_FLOAT = 6
PTL_INT64_T = 7
PTL_UINT64_T = 8
PTL_DOUBLE = 9
PTL_FLOAT_COMPLEX = 10
PTL_DOUBLE_COMPLEX = 11
PTL_LONG_DOUBLE = 12
PTL_LONG_DOUBLE_COMPLEX = 13
PTL_DATATYPE_LAST = 14
PTL_EVENT_GET = 0
PTL_EVENT_GET_OVERFLOW = 1
PTL_EVENT_PUT = 2
PTL_EVENT_PUT_OVERFLOW = 3
PTL_EVENT_ATOMIC = 4
PTL_EVENT_ATOMIC_OVERFLOW = 5
PTL_EVENT_FETCH_ATOMIC = 6
PTL_EVENT_FETCH_ATOMIC_OVERFLOW = 7
PTL_EVENT_REPLY = 8
PTL_EVENT_SEND = 9
PTL_EVENT_ACK = 10
PTL_EVENT_PT_DISABLED = 11
PTL_EVENT_LINK = 12
PTL_EVENT_AUTO_UNLINK = 13
PTL_EVENT_AUTO_FREE = 14
PTL_EVENT_SEARCH = 15
PTLX_PUT = 0
PTLX_GET = 1
PTLX_ATOMIC = 2
PTLX_FETCH_ATOMIC = 3
PTLX_SWAP = 4
PTLX_MD_RETRY = 0x40000000
PTLX_EVENT_LOW_WATER = 16

# ---- Types ----

ptl_size_t = c_uint64
ptl_pt_index_t = c_uint32
ptl_match_bits_t = c_uint64
ptl_hdr_data_t = c_uint64
ptl_time_t = c_uint
ptl_interface_t = c_uint
ptl_nid_t = c_uint32
ptl_pid_t = c_uint32
ptl_rank_t = c_uint32
ptl_uid_t = c_uint32
ptl_handle_any_t = c_uint32
ptl_handle_ni_t = ptl_handle_any_t
ptl_handle_eq_t = ptl_handle_any_t
ptl_handle_ct_t = ptl_handle_any_t
ptl_handle_md_t = ptl_handle_any_t
ptl_handle_le_t = ptl_handle_any_t
ptl_handle_me_t = ptl_handle_any_t
ptl_ni_fail_t = c_ubyte
ptl_sr_value_t = c_int
ptl_list_t = c_ubyte
ptl_search_op_t = c_ubyte
ptl_ack_req_t = c_ubyte
ptl_op_t = c_ubyte
ptl_datatype_t = c_ubyte
ptl_event_kind_t = c_ubyte
ptlx_op_kind_t = c_ubyte
ptl_sr_index_t = c_uint


class _Phys(ctypes.Structure):
    _fields_ = (("nid", ptl_nid_t), ("pid", ptl_pid_t))


class ptl_process_t(ctypes.Union):
    _fields_ = (("rank", ptl_rank_t), ("phys", _Phys))


class ptl_iovec_t(ctypes.Structure):
    _fields_ = (("iov_base", c_void_p), ("iov_len", ptl_size_t))


class ptl_ni_limits_t(ctypes.Structure):
    _fields_ = (
        ("max_entries", c_int),
        ("max_unexpected_headers", c_int),
        ("max_mds", c_int),
        ("max_cts", c_int),
        ("max_eqs", c_int),
        ("max_pt_index", c_int),
        ("max_iovecs", c_int),
        ("max_list_size", c_int),
        ("max_triggered_ops", c_int),
        ("max_msg_size", ptl_size_t),
        ("max_atomic_size", ptl_size_t),
        ("max_fetch_atomic_size", ptl_size_t),
        ("max_waw_ordered_size", ptl_size_t),
        ("max_war_ordered_size", ptl_size_t),
        ("max_volatile_size", ptl_size_t),
        ("features", c_uint),
    )


class ptl_md_t(ctypes.Structure):
    _fields_ = (
        ("start", c_void_p),
        ("length", ptl_size_t),
        ("options", c_uint),
        ("eq_handle", ptl_handle_eq_t),
        ("ct_handle", ptl_handle_ct_t),
    )


class ptl_le_t(ctypes.Structure):
    _fields_ = (
        ("start", c_void_p),
        ("length", ptl_size_t),
        ("ct_handle", ptl_handle_ct_t),
        ("uid", ptl_uid_t),
        ("options", c_uint),
    )


class ptl_me_t(ctypes.Structure):
    _fields_ = (
        ("start", c_void_p),
        ("length", ptl_size_t),
        ("ct_handle", ptl_handle_ct_t),
        ("uid", ptl_uid_t),
        ("options", c_uint),
        ("match_id", ptl_process_t),
        ("match_bits", ptl_match_bits_t),
        ("ignore_bits", ptl_match_bits_t),
        ("min_free", ptl_size_t),
    )


class ptl_ct_event_t(ctypes.Structure):
    _fields_ = (("success", ptl_size_t), ("failure", ptl_size_t))


class ptl_event_t(ctypes.Structure):
    _fields_ = (
        ("start", c_void_p),
        ("user_ptr", c_void_p),
        ("hdr_data", ptl_hdr_data_t),
        ("match_bits", ptl_match_bits_t),
        ("rlength", ptl_size_t),
        ("mlength", ptl_size_t),
        ("remote_offset", ptl_size_t),
        ("initiator", ptl_process_t),
        ("uid", ptl_uid_t),
        ("pt_index", ptl_pt_index_t),
        ("type", ptl_event_kind_t),
        ("ptl_list", ptl_list_t),
        ("ni_fail_type", ptl_ni_fail_t),
        ("atomic_operation", ptl_op_t),
        ("atomic_type", ptl_datatype_t),
    )


class ptlx_op_t(ctypes.Structure):
    _fields_ = (
        ("put_offset", ptl_size_t),
        ("get_offset", ptl_size_t),
        ("length", ptl_size_t),
        ("target", ptl_process_t),
        ("match_bits", ptl_match_bits_t),
        ("remote_offset", ptl_size_t),
        ("user_ptr", c_void_p),
        ("hdr_data", ptl_hdr_data_t),
        ("operand", c_void_p),
        ("put_md", ptl_handle_md_t),
        ("get_md", ptl_handle_md_t),
        ("pt_index", ptl_pt_index_t),
        ("kind", ptlx_op_kind_t),
        ("ack_req", ptl_ack_req_t),
        ("operation", ptl_op_t),
        ("datatype", ptl_datatype_t),
    )


class ptlx_append_t(ctypes.Structure):
    _fields_ = (
        ("me", ptl_me_t),
        ("user_ptr", c_void_p),
        ("ni", ptl_handle_ni_t),
        ("pt_index", ptl_pt_index_t),
        ("handle", ptl_handle_any_t),
        ("ptl_list", ptl_list_t),
    )


# ---- Functions ----


def _declare(name: str, *parameters: Any, result: Any = c_int) -> Callable[..., Any]:
    function = library[name]
    function.argtypes, function.restype = parameters, result
    return function


# Runs of parameters that the calls share.
_LOCAL = (ptl_handle_md_t, ptl_size_t)
_TARGET = (ptl_process_t, ptl_pt_index_t, ptl_match_bits_t, ptl_size_t, c_void_p)
_PUT = (*_LOCAL, ptl_size_t, ptl_ack_req_t, *_TARGET, ptl_hdr_data_t)
_GET = (*_LOCAL, ptl_size_t, *_TARGET)
_FETCH = (*_LOCAL, *_GET, ptl_hdr_data_t)
_COMBINE = (ptl_op_t, ptl_datatype_t)
_PORTAL = (ptl_handle_ni_t, ptl_pt_index_t)
_TRIGGER = (ptl_handle_ct_t, ptl_size_t)

PtlHandleIsEqual = _declare("PtlHandleIsEqual", ptl_handle_any_t, ptl_handle_any_t)
PtlInit = _declare("PtlInit")
PtlFini = _declare("PtlFini", result=None)
PtlAbort = _declare("PtlAbort", result=None)
PtlNIInit = _declare(
    "PtlNIInit",
    ptl_interface_t,
    c_uint,
    ptl_pid_t,
    POINTER(ptl_ni_limits_t),
    POINTER(ptl_ni_limits_t),
    POINTER(ptl_handle_ni_t),
)
PtlNIFini = _declare("PtlNIFini", ptl_handle_ni_t)
PtlNIStatus = _declare("PtlNIStatus", ptl_handle_ni_t, ptl_sr_index_t, POINTER(ptl_sr_value_t))
PtlNIHandle = _declare("PtlNIHandle", ptl_handle_any_t, POINTER(ptl_handle_ni_t))
PtlSetMap = _declare("PtlSetMap", ptl_handle_ni_t, ptl_size_t, POINTER(ptl_process_t))
PtlGetMap = _declare("PtlGetMap", ptl_handle_ni_t, ptl_size_t, POINTER(ptl_process_t), POINTER(ptl_size_t))
PtlGetUid = _declare("PtlGetUid", ptl_handle_ni_t, POINTER(ptl_uid_t))
PtlGetId = _declare("PtlGetId", ptl_handle_ni_t, POINTER(ptl_process_t))
PtlGetPhysId = _declare("PtlGetPhysId", ptl_handle_ni_t, POINTER(ptl_process_t))
PtlPTAlloc = _declare("PtlPTAlloc", ptl_handle_ni_t, c_uint, ptl_handle_eq_t, ptl_pt_index_t, POINTER(ptl_pt_index_t))
PtlPTFree = _declare("PtlPTFree", *_PORTAL)
PtlPTDisable = _declare("PtlPTDisable", *_PORTAL)
PtlPTEnable = _declare("PtlPTEnable", *_PORTAL)
PtlMDBind = _declare("PtlMDBind", ptl_handle_ni_t, POINTER(ptl_md_t), POINTER(ptl_handle_md_t))
PtlMDRelease = _declare("PtlMDRelease", ptl_handle_md_t)
PtlLEAppend = _declare("PtlLEAppend", *_PORTAL, POINTER(ptl_le_t), ptl_list_t, c_void_p, POINTER(ptl_handle_le_t))
PtlMEAppend = _declare("PtlMEAppend", *_PORTAL, POINTER(ptl_me_t), ptl_list_t, c_void_p, POINTER(ptl_handle_me_t))
PtlLEUnlink = _declare("PtlLEUnlink", ptl_handle_le_t)
PtlMEUnlink = _declare("PtlMEUnlink", ptl_handle_me_t)
PtlLESearch = _declare("PtlLESearch", *_PORTAL, POINTER(ptl_le_t), ptl_search_op_t, c_void_p)
PtlMESearch = _declare("PtlMESearch", *_PORTAL, POINTER(ptl_me_t), ptl_search_op_t, c_void_p)
PtlCTAlloc = _declare("PtlCTAlloc", ptl_handle_ni_t, POINTER(ptl_handle_ct_t))
PtlCTFree = _declare("PtlCTFree", ptl_handle_ct_t)
PtlCTCancelTriggered = _declare("PtlCTCancelTriggered", ptl_handle_ct_t)
PtlCTGet = _declare("PtlCTGet", ptl_handle_ct_t, POINTER(ptl_ct_event_t))
PtlCTSet = _declare("PtlCTSet", ptl_handle_ct_t, ptl_ct_event_t)
PtlCTInc = _declare("PtlCTInc", ptl_handle_ct_t, ptl_ct_event_t)
PtlCTWait = _declare("PtlCTWait", ptl_handle_ct_t, ptl_size_t, POINTER(ptl_ct_event_t))
PtlCTPoll = _declare(
    "PtlCTPoll",
    POINTER(ptl_handle_ct_t),
    POINTER(ptl_size_t),
    c_uint,
    ptl_time_t,
    POINTER(ptl_ct_event_t),
    POINTER(c_uint),
)
PtlPut = _declare("PtlPut", *_PUT)
PtlGet = _declare("PtlGet", *_GET)
PtlAtomic = _declare("PtlAtomic", *_PUT, *_COMBINE)
PtlFetchAtomic = _declare("PtlFetchAtomic", *_FETCH, *_COMBINE)
PtlSwap = _declare("PtlSwap", *_FETCH, c_void_p, *_COMBINE)
PtlAtomicSync = _declare("PtlAtomicSync")
PtlStartBundle = _declare("PtlStartBundle", ptl_handle_ni_t)
PtlEndBundle = _declare("PtlEndBundle", ptl_handle_ni_t)
PtlEQAlloc = _declare("PtlEQAlloc", ptl_handle_ni_t, ptl_size_t, POINTER(ptl_handle_eq_t))
PtlEQFree = _declare("PtlEQFree", ptl_handle_eq_t)
PtlEQGet = _declare("PtlEQGet", ptl_handle_eq_t, POINTER(ptl_event_t))
PtlEQWait = _declare("PtlEQWait", ptl_handle_eq_t, POINTER(ptl_event_t))
PtlEQPoll = _declare("PtlEQPoll", POINTER(ptl_handle_eq_t), c_uint, ptl_time_t, POINTER(ptl_event_t), POINTER(c_uint))
PtlTriggeredPut = _declare("PtlTriggeredPut", *_PUT, *_TRIGGER)
PtlTriggeredGet = _declare("PtlTriggeredGet", *_GET, *_TRIGGER)
PtlTriggeredAtomic = _declare("PtlTriggeredAtomic", *_PUT, *_COMBINE, *_TRIGGER)
PtlTriggeredFetchAtomic = _declare("PtlTriggeredFetchAtomic", *_FETCH, *_COMBINE, *_TRIGGER)
PtlTriggeredSwap = _declare("PtlTriggeredSwap", *_FETCH, c_void_p, *_COMBINE, *_TRIGGER)
PtlTriggeredCTInc = _declare("PtlTriggeredCTInc", ptl_handle_ct_t, ptl_ct_event_t, *_TRIGGER)
PtlTriggeredCTSet = _declare("PtlTriggeredCTSet", ptl_handle_ct_t, ptl_ct_event_t, *_TRIGGER)
PtlTriggeredMEAppend = _declare(
    "PtlTriggeredMEAppend", *_PORTAL, POINTER(ptl_me_t), ptl_list_t, c_void_p, POINTER(ptl_handle_me_t), *_TRIGGER
)
PtlTriggeredMEUnlink = _declare("PtlTriggeredMEUnlink", ptl_handle_me_t, *_TRIGGER)
PtlXStart = _declare("PtlXStart", POINTER(ptlx_op_t))
PtlXSubmit = _declare("PtlXSubmit", POINTER(ptlx_op_t), ptl_size_t, POINTER(ptl_size_t))
PtlXAppend = _declare("PtlXAppend", POINTER(ptlx_append_t), ptl_size_t, POINTER(ptl_size_t))
PtlXEQTake = _declare(
    "PtlXEQTake", ptl_handle_eq_t, POINTER(ptl_event_t), ptl_size_t, ptl_size_t, ptl_time_t, POINTER(ptl_size_t)
)
PtlXEQArm = _declare("PtlXEQArm", ptl_handle_eq_t, POINTER(c_int))
PtlXCTArm = _declare("PtlXCTArm", ptl_handle_ct_t, ptl_size_t, POINTER(c_int))
PtlXPTLowWater = _declare("PtlXPTLowWater", *_PORTAL, ptl_list_t, ptl_size_t, c_void_p)
PtlXNIStat = _declare("PtlXNIStat", ptl_handle_ni_t, c_uint, POINTER(c_char_p), POINTER(c_uint64))
PtlXPeerNAL = _declare("PtlXPeerNAL", ptl_handle_ni_t, ptl_process_t, POINTER(c_char_p))
PtlXCodeName = _declare("PtlXCodeName", c_int, result=c_char_p)
PtlXEventName = _declare("PtlXEventName", ptl_event_kind_t, result=c_char_p)
PtlXFailName = _declare("PtlXFailName", ptl_ni_fail_t, result=c_char_p)
PtlXLastError = _declare("PtlXLastError", result=c_char_p)
