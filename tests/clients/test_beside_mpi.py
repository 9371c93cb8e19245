"""portals4_mpi.h and its example, under Debian's MPIs."""

from pathlib import Path

import pytest

OPENING = Path(__file__).with_name("opening.c")


@pytest.fixture(params=["openmpi", "mpich"])
def mpi(request):
    return request.param


def launch(cluster, mpi, ranks, program):
    if mpi == "mpich":
        done = cluster.hydra("mpiexec.mpich", ranks, program)
    else:
        done = cluster.mpirun("mpirun.openmpi", ranks, {"pml": "ob1", "btl": "self,tcp", "osc": "sm"}, program)
    assert done.returncode == 0, done.stdout
    return done.stdout


@pytest.mark.parametrize("ranks", [2, 4])
def test_the_stencil_agrees_with_plain_mpi(cluster, mpi, mpi_program, source_dir, ranks):
    program = mpi_program(f"mpicc.{mpi}", source_dir / "bindings/c/examples/stencil.c")
    assert f"on {ranks} ranks: Portals and MPI agree" in launch(cluster, mpi, ranks, program)


def test_ranks_and_refusals(cluster, mpi, mpi_program):
    launch(cluster, mpi, 4, mpi_program(f"mpicc.{mpi}", OPENING))


def test_the_header_is_also_cxx(mpi, mpi_program):
    assert mpi_program(f"mpicxx.{mpi}", "-DOMPI_SKIP_MPICXX", "-x", "c++", OPENING).exists()
