"""The installed package, outside the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest

MAPPED = "print(*{line.split()[-1] for line in open('/proc/self/maps') if 'libportals' in line})"


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "LD_LIBRARY_PATH")}
    return subprocess.run(
        command, cwd=cwd, env=environment, stdout=subprocess.PIPE, text=True, timeout=600, check=True
    ).stdout


@pytest.fixture(scope="module")
def home(source_dir, tmp_path_factory):
    """A folder with a wheel built from the source distribution, and an environment that holds only that."""
    pytest.importorskip("build")
    pytest.importorskip("scikit_build_core")
    home = tmp_path_factory.mktemp("package")
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", home, source_dir, cwd=home)
    run(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=home)
    install = ["--python", "venv/bin/python", "install", "--no-index", *home.glob("*.whl")]
    run(sys.executable, "-m", "pip", *install, cwd=home)
    return home


def test_the_wheel_holds_the_package_and_two_libraries(home):
    (wheel,) = home.glob("portals4-*-py3-none-linux_*.whl")
    names = [name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name]
    others = {name for name in names if not (name.startswith("portals/") and name.endswith(".py"))}
    assert others == {"portals/py.typed", "portals/lib/libportals.so.4", "portals/lib/libportals-engine.so"}


def test_it_works_with_nothing_else_installed(home, source_dir):
    shutil.copy(source_dir / "bindings/python/examples/hello.py", home)
    assert run("venv/bin/python", "hello.py", cwd=home).count("hello") == 2
    assert "1 MiB stream" in run("venv/bin/python", "-m", "portals.bench", "--rounds", "1", cwd=home)


def test_a_process_has_one_engine_whoever_loads_it_first(home, build_dir):
    theirs = f"import ctypes; ctypes.CDLL('{build_dir}/lib/libportals.so.4').PtlInit(); import portals; portals.NI()"
    ours = "import ctypes, portals; portals.NI(); assert ctypes.CDLL('libportals.so.4').PtlAtomicSync() == 0"
    for code, folder in ((theirs, build_dir), (ours, home)):
        paths = run("venv/bin/python", "-c", f"{code}; {MAPPED}", cwd=home).split()
        assert len(paths) == 2 and all(path.startswith(str(folder)) for path in paths)
