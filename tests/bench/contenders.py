"""The libraries that are compared: how each is installed, built and kept running."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

ROOT = Path(__file__).resolve().parents[2]
SOURCES = ROOT / "bindings" / "c" / "perf"
BUILD_DIR = Path(os.environ.get("PORTALS_BUILD_DIR", ROOT / "build"))
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "portals-bench"
RANKS = 2
EXIT_SECONDS = 10

# The conda-forge packages of each MPI, and those whose versions are reported.
PACKAGES = {"openmpi": ["openmpi=5", "ucx"], "mpich": ["mpich>=4.3", "libfabric"]}

# Settings of these libraries in the caller's environment would change a peer unseen.
PEER_PREFIXES = ("OMPI_", "PRTE_", "PMIX_", "UCX_", "FI_", "MPIR_", "MPICH_", "HYDRA_")

LOOPBACK = {
    "PTL_IFACE_NAME": "lo",
    "UCX_NET_DEVICES": "lo",
    "FI_TCP_IFACE": "lo",
    "OMPI_MCA_btl_tcp_if_include": "lo",
}
LAUNCH = {
    "openmpi": ["--allow-run-as-root", "--bind-to", "core", "--mca", "coll", "^ucc,hcoll"],
    "mpich": ["-iface", "lo", "-hosts", "127.0.0.1", "-launcher", "fork", "-bind-to", "core"],
}


class BenchError(Exception):
    """Something that the user can put right."""


@dataclass(frozen=True)
class Peer:
    mpi: str
    settings: dict[str, str]  # for every NAL
    by_nal: dict[str, dict[str, str]]


PEERS = {
    "ob1": Peer(
        "openmpi",
        {"OMPI_MCA_pml": "ob1", "OMPI_MCA_osc": "^ucx"},
        {"shm": {"OMPI_MCA_btl": "self,sm"}, "tcp": {"OMPI_MCA_btl": "self,tcp"}},
    ),
    "ucx": Peer(
        "openmpi",
        {
            "OMPI_MCA_pml": "ucx",
            "OMPI_MCA_osc": "ucx",
            "OMPI_MCA_btl": "self",
            "OMPI_MCA_opal_common_ucx_tls": "any",
            "OMPI_MCA_opal_common_ucx_devices": "any",
        },
        {"shm": {"UCX_TLS": "self,sm", "UCX_NET_DEVICES": "all"}, "tcp": {"UCX_TLS": "self,tcp"}},
    ),
    # NOLOCAL sends everything through libfabric, and not MPICH's own shared memory.
    "libfabric": Peer(
        "mpich",
        {"MPIR_CVAR_CH4_NETMOD": "ofi", "MPIR_CVAR_NOLOCAL": "1"},
        {"shm": {"FI_PROVIDER": "shm"}, "tcp": {"FI_PROVIDER": "tcp"}},
    ),
    "mpich": Peer("mpich", {"MPIR_CVAR_CH4_NETMOD": "ofi"}, {"shm": {"FI_PROVIDER": "shm"}}),
}


def environment(settings: dict[str, str]) -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if not name.startswith(PEER_PREFIXES)}
    return kept | LOOPBACK | settings


def run(command: list[str], settings: dict[str, str]) -> None:
    if subprocess.run(command, env=environment(settings), stdout=sys.stderr, check=False).returncode:
        raise BenchError(f"this failed: {' '.join(command)}")


def install(mpi: str) -> Path:
    """Returns the prefix that holds an MPI, and installs it there the first time."""
    prefix = CACHE / mpi
    if not (prefix / "bin" / "mpiexec").exists():
        micromamba = shutil.which("micromamba")
        if not micromamba:
            raise BenchError(
                "the peers come from conda-forge, so micromamba must be on PATH: "
                "see https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html"
            )
        print(f"installing {mpi} in {prefix}", file=sys.stderr)
        channel = ["--override-channels", "--channel", "conda-forge"]
        run([micromamba, "create", "-qy", "--prefix", str(prefix), *channel, *PACKAGES[mpi]], {})
    return prefix


def versions(mpi: str) -> dict[str, str]:
    names = {spec.split("=")[0].rstrip(">") for spec in PACKAGES[mpi]}
    installed = (path.name.rsplit("-", 2) for path in (install(mpi) / "conda-meta").glob("*.json"))
    return {name: version for name, version, _ in installed if name in names}


def build(mpi: str, build_dir: Path) -> Path:
    """Returns portals-perf built against an MPI, with the compiler that builds ours."""
    prefix = install(mpi)
    program = build_dir / "bench" / f"perf-{mpi}"
    inputs = [prefix / "bin" / "mpiexec", *SOURCES.rglob("*.[ch]")]
    if not program.exists() or program.stat().st_mtime < max(p.stat().st_mtime for p in inputs):
        program.parent.mkdir(exist_ok=True)
        sources = [str(path) for path in [*SOURCES.glob("*.c"), *SOURCES.glob("mpi/*.c")]]
        flags = ["-O3", "-D_GNU_SOURCE", "-Wall", "-Wextra", f"-Wl,-rpath,{prefix / 'lib'}"]
        compiler = os.environ.get("CC", "cc")
        run(
            [str(prefix / "bin" / "mpicc"), *flags, *sources, "-o", str(program)],
            {"OMPI_CC": compiler, "MPICH_CC": compiler},
        )
    return program


@dataclass(frozen=True)
class Contender:
    name: str
    command: list[str]
    settings: dict[str, str]
    ranks: int = RANKS


def ours(nal: str, build_dir: Path) -> Contender:
    program = build_dir / "bin" / "portals-perf"
    if not program.exists():
        raise BenchError(f"{program} is missing: run make first")
    return Contender("portals", [str(program)], {"PTL_NALS": nal})


def peer(name: str, nal: str, build_dir: Path) -> Contender:
    chosen = PEERS[name]
    launch = [str(install(chosen.mpi) / "bin" / "mpiexec"), *LAUNCH[chosen.mpi], "-n", str(RANKS)]
    program = str(build(chosen.mpi, build_dir))
    return Contender(name, [*launch, program], chosen.settings | chosen.by_nal[nal])


@dataclass
class Job:
    """A running contender, whose ranks sleep on their pipes until they get a row."""

    name: str
    pipes: list[IO[bytes]]
    output: IO[str]

    def measure(self, row: str) -> tuple[float, str]:
        """Returns the row's seconds per operation, and what carried it."""
        for pipe in self.pipes:
            pipe.write(f"{row}\n".encode())
        for line in self.output:
            if line.startswith("{"):
                result = json.loads(line)
                if result["unit"] != "seconds":
                    raise BenchError(f"{row} is not a time, so it has no ratio")
                return float(result["value"]), str(result["transport"])
            print(f"{self.name}: {line}", end="", file=sys.stderr)
        raise BenchError(f"{self.name} failed on {row}")


@contextmanager
def start(contender: Contender, seconds: float) -> Iterator[Job]:
    with tempfile.TemporaryDirectory(prefix="portals-bench-") as folder:
        pipes: list[IO[bytes]] = []
        for rank in range(contender.ranks):
            path = Path(folder) / f"rows.{rank}"
            os.mkfifo(path)
            pipes.append(path.open("r+b", buffering=0))  # read-write, so as not to wait for the rank
        process = subprocess.Popen(
            [*contender.command, "--json", f"--seconds={seconds}", f"--fifo={folder}/rows"],
            env=environment(contender.settings),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
        )
        assert process.stdout is not None
        with process:
            try:
                yield Job(contender.name, pipes, process.stdout)
                for pipe in pipes:
                    pipe.close()
                process.wait(EXIT_SECONDS)
            finally:
                process.terminate()
                for pipe in pipes:
                    pipe.close()
