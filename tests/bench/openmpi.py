#!/usr/bin/env python3
"""Compares Open MPI on portals with the same Open MPI on its own transports.

Usage: openmpi.py [ROW]...
"""

import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import contenders
from contenders import RANKS, ROOT, SOURCES, Contender
from results import US, Row

ROUNDS, SECONDS = 5, 0.03
ROWS = ["pingpong:8", "pingpong:4K", "pingpong:1M", "stream:8", "stream:64K", "stream:1M", "stream:16M"]
OWN = {"shm": "vader", "tcp": "tcp"}


def compare(nal: str, command: list[str], libraries: Path) -> list[Row]:
    common = {"LD_LIBRARY_PATH": str(libraries), "OMPI_MCA_coll": "^portals4", "OMPI_MCA_oob_tcp_if_include": "lo"}
    ours = {"OMPI_MCA_pml": "cm", "OMPI_MCA_mtl": "portals4", "OMPI_MCA_btl": "self", "PTL_NALS": nal}
    theirs = {"OMPI_MCA_pml": "ob1", "OMPI_MCA_osc": "^portals4", "OMPI_MCA_btl": f"self,{OWN[nal]}"}
    field = [Contender(US, command, common | ours), Contender(OWN[nal], command, common | theirs)]
    rows = [Row(nal, name) for name in sys.argv[1:] or ROWS]
    with ExitStack() as stack:
        jobs = [stack.enter_context(contenders.start(contender, SECONDS)) for contender in field]
        for job in jobs:
            job.measure("barrier")
        for number in range(ROUNDS):
            for row in rows:
                for job in jobs[::-1] if number % 2 else jobs:
                    row.times.setdefault(job.name, []).append(job.measure(row.name)[0])
    return rows


def main() -> None:
    build = contenders.BUILD_DIR.resolve()
    prefix = subprocess.check_output([ROOT / "tests/clients/build-openmpi", build], text=True).strip()
    with tempfile.TemporaryDirectory() as folder:
        sources = [str(path) for path in [*SOURCES.glob("*.c"), *SOURCES.glob("mpi/*.c")]]
        contenders.run([f"{prefix}/bin/mpicc", "-O3", "-D_GNU_SOURCE", *sources, "-o", f"{folder}/perf"], {})
        command = [
            f"{prefix}/bin/mpiexec",
            "--allow-run-as-root",
            "--bind-to",
            "core",
            "-n",
            str(RANKS),
            f"{folder}/perf",
        ]
        for nal in OWN:
            for row in compare(nal, command, build / "lib"):
                times = "".join(f"{name:>9} {row.time(name) * 1e6:9.3f} us" for name in row.times)
                print(f"{nal} {row.name:12}{times}   ratio {row.ratio:.2f}")


if __name__ == "__main__":
    main()
