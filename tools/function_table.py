"""Write docs/functions.md, which says how each of NumPy's names runs, from duarray's own tables."""

import importlib
from pathlib import Path

import numpy

import duarray
from duarray._dispatch import modules, registry
from duarray._functions.random import draws
from duarray._scipy import mirror, special, table
from duarray.backend._ops import ROWS

PAGE = Path(__file__).resolve().parent.parent / "docs" / "functions.md"
IMPLEMENTATIONS = registry.load_all()
FALLS_BACK, NO_DATA = "falls back", "no data"
MODULES = ("", "linalg", "fft", "lib.stride_tricks")
UFUNC_METHODS = ("accumulate", "at", "outer", "reduce", "reduceat")
NO_DRAWS = (
    "default_rng get_bit_generator get_state seed set_bit_generator set_state spawn test".split()
)
KINDS = {"b": "bool", "i": "signed", "u": "unsigned", "f": "float", "c": "complex"}
# Methods that the array type defines for itself, outside the registry.
OWN_METHODS = {"setflags": NO_DATA, "resize": registry.HOST, "to_device": "transfer"}
OWN_METHODS |= dict.fromkeys("dump dumps item tobytes tofile tolist".split(), registry.HOST)
OPERATORS = {
    "__getitem__": "With index arrays or masks; slices are views",
    "__setitem__": "With index arrays; stores into slices fuse",
}

INTRODUCTION = """\
# Functions

How each of NumPy's names, and [SciPy's](scipy.md), runs on large numeric arrays. `make docs`
generates this page from the tables in the code, and a test fails when it is out of date.

| Runs as | Meaning |
|---|---|
| fuses | Recorded, and merged into kernels with the work around it |
| view | Gives another view of the same memory, or reads only shapes and dtypes |
| device library | Finishes its operands, then calls a routine on the device, or NumPy on the host |
| host | Runs on the host by its nature, as printing and saving do. Not counted as a fallback |
| no data | NumPy's own function, or one that touches no array's values |
| transfer | Copies to another device |
| falls back | NumPy does it on the host. Given a large array, `profile()` counts the call |

A name that is not listed falls back, as does everything in submodules such as `ma`, `strings` and
`polynomial`. Any function may also fall back for unusual arguments or dtypes; `profile()` then
gives the reason. Classes and constants are not listed.

An elementwise ufunc's note gives the most by which its result may differ from NumPy's, in units in
the last place (ulps). Without one, the bits are NumPy's.

Random numbers are NumPy's own for the same seed. Uniform, normal and exponential float64s are drawn
on the device with the default bit generators, PCG64 and MT19937, and so are uniform float32s with
PCG64. Shuffles and choices draw positions on the host and gather on the device. `RandomState`'s
methods run as the functions of `numpy.random` do.
"""


def registered(name):
    row = IMPLEMENTATIONS.get(name)
    return FALLS_BACK if row is None else row.how


def ufunc_note(ufunc):
    rows = ROWS[ufunc]
    loops = {numpy.dtype(types[0]) for types in ufunc.types if types[0] in "?bBlLfdFD"}
    lacking = {dtype.kind for dtype in loops if not all(row.spelling(dtype) for row in rows)}
    ulps, complex_ulps = max(row.ulps for row in rows), max(row.complex_ulps for row in rows)
    notes = [f"{ulps} ulps"] * bool(ulps) + [f"complex: {complex_ulps} ulps"] * bool(complex_ulps)
    return "; ".join(notes + [f"{KINDS[kind]} falls back" for kind in KINDS if kind in lacking])


def module_rows(path):
    module = importlib.import_module(f"numpy.{path}".rstrip("."))
    public = {name for name in getattr(module, "__all__", vars(module)) if name[0] != "_"}
    for short_name in sorted(public, key=lambda name: (name.lower(), name)):
        name, value = f"{path}.{short_name}".lstrip("."), vars(module).get(short_name)
        if isinstance(value, numpy.ufunc):
            if value in ROWS:
                yield name, registry.FUSES, ufunc_note(value)
            else:
                yield name, registered(value.__name__), ""
        elif name in modules.UNWRAPPED:
            yield name, NO_DATA, ""
        elif name in modules.INDEXERS:
            yield name, registered(name), ""
        elif callable(value) and not isinstance(value, type):
            yield name, registered(modules.public_name(value) or name), ""


def method_rows():
    for name, member in sorted(vars(numpy.ndarray).items()):
        if callable(member) and not name.startswith("_") and hasattr(duarray.duarray, name):
            key = f"ndarray.{name}_in_place" if name in ("sort", "partition") else f"ndarray.{name}"
            yield f"ndarray.{name}", OWN_METHODS.get(name) or registered(key), ""
    for name, note in OPERATORS.items():
        yield f"ndarray.{name}", registered(f"ndarray.{name}"), note


def random_rows():
    for path, owner, on_device in (
        ("random", numpy.random, draws.BY_RANDOM_STATE),
        ("random.Generator", numpy.random.Generator, draws.BY_GENERATOR),
    ):
        for name, member in sorted(vars(owner).items()):
            if callable(member) and not isinstance(member, type) and name[0] != "_":
                how = registry.LIBRARY if name in on_device else registry.HOST
                yield f"{path}.{name}", NO_DATA if name in NO_DRAWS else how, ""


def scipy_rows():
    for module in mirror.CHAPTERS:
        importlib.import_module(f"duarray.{module}")
    rows = [(path, row.how, "") for path, row in table.FUNCTIONS.items()]
    rows += [
        (f"scipy.special.{op.name}", registry.FUSES, ufunc_note(op.ufunc)) for op in special.OPS
    ]
    return [*sorted(rows), ("scipy.sparse", registry.LIBRARY, "A matrix times a dense array")]


def sections():
    """Each section's title and its rows: a name, how it runs, and a note."""
    found = {f"numpy.{path}".rstrip("."): list(module_rows(path)) for path in MODULES}
    found["numpy.random"] = list(random_rows())
    found["Array methods"] = list(method_rows())
    found["Ufunc methods"] = [(f"ufunc.{m}", registered(f"ufunc.{m}"), "") for m in UFUNC_METHODS]
    found["SciPy"] = scipy_rows()
    return found


def line(name, how, note):
    return f"| `{name}` | {how} | {note} |"


def page():
    lines = [INTRODUCTION]
    for title, rows in sections().items():
        lines += [f"## {title}\n", "| Name | Runs as | Note |", "|---|---|---|"]
        lines += [*(line(*row) for row in rows), ""]
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
