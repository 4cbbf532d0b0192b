"""NumPy's namespace and NumPy's results, with large work fused and run on the GPU.

Write `import duarray as np`. Every name that is not defined here is NumPy's, found on first use.
"""

import functools as _functools
import importlib as _importlib
import sys as _sys

import numpy as _numpy

from duarray import _dask
from duarray._memory.buffer import SyncState
from duarray._memory.devices import Device
from duarray._namespace import functions as _functions  # noqa: F401 - it registers them
from duarray._namespace import methods as _methods
from duarray._namespace import mirror as _mirror
from duarray._namespace import replay as _replay
from duarray._namespace.array import duarray
from duarray._namespace.placement import asnumpy, device, prefetch, synchronize
from duarray._namespace.profile import profile

_OWN_NAMES = tuple(
    own.__name__
    for own in (duarray, Device, SyncState, asnumpy, device, prefetch, synchronize, profile)
)

for _name in ("array_api", "cuda", "dask"):
    _mirror.OVERRIDES[_name] = _functools.partial(_importlib.import_module, f"duarray.{_name}")

_replay.install()
_methods.complete_array_type()
_mirror.populate(globals(), _numpy)
_sys.meta_path.append(_mirror.Finder())
_dask.watch()
