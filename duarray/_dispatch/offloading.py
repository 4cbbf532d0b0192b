"""What the functions that are only worth rewriting for a device have in common."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy

from duarray._array.array import duarray, managed
from duarray._array.nests import find_arrays
from duarray._dispatch import numpy_source
from duarray._dispatch.registry import Trigger
from duarray._recording import operands
from duarray._tape import library

np: Any = numpy_source._Module(numpy)
"""NumPy's functions in our versions, each looked up when it is first used."""


def offloads(cost: int) -> Trigger:
    """For functions that NumPy does better on the host than our steps would."""

    def when(args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
        arrays = find_arrays((*args, *kwargs.values()), [])
        buffers = operands.buffers_of(arrays)
        if not buffers:
            return False
        device = operands.common_device(buffers)
        size = max([array.size for array in arrays])
        deferred = operands.is_deferred(size, device, arrays)
        return deferred and library.may_offload(device, size * cost)

    return when


def packed(array: Any, dtype: Any = None) -> Any:
    """The array in C order. Our kernels make the copy, so the work before it fuses in."""
    dtype = array.dtype if dtype is None else dtype
    if array._is_numeric and dtype == array.dtype and array._layout.is_contiguous("C"):
        return array
    return array.astype(dtype, "C", copy=False)


def owning(view: Any) -> Any:
    """A view of a whole temporary as an array in its own right, with no `base`."""
    if type(view) is not duarray:
        return view
    return managed(view._buffer, view._layout) if view._is_numeric else view.copy("K")
