"""The binary interface and the headers."""

import re
import shutil
import subprocess

import pytest

STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic-errors"]
HEADERS = ["portals4.h", "portals4_ext.h"]


def run(*command, **options):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is missing")
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("header", HEADERS)
@pytest.mark.parametrize(
    ("compiler", "language", "standard"),
    [("cc", "c", "c99"), ("cc", "c", "c23"), ("c++", "c++", "c++11"), ("c++", "c++", "c++23")],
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
