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
_ON_FIRST_USE = {
    "ElementwiseKernel": "cuda_source",
    "RawKernel": "cuda_source",
    "ReductionKernel": "cuda_source",
    "data_parallel": "parallel",
    "fuse": "fusing",
}


def _load(name: str) -> object:
    module = importlib.import_module(f"duarray._kernels.{_ON_FIRST_USE[name]}")
    return _public.setdefault(name, getattr(module, name))


for _name in _ON_FIRST_USE:
    mirror.OVERRIDES[_name] = functools.partial(_load, _name)
for _name in ("array_api", "backend", "cuda", "dask"):
    mirror.OVERRIDES[_name] = functools.partial(importlib.import_module, f"duarray.{_name}")

replay.install()
methods.complete_array_type()
_public = vars(sys.modules["duarray"])
_public.update({own.__name__: own for own in _OWN})
_public["_OWN_NAMES"] = (*[own.__name__ for own in _OWN], *_ON_FIRST_USE)
mirror.populate(_public, numpy)
