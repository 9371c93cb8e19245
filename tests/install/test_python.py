"""Each way to get the Python package runs the README's example."""

import zipfile

import pytest
from newcomer import block

GREETINGS = "['rank 1 says hello', 'rank 0 says hello']\n"
MAPPED = "print(*{line.split()[-1] for line in open('/proc/self/maps') if 'libportals' in line})"


@pytest.fixture(scope="module")
def wheel(user, clone, venv):
    """A wheel, built from the source distribution."""
    user.run("python3 -m venv ~/builder\n. ~/builder/bin/activate\n" + block("docs/install.md", ".whl"), clone)
    (path,) = clone.glob("dist/portals4-*-py3-none-linux_*.whl")
    return path


@pytest.fixture(scope="module")
def python(user, wheel):
    """The Python of an environment that holds only the wheel, and has been moved."""
    user.run(f"python3 -m venv first && first/bin/pip install --no-index '{wheel}' && mv first moved")
    return user.home / "moved/bin/python"


def test_pip_install_from_a_clone(user, clone, venv):
    user.run(block("README.md", "pip install").splitlines()[1], clone)
    assert user.run(block("README.md", "example.py"), user.project()) == GREETINGS


def test_the_wheel_holds_the_package_and_two_libraries(wheel):
    names = [name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name]
    others = {name for name in names if not (name.startswith("portals/") and name.endswith(".py"))}
    assert others == {"portals/py.typed", "portals/lib/libportals.so.4", "portals/lib/libportals-engine.so"}


def test_the_wheel_works_with_nothing_else_installed(user, python):
    assert user.run(f"{python} example.py", user.project()) == GREETINGS
    assert "1 MiB stream" in user.run(f"{python} -m portals.bench --rounds 1")


def test_a_process_has_one_engine_whoever_loads_it_first(user, python, clone, demo):
    user.run(f"cp -r '{clone}/build/lib' other")
    theirs = "import ctypes; ctypes.CDLL('other/libportals.so.4').PtlInit(); import portals; portals.NI()"
    ours = "import ctypes, portals; portals.NI(); assert ctypes.CDLL('libportals.so.4').PtlAtomicSync() == 0"
    for code, folder in ((theirs, "other"), (ours, "moved")):
        paths = user.run(f"{python} -", input=f"{code}; {MAPPED}").split()
        assert len(paths) == 2 and all(path.startswith(f"{user.home}/{folder}/") for path in paths)
