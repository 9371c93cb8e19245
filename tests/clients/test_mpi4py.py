"""mpi4py's own tests, on Open MPI's Portals 4 components."""

import importlib.metadata
import re
import subprocess
import sys
from pathlib import Path

import pytest
from stacks import STACKS

MODULES = {"p2p": "test_p2p_", "collectives": "test_cco_", "rma": "test_rma|test_win"}

# Tests that meet one of Open MPI's own faults. docs/clients.md describes each.
EXCLUDED = {
    "mtl": ["*.testAlltoallwBottom"],
    "mtl+coll": ["*.testAlltoallwBottom", "*_buf.*.testScatter", "*.testBcastTypeIndexed"],
    "btl": [],
}


@pytest.fixture(scope="module")
def suite(openmpi):
    """The tests from the source package that matches the installed wheel."""
    version = importlib.metadata.version("mpi4py")
    cache = openmpi.parent
    top = cache / f"mpi4py-{version}"
    if not (top / "ready").exists():
        fetch = ["download", "--quiet", "--no-deps", "--no-binary=mpi4py", f"--dest={cache}", f"mpi4py=={version}"]
        subprocess.run([sys.executable, "-m", "pip", *fetch], check=True, timeout=600)
        subprocess.run(["tar", "-xf", f"{top}.tar.gz", "-C", cache], check=True, timeout=600)
        (top / "ready").touch()
    return top / "test/main.py"


@pytest.fixture(scope="module")
def python(openmpi, mpi_program):
    shim = mpi_program(openmpi / "bin/mpicc", "-shared", "-fPIC", Path(__file__).with_name("with_status.c"))
    return ["env", f"LD_PRELOAD={shim}", sys.executable]


@pytest.mark.parametrize(
    ("stack", "group"),
    [*((stack, group) for stack in ["mtl", "btl"] for group in MODULES), ("mtl+coll", "collectives")],
)
def test_suite(cluster, openmpi, python, suite, stack, group):
    options = ["--verbose", "--failfast", "--no-numpy", "--no-threads", "-i", MODULES[group]]
    options += [word for pattern in EXCLUDED[stack] for word in ("-x", pattern)]
    done = cluster.mpirun(openmpi / "bin/mpirun", 2, STACKS[stack], *python, suite, *options)
    assert done.returncode == 0, done.stdout
    ran = re.findall(r"Ran (\d+) tests", done.stdout)
    assert len(ran) == 2 and int(ran[0]) > 50, done.stdout
