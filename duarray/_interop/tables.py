"""Our arrays in the cells of pandas' object columns, on their way to Arrow or DuckDB."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def table_of_reals(table: Any, real: Callable[[Any], Any]) -> Any:
    """A Series or a DataFrame itself, or a copy if `real` changes any of its columns."""
    if table.ndim == 1:
        if table.dtype != object or (cells := real(own := table.to_numpy())) is own:
            return table
        return type(table)(cells, table.index, object, table.name)
    result = table
    for place, dtype in enumerate(table.dtypes):
        if dtype == object:  # noqa: E721 - a dtype, not a type
            column = table.iloc[:, place]
            if (changed := table_of_reals(column, real)) is not column:
                result = table.copy(deep=False) if result is table else result
                result.isetitem(place, changed)
    return result
