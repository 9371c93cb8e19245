"""Each way to get the library runs the README's example."""

import re

import pytest
from newcomer import ROOT, block

GREETING = "hello, portals\n"
GUIDE = "docs/install.md"
BINARIES = ["lib/libportals.so.4", "lib/libportals-engine.so", "bin/portals", "bin/portals-perf"]


@pytest.fixture(scope="module")
def packages(user, clone, demo):
    user.run(block(GUIDE, "make package"), clone)
    return clone / "build/packages"


@pytest.fixture(scope="module")
def deb(user, packages):
    user.needs("dpkg-deb", "dpkg-shlibdeps", "file")
    (path,) = packages.glob("*.deb")
    return path


@pytest.fixture(scope="module", params=["source", "archive", "deb"])
def prefix(request, user, clone, demo):
    """An installation, after it has been used in its first place and moved."""
    user.needs("pkg-config")
    if request.param == "source":
        user.run(block("README.md", "cmake --install").splitlines()[0], clone)
    elif request.param == "archive":
        user.run(block(GUIDE, "tar -x"), request.getfixturevalue("packages"))
    else:
        user.run(block(GUIDE, "dpkg-deb") + "mv ~/portals/usr ~/.local", request.getfixturevalue("deb").parent)
    assert user.run(block("README.md", "pkg-config"), user.project()) == GREETING
    user.run(f"mv .local {request.param}")
    return user.home / request.param


def runs_on(user, program, folder):
    """Checks that the example works, with an engine from that folder rather than from a build tree."""
    done = user.attempt(f"LD_DEBUG=files {program}")
    assert (done.returncode, done.stdout) == (0, GREETING)
    assert re.search(rf"calling init: {folder}/.*libportals-engine", done.stderr)


def stated_glibc():
    stated = {re.search(r"glibc (2\.\d+) or later", (ROOT / page).read_text())[1] for page in ("README.md", GUIDE)}
    assert len(stated) == 1
    return stated.pop()


def test_make_demo_needs_no_set_up(demo):
    assert demo.endswith("every byte came back intact\n")


@pytest.mark.parametrize("compiler", ["cc", "c++"])
def test_pkg_config(user, prefix, compiler):
    user.needs(compiler)
    project = user.project()
    flags = f"$(PKG_CONFIG_PATH={prefix}/lib/pkgconfig pkg-config --cflags --libs portals)"
    user.run(f"{compiler} -Wall -Wextra -Werror example.c {flags} -o example", project)
    runs_on(user, project / "example", prefix)


def test_find_package(user, prefix):
    project = user.project()
    user.write(project / "CMakeLists.txt", block(GUIDE, "find_package"))
    user.run(f"cmake -B build -DCMAKE_PREFIX_PATH={prefix} && cmake --build build", project)
    runs_on(user, project / "build/example", prefix)


def test_the_programs_run(user, prefix):
    assert "shm" in user.run(f"{prefix}/bin/portals info")
    assert "pingpong" in user.run(f"{prefix}/bin/portals-perf -i 10 pingpong:8")


def test_links_modes_and_the_unit(user, prefix):
    links = {path.name: str(path.readlink()) for path in prefix.rglob("*") if path.is_symlink()}
    assert links == {"libportals.so": "libportals.so.4", "libportals.so.4": "libportals.so.4.3.0"}
    assert all(path.stat().st_mode & 0o026 == 0o004 for path in prefix.rglob("*") if path.is_file())
    program = {"source": f"{user.home}/.local/bin/portals", "archive": "portals", "deb": "/usr/bin/portals"}
    unit = prefix / "lib/systemd/system/portals-router.service"
    assert f'ExecStart="{program[prefix.name]}" router' in unit.read_text()


def test_the_binaries_need_only_the_stated_libraries(user, prefix):
    user.needs("readelf")
    text = user.run(f"readelf --dynamic --version-info {' '.join(BINARIES)}", prefix)
    needed = {name.partition(".so")[0] for name in re.findall(r"Shared library: \[(?!ld-linux)(.*)\]", text)}
    assert {"libc"} <= needed <= {"libc", "libdl", "libpthread", "libgcc_s", "libportals"}
    if "VERSION_CODENAME=bookworm" not in user.run("cat /etc/os-release"):
        pytest.skip("the oldest glibc is stated for builds on Debian 12")
    assert f"2.{max(map(int, re.findall(r'GLIBC_2[.]([0-9]+)', text)))}" == stated_glibc()


def test_the_deb_declares_what_it_needs(user, deb):
    def field(name):
        return user.run(f"dpkg-deb --field '{deb}' {name}").strip()

    assert re.fullmatch(r"libc6 \(>= 2\.\d+\)(, libgcc-s1 \(>= [\d.]+\))?", field("Depends"))
    assert user.run(f"dpkg-deb --info '{deb}' shlibs") == f"libportals 4 portals (>= {field('Version')})\n"
    assert "ldconfig" in user.run(f"dpkg-deb --info '{deb}' triggers")
    listing = user.run(f"dpkg-deb --contents '{deb}'").splitlines()
    assert all(re.match(r"(drwxr-xr-x|-rw.r-.r-.|lrwxrwxrwx) root/root .* \./usr/", line) for line in listing), listing


def test_fetch_content(user, url):
    project = user.project()
    fetch = block(GUIDE, "FetchContent").replace("file:///path/to/portals", url)
    user.write(project / "CMakeLists.txt", re.sub("find_package.*", fetch, block(GUIDE, "find_package")))
    user.run("cmake -B build && cmake --build build", project)
    runs_on(user, project / "build/example", project)
    assert not list(project.glob("build/**/CPackConfig.cmake")) + list(project.glob("build/**/bin/portals-*"))


def test_cross_compiling_for_arm64(user, clone):
    user.needs("aarch64-conda-linux-gnu-gcc", "readelf")
    user.run(block(GUIDE, "aarch64"), clone)
    headers = user.run(f"readelf --file-header {' '.join(BINARIES)}", clone / "build-arm64")
    assert re.findall(r"Machine: *(.*)", headers) == ["AArch64"] * len(BINARIES)


def test_an_old_go_is_named_and_forgotten(user, clone):
    project = user.project()
    user.write(project / "go", "#!/bin/sh\necho go1.19.8\n")
    configure = f"cmake -S '{clone}' -B build"
    done = user.attempt(f"chmod +x go; PATH=$PWD:$PATH {configure}", project)
    assert done.returncode and re.search(r"needs Go 1\.\d+.* found go1\.19\.8", " ".join(done.stderr.split()))
    user.run(configure, project)
