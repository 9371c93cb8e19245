"""One newcomer and one clone serve all these tests, so that Go compiles each package once."""

import subprocess
import tempfile
from pathlib import Path

import pytest
from newcomer import ROOT, Newcomer, block


@pytest.fixture(scope="session")
def user():
    with tempfile.TemporaryDirectory(prefix="portals-home-") as home:
        user = Newcomer(Path(home).resolve())
        user.needs("go", "cc", "cmake", "make", "git", "tar")
        yield user


@pytest.fixture(scope="session")
def url(user):
    """A git repository that holds the work tree as it is now, with its uncommitted changes."""
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    names = subprocess.check_output(["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"], cwd=ROOT)
    archive = subprocess.check_output(["tar", "-c", "--ignore-failed-read", "--null", "-T-"], input=names, cwd=ROOT)
    user.run("mkdir origin && tar -x -C origin", input=archive, text=False)
    commit = "git -c user.name=test -c user.email=test@localhost commit -m snapshot"
    user.run(f"git init -b main && git add -A && {commit}", user.home / "origin")
    return f"file://{user.home}/origin"


@pytest.fixture(scope="session")
def clone(user, url):
    """A clone, in a folder with a space in its name and under somebody's Go workspace."""
    user.run(f"mkdir 'my work' && echo go 1.27 >'my work/go.work' && git clone {url} 'my work/portals'")
    return user.home / "my work/portals"


@pytest.fixture(scope="session")
def demo(user, clone):
    """The output of the README's first command, which is the first thing that is run in the clone."""
    return user.run(block("README.md", "make demo").splitlines()[0], clone)


@pytest.fixture(scope="session")
def venv(user):
    """Makes sure that the user can make virtual environments."""
    if user.attempt("python3 -c 'import ensurepip, sys; assert sys.version_info >= (3, 15)'").returncode:
        pytest.skip("needs Python 3.15 with venv, which a user without root can run")
