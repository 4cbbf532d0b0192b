"""What any Dask graph needs to know about an array: its token and its size."""

from __future__ import annotations

from typing import Any

from dask.sizeof import sizeof
from dask.tokenize import normalize_token

from duarray import _namespace  # noqa: F401 - it completes the array type
from duarray._array.array import duarray, export
from duarray._tape import tape


def _token(array: duarray) -> Any:
    real = export(array, writeable=False)
    # Dask hashes elements in memory order, and would confuse a square matrix with its transpose.
    order = sorted(range(real.ndim), key=lambda axis: -abs(real.strides[axis]))
    return "duarray", str(array.device), order, normalize_token(real)


def _size(array: duarray) -> int:
    """A worker asks as each task ends. Pending work would hold inputs that it counts as freed."""
    if not array._is_numeric:
        return int(sizeof(array._real))
    tape.compute([array._buffer])
    return int(min(array.nbytes, array._buffer.nbytes))  # a broadcast takes no room


normalize_token.register(duarray, _token)
sizeof.register(duarray, _size)
