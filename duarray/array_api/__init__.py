"""The array API standard over duarray's arrays: what `x.__array_namespace__()` returns.

Where NumPy gives a scalar, these functions give a 0-d array, which has a device and a namespace.
NumPy's other names are here too, on the same terms.
"""

from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

import numpy as _numpy

from duarray import _namespace  # noqa: F401 - it completes the array type
from duarray.array_api import _departures, _results, fft, linalg
from duarray.array_api._inspection import Info as __array_namespace_info__  # noqa: N813

__array_api_version__: str = _numpy.__array_api_version__

_results.populate(globals(), _numpy, _departures.TOP_LEVEL)

if _TYPE_CHECKING:
    __all__ = ["__array_api_version__", "__array_namespace_info__", "fft", "linalg"]

    def __getattr__(name: str) -> _Any: ...
