"""The array type and NumPy's names: what users call, down to the point where work is recorded.

Importing this package completes the array type and fills `duarray`'s own namespace.
"""

import functools
import importlib
import sys

import numpy

from duarray._memory.buffer import SyncState
from duarray._memory.devices import Device
from duarray._namespace import functions, methods, mirror, replay  # noqa: F401 - it registers them
from duarray._namespace import profile as profiling
from duarray._namespace.array import duarray
from duarray._namespace.placement import asnumpy, device, prefetch, synchronize

_OWN = (duarray, Device, SyncState, asnumpy, device, prefetch, synchronize, profiling.profile)

for _name in ("array_api", "backend", "cuda", "dask"):
    mirror.OVERRIDES[_name] = functools.partial(importlib.import_module, f"duarray.{_name}")

replay.install()
methods.complete_array_type()
_public = vars(sys.modules["duarray"])
_public.update({own.__name__: own for own in _OWN}, _OWN_NAMES=tuple(own.__name__ for own in _OWN))
mirror.populate(_public, numpy)
