"""MPI jobs, on hosts that are network namespaces."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parent.parent / "hosts"))
from lab import PATH, Lab

# Only `make test-clients` builds Open MPI, and runs these.
collect_ignore_glob = [] if "PORTALS_OPENMPI" in os.environ else ["test_*.py"]

PATIENCE = 300
WARNINGS = ["-Wall", "-Wextra", "-Werror"]


class Cluster:
    """One host for shm, or two for tcp."""

    def __init__(self, lab, nal, libraries):
        self.nal, self.folder = nal, lab.folder
        self.hosts = {f"192.0.2.{n}": lab.host() for n in ([1] if nal == "shm" else [1, 2])}
        self.env = {
            **os.environ,
            "PATH": PATH,
            "LD_LIBRARY_PATH": str(libraries),
            "TMPDIR": str(lab.folder),
            "PTL_NALS": nal,
            "PTL_IFACE_NAME": "eth0",
            "PTL_KEY": "the lab's",
        }
        # A launcher's remote shell. Hosts need their own names, or it takes them for one.
        self.shell = lab.folder / "rsh"
        cases = "".join(f"{address}) holder={host.pid};;\n" for address, host in self.hosts.items())
        self.shell.write_text(
            '#!/bin/sh\nwhile [ "${1#-}" != "$1" ]; do shift; done\nhost=$1; shift\n'
            f"case $host in\n{cases}*) exit 1;;\nesac\n"
            'exec nsenter --target=$holder --net unshare --uts sh -c "hostname $host; $*"\n'
        )
        self.shell.chmod(0o755)

    def run(self, *command, **env):
        """Runs a launcher on the first host. If it hangs, it is asked to end its job."""
        if not shutil.which(command[0]):
            pytest.skip(f"{command[0]} is missing")
        address, host = next(iter(self.hosts.items()))
        launch = [*host.enter, self.shell, address, "exec " + shlex.join(map(str, command))]
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        with subprocess.Popen(
            launch, env={**self.env, **env}, cwd=self.folder, start_new_session=True, **options
        ) as job:
            try:
                output, _ = job.communicate(timeout=PATIENCE)
            except subprocess.TimeoutExpired:
                job.terminate()
                pytest.fail(f"the job timed out: {job.communicate(timeout=60)[0]}")
            finally:
                job.terminate()
        return subprocess.CompletedProcess(command, job.returncode, output)

    def slots(self, ranks):
        return ",".join(f"{address}:{-(-ranks // len(self.hosts))}" for address in self.hosts)

    def mpirun(self, launcher, ranks, parameters, *command):
        """Runs an Open MPI job. parameters are MCA's."""
        parameters = {
            "plm_rsh_agent": self.shell,
            "oob_tcp_if_include": "eth0",
            "btl_tcp_if_include": "eth0",
            "mpi_yield_when_idle": 1,
            "rtc_hwloc_vmhole": "none",
            **parameters,
        }
        flags = [word for name, value in parameters.items() for word in ("--mca", name, value)]
        flags += ["--allow-run-as-root", "--bind-to", "none", "--host", self.slots(ranks), "-n", ranks]
        return self.run(launcher, *flags, *command)

    def hydra(self, launcher, ranks, *command):
        """Runs an MPICH job."""
        flags = ["-launcher", "rsh", "-launcher-exec", self.shell, "-iface", "eth0", "-hosts", self.slots(ranks)]
        return self.run(launcher, *flags, "-n", ranks, *command, UCX_TLS="self,posix")


@pytest.fixture(params=["shm", "tcp"])
def cluster(request, build_dir, tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("job"), program=None)
    yield Cluster(lab, request.param, build_dir / "lib")
    lab.close()


@pytest.fixture(scope="session")
def openmpi():
    """The prefix of the Open MPI that has Portals 4 components."""
    return Path(os.environ["PORTALS_OPENMPI"])


@pytest.fixture(scope="session")
def mpi_program(source_dir, build_dir, tmp_path_factory):
    """Compiles sources with an MPI's compiler, against the library under test."""

    def compile_with(compiler, *sources):
        if not shutil.which(compiler):
            pytest.skip(f"{compiler} is missing")
        program = tmp_path_factory.mktemp("program") / "program"
        flags = ["-O2", "-g", *WARNINGS, f"-I{source_dir}/include", f"-L{build_dir}/lib", "-lportals"]
        subprocess.run([compiler, *sources, *flags, "-o", program], check=True, timeout=PATIENCE)
        return program

    return compile_with
