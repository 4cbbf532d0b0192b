"""Gives the array type the members of `ndarray` that the core does not define."""

from __future__ import annotations

import importlib
from typing import Any

import numpy

from duarray._dispatch import sizing, wrappers
from duarray._native import core

# The functions of these names return a copy, while the methods change the array.
_IN_PLACE = {"sort": "sort_in_place", "partition": "partition_in_place"}
_GIVING_VALUES = "item tolist tobytes tofile dump dumps".split()
# Those that are written in Python, by the module whose `MEMBERS` has them.
IN_PYTHON = {
    "attributes": "flags base mT flat data ctypes",
    "methods": "setflags resize to_device to cpu cuda pin_memory is_pinned sync_state",
    "protocols": """
        __array__ __bytes__ __array_struct__ __array_function__ __array_wrap__
        __array_namespace__ __dlpack__ __dlpack_device__ __cuda_array_interface__ __sizeof__
        __complex__
    """,
    "pickling": "__reduce__ __reduce_ex__ __setstate__ __deepcopy__",
}


class _OnFirstUse:
    """Stands for a member until its module has been loaded."""

    def __init__(self, module: str, name: str) -> None:
        self._module, self._name = module, name

    def _load(self) -> Any:
        members = importlib.import_module(f"duarray._ndarray.{self._module}").MEMBERS
        core.add_members(members)
        return members[self._name]

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self._load().__get__(instance, owner)

    def __set__(self, instance: Any, value: Any) -> None:
        self._load()
        setattr(instance, self._name, value)


def _method(name: str) -> Any:
    path = f"ndarray.{_IN_PLACE.get(name, name)}"
    rule = sizing.VALUES if name in _GIVING_VALUES else sizing.rule_for(path)
    method = wrappers.Method(getattr(numpy.ndarray, name), path, rule)
    return wrappers.named(method, "duarray", f"duarray.{name}")


_view_as = _method("view")


def view(self: core.duarray, *args: Any, **kwargs: Any) -> Any:
    if args and args[-1] is core.duarray:  # as in `y.view(type(x))`
        args = (*args[:-1], numpy.ndarray)
    if kwargs.get("type") is core.duarray:
        kwargs["type"] = numpy.ndarray
    return _view_as(self, *args, **kwargs)


view.__doc__ = _view_as.__doc__


def complete_array_type() -> None:
    members = {
        name: _method(name)
        for name, member in vars(numpy.ndarray).items()
        if callable(member) and not name.startswith("_")
    }
    for module, names in IN_PYTHON.items():
        members |= {name: _OnFirstUse(module, name) for name in names.split()}
    members |= {
        "view": view,
        "__copy__": lambda self: self.copy("K"),
        "__format__": lambda self, spec: format(core.printable(self), spec),
        "__class_getitem__": classmethod(lambda cls, item: numpy.ndarray.__class_getitem__(item)),
        "__array_finalize__": lambda self, parent: None,
        "__array_priority__": 0.0,
        "_baseclass": numpy.ndarray,  # or masked arrays would try to view their data as our type
    }
    core.add_members(members)
