"""Pickles and deep copies of our arrays."""

from __future__ import annotations

import copy
import sys
from types import FrameType
from typing import Any

import numpy

from duarray._array import host_access
from duarray._array.array import duarray, export, wrap
from duarray._devices import transfers
from duarray._dispatch import modules


def _writes_npy_file(frame: FrameType | None) -> bool:
    """Whether this is the code with which `save` and `savez` pickle an array of objects."""
    if frame is None or frame.f_code.co_name != "write_array":
        return False
    return str(frame.f_globals.get("__name__")).startswith("numpy.lib.")


def _reduce(self: duarray, protocol: int = 0) -> tuple[Any, ...]:
    """A pickle holds a real array and the name of a public function, so any version opens it."""
    if _writes_npy_file(sys._getframe().f_back):  # which must open without duarray
        return tuple(host_access.values(self).__reduce_ex__(protocol))
    # It copies nothing, so an unpickler that gives a memory map, as joblib's does, keeps it.
    load = modules.ours(numpy.asanyarray)
    if self.dtype.hasobject:  # the elements may refer to the array, so it must exist before them
        return load, (numpy.empty(0, object),), self._real.__reduce__()[2]
    if self._is_at_hand:
        return load, (export(self, writeable=True).view(),)
    real = transfers.asnumpy(self)
    if real.strides != self.strides and not self.flags.forc:
        real = numpy.ascontiguousarray(real)  # as NumPy pickles a view with gaps or reversals
    elif not self._writeable:
        real.flags.writeable = False
    return load, (real,)


def _set_state(self: duarray, state: Any) -> None:
    real = numpy.empty(0)
    real.__setstate__(state)
    self._become(wrap(real.copy("K"), self.device))


def _deep_copy(self: duarray, memo: dict[int, Any]) -> Any:
    if self.dtype.hasobject:
        return wrap(copy.deepcopy(self._real, memo))
    return self.copy("K")


MEMBERS: dict[str, Any] = {
    "__reduce__": _reduce,
    "__reduce_ex__": _reduce,
    "__setstate__": _set_state,
    "__deepcopy__": _deep_copy,
}
