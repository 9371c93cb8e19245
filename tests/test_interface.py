"""The binary interface, the headers and the installed package."""

import os
import re
import shutil
import subprocess

import pytest

STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic-errors"]
HEADERS = ["portals4.h", "portals4_ext.h"]

CLIENT = r"""
#include <portals4_ext.h>
#include <stdio.h>

int main(void)
{
    ptl_handle_ni_t ni;
    ptl_process_t id;
    unsigned options = PTL_NI_MATCHING | PTL_NI_PHYSICAL;
    if (PtlInit() || PtlNIInit(PTL_IFACE_DEFAULT, options, PTL_PID_ANY, 0, 0, &ni)
        || PtlGetPhysId(ni, &id))
        return puts(PtlXLastError()), 1;
    printf("%x\n", id.phys.nid);
    PtlFini();
    return 0;
}
"""
LOOPBACK = "7f000001\n"


def run(*command, **options):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is missing")
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("header", HEADERS)
@pytest.mark.parametrize(
    ("compiler", "language", "standard"),
    [("cc", "c", "c99"), ("cc", "c", "c17"), ("c++", "c++", "c++11")],
)
def test_header_compiles_alone(source_dir, header, compiler, language, standard):
    # Open MPI defines these two itself.
    text = f"#include <{header}>\n" * 2 + "int PTL_FIRST_RANK, PTL_INVALID_RANK;\n"
    flags = [*STRICT, f"-std={standard}", f"-I{source_dir}/include", "-fsyntax-only"]
    run(compiler, *flags, "-x", language, "-", input=text)


def test_values_and_layouts(source_dir, tmp_path):
    lines = (source_dir / "tests/abi.tsv").read_text().splitlines()
    rows = [line.split("\t") for line in lines if not line.startswith("#")]
    prints = "".join(f'printf("%llu\\n", (unsigned long long)({expression}));\n' for expression, _ in rows)
    includes = "#include <portals4.h>\n#include <stddef.h>\n#include <stdio.h>\n"
    program = tmp_path / "abi"
    flags = [f"-I{source_dir}/include", "-o", program, "-x", "c", "-"]
    run("cc", *flags, input=f"{includes}int main(void) {{ {prints} }}")

    assert len(rows) > 200
    for (expression, text), line in zip(rows, run(program).split(), strict=True):
        wanted, got = int(text, 0), int(line)
        if expression.endswith("_LAST"):
            assert got >= wanted, expression
        elif expression.endswith("_MASK"):
            assert got & wanted == wanted, expression
        else:
            assert got == wanted, expression


def test_exports_are_the_declared_functions(source_dir, build_dir):
    declared = set()
    for header in HEADERS:
        text = (source_dir / "include" / header).read_text()
        declared.update(re.findall(r"^\w[\w *]*\b(Ptl\w+)\(", text, re.MULTILINE))
    library = build_dir / "lib/libportals.so"
    exported = run("nm", "-D", "--defined-only", "--format=just-symbols", library)
    assert set(exported.split()) == declared
    assert "[libportals.so.4]" in run("readelf", "-d", library)


@pytest.fixture(scope="module")
def moved_prefix(build_dir, tmp_path_factory):
    top = tmp_path_factory.mktemp("install")
    run("cmake", "--install", build_dir, "--prefix", top / "first")
    return (top / "first").rename(top / "second")


@pytest.mark.parametrize(("compiler", "language"), [("cc", "c"), ("c++", "c++")])
def test_pkg_config_from_a_moved_prefix(moved_prefix, tmp_path, compiler, language):
    (description,) = moved_prefix.rglob("portals.pc")
    env = {
        **os.environ,
        "PKG_CONFIG_PATH": str(description.parent),
        "LD_LIBRARY_PATH": str(description.parent.parent),
    }
    flags = run("pkg-config", "--cflags", "--libs", "portals", env=env).split()
    assert all(str(moved_prefix) in flag for flag in flags if flag[:2] in ("-I", "-L"))
    client = tmp_path / "client"
    run(compiler, "-o", client, "-x", language, "-", *flags, input=CLIENT)
    assert run(client, env=env) == LOOPBACK


def test_find_package_from_a_moved_prefix(moved_prefix, tmp_path):
    (tmp_path / "client.c").write_text(CLIENT)
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.18)\n"
        "project(client C)\n"
        "find_package(Portals REQUIRED)\n"
        "add_executable(client client.c)\n"
        "target_link_libraries(client PRIVATE Portals::portals)\n"
    )
    build = tmp_path / "build"
    run("cmake", "-S", tmp_path, "-B", build, f"-DCMAKE_PREFIX_PATH={moved_prefix}")
    run("cmake", "--build", build)
    # The engine is found beside the library, and not in the tree that built it.
    loading = subprocess.run(
        [build / "client"],
        env={**os.environ, "LD_DEBUG": "files"},
        capture_output=True,
        text=True,
        timeout=60,
        check=True,
    )
    assert loading.stdout == LOOPBACK
    assert re.search(rf"calling init: {moved_prefix}/.*engine", loading.stderr)
