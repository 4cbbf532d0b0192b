"""Runs a kernel that is one matrix product as that, and not in tiles."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy

from duarray.backend import Kernel, Launch, Load, Services
from duarray_numpy._launch import ERRSTATE_KEY


def prepare(kernel: Kernel, left: Load, right: Load, services: Services) -> Launch:
    (store,), dtype = kernel.stores, left.dtype
    warns = getattr(kernel.steps[store.value], "warns", ())

    def on_float_error(kind: str, flags: int) -> None:
        if ERRSTATE_KEY[kind] in warns:
            services.warn(f"{kind} encountered in matmul")

    def launch(memories: Sequence[Any], scalars: Sequence[Any]) -> None:
        a, b, out = [
            numpy.ndarray(
                [kernel.shape[axis] for axis in axes],
                dtype,
                memories[access.array],
                access.offset * dtype.itemsize,
                [access.strides[axis] * dtype.itemsize for axis in axes],
            )
            for access, axes in ((left, (0, 2)), (right, (2, 1)), (store, (0, 1)))
        ]
        with numpy.errstate(all="call", call=on_float_error):
            numpy.matmul(a, b, out=out)

    return launch
