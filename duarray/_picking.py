"""Picks items out of a sequence without a Python loop."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

Picker = Callable[[Sequence[Any]], Sequence[Any]]


def picker(places: Sequence[int]) -> Picker:
    """Like `itemgetter`, but it gives a sequence for one place or none too."""
    if len(places) > 1:
        return operator.itemgetter(*places)
    return operator.itemgetter(slice(places[0], places[0] + 1) if places else slice(0))
