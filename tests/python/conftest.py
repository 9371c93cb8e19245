"""Runs the package from its source, over the libraries of the build tree."""

import contextlib
import ctypes
import os
import subprocess
import sys
import textwrap
from pathlib import Path
from types import SimpleNamespace

import pytest

ROOT = Path(__file__).resolve().parents[2]
SOURCE = ROOT / "bindings" / "python"
LIBRARIES = Path(os.environ.get("PORTALS_BUILD_DIR", ROOT / "build")).resolve() / "lib"

ctypes.CDLL(str(LIBRARIES / "libportals.so.4"))  # the package uses the copy that is loaded
sys.path.insert(0, str(SOURCE))

import portals  # noqa: E402


@pytest.fixture(autouse=True)
def children_find_the_package(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(SOURCE))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(LIBRARIES))
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture
def ni():
    """The only rank of a logical, matching NI."""
    with portals.NI(logical=True) as ni:
        ni.set_map([ni.phys_id])
        yield ni


@pytest.fixture
def connect(nal, monkeypatch):
    """Opens two interfaces of this process, which reach each other over the NAL as two processes would.

    The initiator is `ni`, with the queue `sent`. The target is `peer`, which the initiator calls `to`, with
    `portal` 0 and its queue `received`.
    """
    monkeypatch.setenv("PTL_IFACE_NAME", "lo,lo")
    with contextlib.ExitStack() as stack:

        def connect(logical=True, portal_options=0, **options):
            ni, peer = (stack.enter_context(portals.NI(iface=i, logical=logical, **options)) for i in (0, 1))
            for each in (ni, peer) if logical else ():
                each.set_map([ni.phys_id, peer.phys_id])
            received = peer.event_queue()
            portal = peer.portal(0, received, options=portal_options)
            return SimpleNamespace(
                ni=ni, peer=peer, to=peer.id, sent=ni.event_queue(), received=received, portal=portal
            )

        yield connect


@pytest.fixture
def pair(connect):
    return connect()


@pytest.fixture
def script(tmp_path):
    """Writes a script, and returns the command that runs it."""

    def script(text):
        path = tmp_path / "script.py"
        path.write_text("import os, signal, sys, threading, time\nimport portals\n" + textwrap.dedent(text))
        return [sys.executable, str(path)]

    return script


@pytest.fixture
def python(script):
    """Runs a script, which must succeed and leave stderr empty, and returns its output."""

    def python(text, *args):
        result = subprocess.run([*script(text), *map(str, args)], capture_output=True, text=True, timeout=120)
        assert (result.returncode, result.stderr) == (0, ""), result.stderr
        return result.stdout.strip()

    return python
