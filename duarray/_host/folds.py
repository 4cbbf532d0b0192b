"""How each reduction takes its terms, so that it gives NumPy's bits."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import Any

import numpy

from duarray.backend import _ops

_EXTREMES = (numpy.maximum, numpy.minimum, numpy.fmax, numpy.fmin)


class Way(enum.IntEnum):
    """As in `program.h`."""

    ANY = 2
    PAIRWISE = 3  # a sum of real floats, which can be made for many results side by side
    ALONG = 4  # all the terms of one result go to NumPy's loop in one call
    ACROSS = 5  # one term of all results goes to NumPy's loop in one call
    SEARCH = 6


def _rounds(fold: Any) -> bool:
    return fold.dtype.kind in "fc" and fold.op.ufunc not in _EXTREMES


def goes_across(fold: Any) -> bool:
    return bool(fold.op._order == _ops.ACROSS)


def way_of(fold: Any) -> Way:
    if fold.op.ufunc is None:
        return Way.SEARCH
    if not _rounds(fold):
        return Way.ANY
    if fold.dtype.char in "fd" and fold.op.ufunc is not numpy.add:
        return Way.ANY  # both ways are in sequence
    if goes_across(fold):
        return Way.ACROSS
    return Way.PAIRWISE if fold.dtype.char in "fd" else Way.ALONG


def is_pairwise(fold: Any) -> bool:
    return _rounds(fold) and fold.op.ufunc is numpy.add and not goes_across(fold)


def is_carried(fold: Any) -> bool:
    """Whether one running total goes from each leaf to the next, so that no two run at once."""
    return _rounds(fold) and not is_pairwise(fold)


def halves_as_complex(sweeps: Sequence[Any]) -> bool:
    return any(is_pairwise(fold) and fold.dtype.kind == "c" for fold in sweeps)


def may_halve(sweeps: Sequence[Any]) -> bool:
    """NumPy keeps a float16 total in float32 for one call, and halves complex runs elsewhere."""
    if any(way_of(fold) is Way.ALONG and fold.dtype.char == "e" for fold in sweeps):
        return False
    return len({fold.dtype.kind for fold in sweeps if is_pairwise(fold)}) < 2
