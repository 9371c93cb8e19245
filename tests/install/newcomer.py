"""A user without root, who has an empty home and types what the docs say."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
NOBODY = 65534
PATIENCE = 1800  # seconds: the first build starts with empty caches

# What would lead to the developer's build, caches or settings. The rest may say how to reach package registries.
_NOT_INHERITED = re.compile(
    r"XDG_|PORTALS_|PYTHON|VIRTUAL_ENV|LD_|MAKE|MFLAGS|CMAKE_|PKG_CONFIG|GIT_|TMPDIR|GO(PATH|CACHE|MODCACHE|ENV)$"
)


def block(page, phrase):
    """Returns the one block of code in a page that contains the phrase."""
    blocks = re.findall(r"^```\w*\n(.*?)^```", (ROOT / page).read_text(), flags=re.S | re.M)
    (found,) = [text for text in blocks if phrase in text]
    return found


class Newcomer:
    """It is nobody if the tests run as root, and otherwise their own user."""

    def __init__(self, home):
        self.home = home
        self._identity = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
        if self._identity:
            os.chown(home, NOBODY, NOBODY)
        self._env = {name: value for name, value in os.environ.items() if not _NOT_INHERITED.match(name)}
        self._env["HOME"] = str(home)
        # This Python may have been found through a folder that only its owner can enter.
        self._env["PATH"] = f"{Path(sys.executable).resolve().parent}:{self._env['PATH']}"
        if shutil.which("go"):
            self._env["GOPROXY"] = subprocess.check_output(["go", "env", "GOPROXY"], text=True).strip()

    def attempt(self, script, cwd=None, **options):
        """Runs a shell script, and returns how it ended."""
        return subprocess.run(
            ["sh", "-ec", script],
            cwd=cwd or self.home,
            env=self._env,
            capture_output=True,
            timeout=PATIENCE,
            check=False,
            **self._identity,
            **{"text": True, **options},
        )

    def run(self, script, cwd=None, **options):
        """Runs a shell script, each line of which must succeed, and returns its output."""
        # sh -e alone would carry on after a failure to the left of an &&.
        checked = "".join(f"{{ {line}\n}} || exit\n" for line in script.splitlines())
        done = self.attempt(checked, cwd, **options)
        assert done.returncode == 0, f"{script}\n{done.stdout}\n{done.stderr}"
        return done.stdout

    def needs(self, *tools):
        """Skips the test unless this user can run the tools."""
        for tool in tools:
            if self.attempt(f"command -v {tool}").returncode:
                pytest.skip(f"{tool} is missing")

    def write(self, path, text):
        self.run(f"cat >'{path}'", input=text)

    def project(self):
        """Returns a new folder that holds the README's examples."""
        folder = Path(self.run("mktemp -d ~/project.XXXXXX").strip())
        self.write(folder / "example.c", block("README.md", "int main"))
        self.write(folder / "example.py", block("README.md", "import portals"))
        return folder
