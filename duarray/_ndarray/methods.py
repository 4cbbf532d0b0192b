"""Gives the array type every attribute, method and operator of `ndarray`."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import numpy

from duarray._array import host_access
from duarray._array.array import become, device_of, duarray, export, plain, wrap
from duarray._devices import transfers
from duarray._dispatch import registry, ufuncs
from duarray._functions.indexing import basic
from duarray._memory import sharing
from duarray._ndarray.attributes import ATTRIBUTES
from duarray._ndarray.operators import operator_methods
from duarray._ndarray.protocols import PROTOCOLS

# The functions of these names return a copy, while the methods change the array.
_IN_PLACE = {"sort": "sort_in_place", "partition": "partition_in_place"}


def _dispatched(name: str) -> Callable[..., Any]:
    real, dispatch = getattr(numpy.ndarray, name), registry.dispatch
    path = f"ndarray.{_IN_PLACE.get(name, name)}"

    def method(*args: Any, **kwargs: Any) -> Any:
        return dispatch(real, path, args, kwargs)

    method.__name__, method.__qualname__, method.__doc__ = name, f"duarray.{name}", real.__doc__
    return method


@registry.implements("ndarray.conj", "ndarray.conjugate")
def _conjugate(self: Any) -> Any:
    return ufuncs.ours(numpy.conjugate)(self) if self.dtype.kind == "c" else self


def _setflags(self: duarray, write: Any = None, align: Any = None, uic: Any = None) -> None:
    if self._plain is not None:
        self._plain.setflags(write=write, align=align, uic=uic)
    elif uic:
        raise ValueError("cannot set WRITEBACKIFCOPY flag to True")
    else:
        if write is not None:
            self.flags.writeable = write
        if align is not None and not align:  # kernels take only aligned arrays
            become(self, plain(export(self, writeable=True)))
            self.setflags(align=False)


_view_as = _dispatched("view")


def _view(self: duarray, *args: Any, **kwargs: Any) -> Any:
    if args and args[-1] is duarray:  # as in `y.view(type(x))`
        args = (*args[:-1], numpy.ndarray)
    if kwargs.get("type") is duarray:
        kwargs["type"] = numpy.ndarray
    return _view_as(self, *args, **kwargs)


def _holders(self: duarray) -> int:
    """How many references there are to the array's memory, beyond this array's own."""
    if self._plain is None:
        return sys.getrefcount(self._buffer)
    return sys.getrefcount(self._plain) - (self._small is not None)


def _resize(self: duarray, *shape: Any, refcheck: bool = True) -> None:
    transfers.synchronize()  # so that the tape holds no reference
    if not self.flags.forc:
        raise ValueError("resize only works on single-segment arrays")
    real = host_access.values(self).copy("A")
    real.resize(*shape, refcheck=False)
    if real.nbytes == self.nbytes:
        if self._plain is None:
            self._layout = self._layout.view(real.shape, real.strides)
        else:
            self._plain.resize(real.shape, refcheck=False)
            become(self, plain(self._plain))
        return
    if self.base is not None:
        raise ValueError("cannot resize this array: it does not own its data")
    if hasattr(self, "_pin"):
        del self._pin
    is_lent = self._plain is None and sharing.is_shared(self._buffer)
    if refcheck and (is_lent or _holders(self) > _holders(wrap(numpy.empty(0)))):
        raise ValueError(
            "cannot resize an array that references or is referenced\nby another array in this "
            "way.\nUse the np.resize function or refcheck=False"
        )
    become(self, wrap(real, device_of(self)))


def complete_array_type() -> None:
    members: dict[str, Any] = {
        name: _dispatched(name)
        for name, member in vars(numpy.ndarray).items()
        if callable(member) and not name.startswith("_")
    }
    members |= {
        **ATTRIBUTES,
        **PROTOCOLS,
        **operator_methods(),
        "__getitem__": basic.getitem,
        "__setitem__": basic.setitem,
        "setflags": _setflags,
        "resize": _resize,
        "view": _view,
        "to_device": transfers.to_device,
        "to": transfers.to,
        "cpu": transfers.cpu,
        "cuda": transfers.cuda,
        "pin_memory": transfers.pin_memory,
        "is_pinned": transfers.is_pinned,
    }
    for name, member in members.items():
        setattr(duarray, name, member)
