"""The containers that an adapter cannot copy by itself: subclasses, and pandas' tables."""

from __future__ import annotations

import copy
import threading
from collections.abc import Callable
from typing import Any

shallow_copy = copy.copy
_thread = threading.local()


def table_of_reals(table: Any, real: Callable[[Any], Any]) -> Any:
    """A Series or a DataFrame itself, or a copy if `real` changes any of its columns."""
    if getattr(_thread, "is_looking", False):  # pandas' own methods may have been adapted
        return table
    _thread.is_looking = True
    try:
        return _converted(table, real)
    finally:
        _thread.is_looking = False


def _converted(table: Any, real: Callable[[Any], Any]) -> Any:
    if table.ndim == 1:
        if table.dtype != object or (cells := real(own := table.to_numpy())) is own:
            return table
        return type(table)(cells, table.index, object, table.name)
    result = table
    for place, dtype in enumerate(table.dtypes):
        if dtype == object:  # noqa: E721 - a dtype, not a type
            column = table.iloc[:, place]
            if (changed := _converted(column, real)) is not column:
                result = table.copy(deep=False) if result is table else result
                result.isetitem(place, changed)
    return result
