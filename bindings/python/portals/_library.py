"""Finds libportals. Loading it starts nothing: the engine comes with the first NI."""

import contextlib
import ctypes
import os

SONAME = "libportals.so.4"


def _is_ours(candidate: ctypes.CDLL) -> bool:
    return hasattr(candidate, "PtlXLastError")  # other implementations have the same soname


def _load() -> ctypes.CDLL:
    # A copy that the process already has, as under MPI, comes first, so that there is one engine.
    with contextlib.suppress(OSError):
        if _is_ours(loaded := ctypes.CDLL(SONAME, os.RTLD_NOLOAD)):
            return loaded
    packaged = os.path.join(os.path.dirname(__file__), "lib", SONAME)
    advice = "install the package with pip, or put the library's folder in LD_LIBRARY_PATH"
    try:
        found = ctypes.CDLL(packaged if os.path.exists(packaged) else SONAME)
    except OSError as error:
        raise ImportError(f"{error}: {advice}") from None
    if not _is_ours(found):
        raise ImportError(f"the {SONAME} that was found is another implementation's: {advice}")
    return found


library = _load()
