"""Fourier transforms on the host: NumPy's own, with the rows dealt out to all cores."""

from __future__ import annotations

import contextvars
import itertools
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy
from numpy.typing import NDArray

from duarray import _threads
from duarray._settings import settings

PARTS_PER_THREAD = 2


def transform(
    a: NDArray[Any], kind: str, sizes: Sequence[int], axes: Sequence[int], norm: Any
) -> NDArray[Any]:
    """One axis at a time, in NumPy's order. `a` has at least two dimensions."""
    kinds = [*[kind.replace("r", "")] * (len(axes) - 1), kind]
    steps = list(zip(kinds, sizes, axes, strict=True))
    for name, n, axis in steps if kind == "irfft" else reversed(steps):
        a = _along(getattr(numpy.fft, name), a, n, axis, norm)
    return a


def _along(function: Any, a: NDArray[Any], n: int, axis: int, norm: Any) -> NDArray[Any]:
    across = max([other for other in range(a.ndim) if other != axis], key=a.shape.__getitem__)
    before, rows = (slice(None),) * across, a.shape[across]
    blank = function(a[(*before, slice(0))], n, axis, norm)
    shape = (*blank.shape[:across], rows, *blank.shape[across + 1 :])
    result = numpy.empty_like(a, blank.dtype, shape=shape)
    count = min(rows, PARTS_PER_THREAD * settings.threads)
    ends = itertools.pairwise([rows * part // count for part in range(count + 1)])
    parts, context = deque([(*before, slice(*pair)) for pair in ends]), contextvars.copy_context()

    def work() -> None:
        while True:
            try:
                part = parts.popleft()
            except IndexError:
                return
            # Other threads do not inherit `errstate`.
            context.copy().run(function, a[part], n, axis, norm, result[part])

    _threads.run_together(work, count)
    return result
