"""The command line. With mpi4py it runs itself under mpiexec, so that all contenders share two processes."""

import argparse
import importlib.util
import os
import shutil
import subprocess
import sys
import sysconfig

import portals

from .measure import measure

# Everything stays on this host. The environment may say otherwise.
LOCAL_SETTINGS = {
    "PTL_IFACE_NAME": "lo",
    "UCX_TLS": "self,sm",
    "FI_PROVIDER": "shm",
    "OMPI_MCA_btl": "^tcp,openib,ofi,uct",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "PRTE_MCA_oob_tcp_if_include": "lo",
    "HYDRA_IFACE": "lo",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_hwloc_default_binding_policy": "none",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
}


def _absent(name: str, why: str) -> None:
    print(f"{name} is left out: {why}.", file=sys.stderr)


def _find_mpiexec() -> str | None:
    """Returns the launcher for mpi4py, or says why there is none."""
    if not importlib.util.find_spec("mpi4py"):
        _absent("mpi4py", "it is not installed")
    elif mpiexec := shutil.which("mpiexec", path=sysconfig.get_path("scripts")) or shutil.which("mpiexec"):
        return mpiexec
    else:
        _absent("mpi4py", "there is no mpiexec on PATH")
    return None


def main() -> int:
    """Runs the benchmark, and returns the exit status."""
    parser = argparse.ArgumentParser(prog="python -m portals.bench", description=sys.modules[__package__].__doc__)
    parser.add_argument("--rounds", type=int, default=15, help="how often to time each contender (default: 15)")
    parser.add_argument("--no-mpi", action="store_true", help="leave mpi4py out")
    parser.add_argument("--json", action="store_true", help="print the results as JSON")
    parser.add_argument("--launched", action="store_true", help="this is one of two ranks that mpiexec has started")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    for name, value in LOCAL_SETTINGS.items():
        os.environ.setdefault(name, value)

    zmq = ["pyzmq"] if importlib.util.find_spec("zmq") else []
    if options.launched:
        from mpi4py import MPI

        if MPI.COMM_WORLD.size != 2:
            sys.exit("MPI does not see two ranks: put the mpiexec of mpi4py's own MPI first on PATH, or use --no-mpi")
        with portals.from_mpi(MPI.COMM_WORLD) as job:
            measure(job, ["portals", "mpi4py", *zmq], options.rounds, options.json)
        return 0
    if not zmq:
        _absent("pyzmq", "it is not installed")
    if not options.no_mpi and (mpiexec := _find_mpiexec()):
        # With `-m mpi4py`, an exception in one rank ends both.
        return subprocess.call(
            [mpiexec, "-n", "2", sys.executable, "-m", "mpi4py", "-m", __package__, "--launched", *sys.argv[1:]]
        )
    portals.run(measure, 2, ["portals", *zmq], options.rounds, options.json)
    return 0


if __name__ == "__main__":
    sys.exit(main())
