"""Runs a kernel that is one matrix product as that, and not in tiles."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy

from duarray._events import FLAGS
from duarray._native import core
from duarray.backend import Kernel, OpenLaunch


def launch_for(given: Kernel) -> OpenLaunch:
    """It takes the kernel's own numbers."""
    blank = given.with_numbers([0] * len(given.numbers))
    warns = sum([FLAGS[key] for key in getattr(blank.steps[blank.stores[0].value], "warns", ())])

    def on_float_error(kind: str, flags: int) -> None:
        core.warn_of(flags & warns, "matmul", None)

    def launch(memories: Sequence[Any], scalars: Sequence[Any], numbers: Sequence[int]) -> None:
        kernel = blank.with_numbers(numbers)
        assert kernel.matrix_factors is not None
        (left, right), (store,) = kernel.matrix_factors, kernel.stores
        a, b, out = [
            numpy.ndarray(
                [kernel.shape[axis] for axis in axes],
                left.dtype,
                memories[access.array],
                access.offset * left.dtype.itemsize,
                [access.strides[axis] * left.dtype.itemsize for axis in axes],
            )
            for access, axes in ((left, (0, 2)), (right, (2, 1)), (store, (0, 1)))
        ]
        with numpy.errstate(all="call", call=on_float_error):
            numpy.matmul(a, b, out=out)

    return launch
