"""Libraries that need one array type or the other, known by the code that is asking.

Values never depend on this. Where a library has moved its code, its call raises `TypeError`.
"""

from __future__ import annotations

from types import FrameType
from typing import Any

# Dask's chunks must all have one type, however small, and it gives none of them to C.
WANT_OURS = ("dask.", "toolz.")
# These pass what NumPy's functions give them straight to C, however large.
WANT_REAL = ("scipy.optimize.", "scipy.integrate.", "scipy.sparse.", "pandas.")
# These convert any array but one that claims to be NumPy's, which they keep as it is.
CONVERTERS = {
    "sanitize_array": "pandas.core.construction",
    "isin": "pandas.core.algorithms",
    "ensure_arraylike_for_datetimelike": "pandas.core.arrays.datetimelike",
    "sequence_to_td64ns": "pandas.core.arrays.timedeltas",
    "to_backend": "dask.array.backends",
    "__getitem__": "h5py._hl.dataset",
    "select": "h5py._hl.selections",
}


def module_of(frame: FrameType | None) -> str:
    return "" if frame is None else str(frame.f_globals.get("__name__"))


def would_convert(frame: FrameType | None, array: Any) -> bool:
    """Whether this code makes a real array of `array`, if told that it is not one already."""
    name = "" if frame is None else frame.f_code.co_name
    if name not in CONVERTERS or CONVERTERS[name] != module_of(frame):
        return False
    # They take a 0-d array for a number, and h5py recognises a mask, only by its class.
    return bool(array.ndim) and not (name == "select" and array.dtype == bool)
