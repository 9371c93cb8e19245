"""Holds portals.raw and the enums to the headers, by what the C compiler makes of them."""

import ctypes
import enum
import inspect
import re
import subprocess
from pathlib import Path

import pytest

import portals
from portals import raw


@pytest.fixture(scope="module")
def headers(source_dir):
    text = "".join((source_dir / "include" / name).read_text() for name in ("portals4.h", "portals4_ext.h"))
    return re.sub(r"/\*.*?\*/", "", text, flags=re.S)


@pytest.fixture
def evaluate(source_dir, tmp_path):
    def evaluate(expressions):
        lines = "".join(f'printf("%llu\\n", (unsigned long long)({each}));\n' for each in expressions)
        includes = "#include <portals4_ext.h>\n#include <stddef.h>\n#include <stdio.h>\n"
        (tmp_path / "values.c").write_text(f"{includes}int main(void) {{\n{lines}}}\n")
        subprocess.run(["cc", f"-I{source_dir}/include", "values.c", "-o", "values"], cwd=tmp_path, check=True)
        return dict(zip(expressions, map(int, subprocess.check_output([tmp_path / "values"]).split()), strict=True))

    return evaluate


def exported(pattern):
    return {name: value for name, value in vars(raw).items() if re.match(pattern, name)}


def ctype(declared):
    """Returns the ctypes type for a C type."""
    declared = declared.replace("const ", "").strip()
    plain = {"void": None, "void *": ctypes.c_void_p, "char *": ctypes.c_char_p, "int": ctypes.c_int}
    plain |= {"unsigned int": ctypes.c_uint, "unsigned char": ctypes.c_ubyte}
    plain |= {"uint32_t": ctypes.c_uint32, "uint64_t": ctypes.c_uint64}
    if declared in plain:
        return plain[declared]
    return ctypes.POINTER(ctype(declared[:-1])) if declared.endswith("*") else getattr(raw, declared)


def declarations(text, separator):
    found = (
        re.fullmatch(r"(.*?)(\w+)", each.strip()) for each in text.split(separator) if each.strip() not in ("", "void")
    )
    return [(match[2], ctype(match[1])) for match in found]


def test_constants(headers, evaluate):
    names = re.findall(r"#define (PTLX?_\w+)", headers) + re.findall(r"^ +(PTLX?_\w+) =", headers, flags=re.M)
    assert exported("PTL") == evaluate(names)


def test_types(headers, evaluate):
    scalars = re.findall(r"^typedef ([\w ]+) (\w+);", headers, flags=re.M)
    assert set(exported("ptl")) == {name for _, name in scalars} | set(re.findall(r"^\} (\w+);", headers, flags=re.M))
    for declared, name in scalars:
        assert getattr(raw, name) is ctype(declared), name
    layout = {f"sizeof({name})": ctypes.sizeof(kind) for name, kind in exported("ptl").items()}
    layout["offsetof(ptl_process_t, phys.pid)"] = type(raw.ptl_process_t().phys).pid.offset
    for body, name in re.findall(r"^typedef struct \{(.*?)^\} (\w+);", headers, flags=re.M | re.S):
        structure = getattr(raw, name)
        assert list(structure._fields_) == declarations(body, ";"), name
        layout |= {f"offsetof({name}, {field})": getattr(structure, field).offset for field, _ in structure._fields_}
    assert layout == evaluate(list(layout))


def test_functions(headers):
    declared = {
        name: (ctype(result), [kind for _, kind in declarations(parameters, ",")])
        for result, name, parameters in re.findall(r"^(\w[\w *]*?)(Ptl\w+)\((.*?)\);", headers, flags=re.M | re.S)
    }
    assert {f.__name__: (f.restype, list(f.argtypes)) for f in exported("Ptl").values()} == declared
    assert all(name == function.__name__ for name, function in exported("Ptl").items())


@pytest.mark.parametrize(
    ("kind", "namer"),
    [(portals.Code, raw.PtlXCodeName), (portals.EventType, raw.PtlXEventName), (portals.Fail, raw.PtlXFailName)],
)
def test_enums_have_the_librarys_names(kind, namer):
    assert all(namer(member).decode().endswith(f"_{member.name}") for member in kind)
    assert namer(len(kind)) == b"unknown"


def test_enums_are_complete():
    assert (len(portals.Op), len(portals.Datatype)) == (raw.PTL_OP_LAST, raw.PTL_DATATYPE_LAST)
    assert sum(portals.EntryOption) | raw.PTL_IOVEC == raw.PTL_ME_APPEND_OPTIONS_MASK
    assert sum(portals.MDOption) | raw.PTL_IOVEC == raw.PTL_MD_OPTIONS_MASK
    assert sum(portals.PortalOption) == raw.PTL_PT_ALLOC_OPTIONS_MASK
    assert portals.Limits._fields == tuple(name for name, _ in raw.ptl_ni_limits_t._fields_)


def test_numpy_types_have_the_c_layouts():
    for dtype, structure in ((portals.event_dtype(), raw.ptl_event_t), (portals.op_dtype(), raw.ptlx_op_t)):
        assert dtype.itemsize == ctypes.sizeof(structure)
        offsets = {name: getattr(structure, name).offset for name, _ in structure._fields_}
        assert {name: field[1] for name, field in dtype.fields.items()} == offsets


def test_raw_calls_mix_with_objects(ni):
    inbox, events, event = bytearray(3), ni.event_queue(), raw.ptl_event_t()
    ni.portal(4, events).append(inbox, 2**63)
    md = ni.bind(b"raw")
    assert raw.PtlPut(md.handle, 0, 3, raw.PTL_NO_ACK_REQ, raw.ptl_process_t(rank=0), 4, 2**63, 0, None, 7) == 0
    assert raw.PtlEQWait(events.handle, ctypes.byref(event)) == raw.PTL_OK
    assert (inbox, event.type, event.hdr_data) == (b"raw", raw.PTL_EVENT_PUT, 7)


def test_everything_public_has_a_docstring():
    assert (Path(portals.__file__).parent / "py.typed").exists()
    for name in set(portals.__all__) - {"ALL_BITS", "Process"}:
        thing = getattr(portals, name)
        assert thing.__doc__, name
        if isinstance(thing, type) and not issubclass(thing, enum.Enum):
            members = {k: v for k, v in vars(thing).items() if k[0] != "_" and (callable(v) or isinstance(v, property))}
            assert [k for k, v in members.items() if not v.__doc__] == [], name


def test_signatures_can_be_inspected():
    """Some annotations name what is imported only for the type checker."""
    public = [getattr(portals, name) for name in portals.__all__]
    methods = [member for item in public if inspect.isclass(item) for member in vars(item).values()]
    functions = [item for item in public + methods if inspect.isfunction(item)]
    assert len(functions) > 50
    for function in functions:
        inspect.signature(function)
