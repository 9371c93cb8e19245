"""Every kind of MPI call, on Open MPI's Portals 4 components."""

from pathlib import Path

import pytest
from stacks import STACKS

SOURCES = [Path(__file__).with_name(f"{name}.c") for name in ["workout", "messages", "collectives", "windows"]]

MESSAGES = ["sizes", "wildcards", "probes", "cancels", "flood"]
COLLECTIVES = ["collectives", "nonblocking_collectives"]
WINDOWS = ["fences", "locks", "dynamic_windows"]
PARTS = {
    "mtl+coll": [*MESSAGES, *COLLECTIVES, *WINDOWS, "swaps"],
    "btl": [*MESSAGES, *COLLECTIVES, *WINDOWS],  # osc/pt2pt deadlocks in swaps: see docs/clients.md
}


@pytest.fixture(scope="module")
def workout(openmpi, mpi_program):
    return mpi_program(openmpi / "bin/mpicc", *SOURCES)


@pytest.mark.parametrize("ranks", [2, 4, 8])
@pytest.mark.parametrize("stack", PARTS)
def test_workout(cluster, openmpi, workout, stack, ranks):
    done = cluster.mpirun(openmpi / "bin/mpirun", ranks, STACKS[stack], workout, cluster.nal, *PARTS[stack])
    print(done.stdout)
    assert done.returncode == 0
    assert done.stdout.count(" passed in ") == len(PARTS[stack])
