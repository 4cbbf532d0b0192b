"""Our own names and signatures are frozen: programs written against them must keep working.

To add one, run this file as a script and commit the new lines. Change no old one.
"""

import enum
import inspect
from pathlib import Path

import numpy

import duarray
import duarray.backend
import duarray.cuda

LISTED = Path(__file__).parents[1] / "stored" / "public_names.txt"


def signature(function):
    """Without annotations, which may change freely."""
    parameters = inspect.signature(function).parameters.values()
    return inspect.Signature([p.replace(annotation=p.empty) for p in parameters])


def describe(path, value, inherited=()):
    if inspect.isfunction(value):
        yield f"{path}{signature(value)}"
        return
    yield path
    if isinstance(value, type):
        special = ("__new__", "__init__", "__call__") * (not issubclass(value, (enum.Enum, tuple)))
        for name in list(vars(value)):
            if (name in special or not name.startswith("_")) and name not in inherited:
                getattr(value, name, None)  # the array type loads some members on first use
                member = vars(value)[name]
                yield from describe(f"{path}.{name}", getattr(member, "__func__", member))
        if hasattr(value, "_fields"):
            yield f"{path}{value._fields}"


def public_names():
    ndarrays = {*dir(numpy.ndarray), "itemset", "newbyteorder", "ptp", "tostring"}
    lines = []
    for name in duarray._OWN_NAMES:
        lines += describe(name, getattr(duarray, name), ndarrays if name == "duarray" else ())
    for module in (duarray.cuda, duarray.backend):
        for name in module.__all__:
            path = f"{module.__name__.removeprefix('duarray.')}.{name}"
            lines += describe(path, getattr(module, name))
    return sorted(lines)


def test_the_public_names_are_the_listed_ones():
    assert public_names() == LISTED.read_text().splitlines()


def test_no_other_name_is_public():
    modules = {"array_api", "backend", "cuda", "dask"}
    ours = {name for name in dir(duarray) if not name.startswith("_")} - set(dir(numpy)) - modules
    assert {name for name in ours if not inspect.ismodule(getattr(duarray, name))} == set(
        duarray._OWN_NAMES
    )


if __name__ == "__main__":
    LISTED.write_text("".join(f"{line}\n" for line in public_names()))
