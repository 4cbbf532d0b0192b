"""The standard's `linalg` extension."""

from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

import numpy.linalg as _real

from duarray.array_api import _departures, _results

_results.populate(globals(), _real, _departures.LINALG)

if _TYPE_CHECKING:

    def __getattr__(name: str) -> _Any: ...
