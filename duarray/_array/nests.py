"""Finds and replaces our arrays within nested lists and tuples."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from duarray._array.array import duarray

SEQUENCES = (list, tuple)
_SEARCHED = frozenset([duarray, list, tuple])
_MAX_NESTING = 64


def find_arrays(values: Any, found: list[duarray], depth: int = 0) -> list[duarray]:
    """Collect our arrays from `values` and the lists and tuples within."""
    for value in values:
        kind = type(value)
        if kind is duarray:
            found.append(value)
        elif kind in SEQUENCES and depth < _MAX_NESTING and _may_hold_arrays(value):
            find_arrays(value, found, depth + 1)
    return found


def _may_hold_arrays(sequence: Sequence[Any]) -> bool:
    return not _SEARCHED.isdisjoint(map(type, sequence))


def replaced(value: Any, real: Mapping[int, Any], depth: int = 0) -> Any:
    kind = type(value)
    if kind is duarray:
        return real[id(value)]
    if kind in SEQUENCES and depth < _MAX_NESTING and _may_hold_arrays(value):
        items = [replaced(item, real, depth + 1) for item in value]
        if any(new is not old for new, old in zip(items, value, strict=True)):
            return kind(items)
    return value
