"""Importing this completes the array type and fills `duarray`'s own namespace."""

import functools
import importlib
import sys

import numpy

from duarray._array.array import duarray
from duarray._devices.streams import prefetch
from duarray._devices.transfers import asnumpy, device, synchronize
from duarray._dispatch import modules
from duarray._functions import every  # noqa: F401 - it registers the functions
from duarray._memory.buffer import SyncState
from duarray._memory.devices import Device
from duarray._ndarray import methods
from duarray._profiler import profile as profiling

__path__: list[str] = []  # old pickles name modules within it

_OWN = (duarray, Device, SyncState, asnumpy, device, prefetch, synchronize, profiling.profile)
_ON_FIRST_USE = {
    "ElementwiseKernel": "cuda_source",
    "RawKernel": "cuda_source",
    "ReductionKernel": "cuda_source",
    "data_parallel": "parallel",
    "fuse": "fusing",
}


def _load(name: str) -> object:
    module = importlib.import_module(f"duarray._user_kernels.{_ON_FIRST_USE[name]}")
    return _public.setdefault(name, getattr(module, name))


for _name in _ON_FIRST_USE:
    modules.OVERRIDES[_name] = functools.partial(_load, _name)
for _name in ("array_api", "backend", "cuda", "dask"):
    modules.OVERRIDES[_name] = functools.partial(importlib.import_module, f"duarray.{_name}")

methods.complete_array_type()
_public = vars(sys.modules["duarray"])
_public.update({own.__name__: own for own in _OWN})
_public["_OWN_NAMES"] = (*[own.__name__ for own in _OWN], *_ON_FIRST_USE)
modules.populate(_public, numpy)
