"""Fixtures shared by every pytest module."""

import os
from pathlib import Path

import pytest

# A test that takes the `nal` fixture runs once for each of these.
NALS = ["shm", "tcp", "udp"]

ROOT = Path(__file__).resolve().parent.parent

# Nothing that a test starts may use another interface, or the developer's settings or key.
for name in [name for name in os.environ if name.startswith("PTL_")]:
    del os.environ[name]
os.environ["PTL_IFACE_NAME"] = "lo"
os.environ["PTL_KEY"] = os.urandom(16).hex()


@pytest.fixture(scope="session")
def source_dir():
    """The top of the repository."""
    return ROOT


@pytest.fixture(scope="session")
def build_dir():
    """The CMake build tree, with libraries in lib/ and programs in bin/."""
    path = Path(os.environ.get("PORTALS_BUILD_DIR", ROOT / "build")).resolve()
    if not (path / "lib" / "libportals.so").exists():
        pytest.fail(f"{path} holds no build: run make, or set PORTALS_BUILD_DIR")
    return path


@pytest.fixture(params=NALS)
def nal(request, monkeypatch):
    """The name of a NAL, which is also put in PTL_NALS for the test's duration."""
    monkeypatch.setenv("PTL_NALS", request.param)
    return request.param


def forbid_skip_in_ci(report):
    if report.skipped and os.environ.get("CI", "").strip().lower() == "true":
        report.outcome = "failed"
        report.longrepr = f"a skip is a failure in CI: {report.longrepr}"
    return report


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    forbid_skip_in_ci((yield).get_result())


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report():
    forbid_skip_in_ci((yield).get_result())
