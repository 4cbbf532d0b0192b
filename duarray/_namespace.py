"""Importing this completes the array type and fills `duarray`'s own namespace."""

from __future__ import annotations

import functools
import importlib
import sys

import numpy

from duarray._dispatch import modules
from duarray._general import general
from duarray._ndarray import members
from duarray._settings import settings

__path__: list[str] = []  # old pickles name modules within it

_OWN = {
    "duarray": "_native.core",
    "Device": "_memory.devices",
    "SyncState": "_intent",
    "asnumpy": "_devices.transfers",
    "device": "_devices.transfers",
    "prefetch": "_devices.streams",
    "synchronize": "_devices.transfers",
    "profile": "_profiler.profile",
    "ElementwiseKernel": "_user_kernels.cuda_source",
    "RawKernel": "_user_kernels.cuda_source",
    "ReductionKernel": "_user_kernels.cuda_source",
    "data_parallel": "_user_kernels.parallel",
    "adapt": "_interop.adapting",
    "fuse": "_user_kernels.fusing",
}


def _load(name: str) -> object:
    module = importlib.import_module(f"duarray.{_OWN[name]}")
    return _public.setdefault(name, getattr(module, name))


for _name in _OWN:
    modules.OVERRIDES[_name] = functools.partial(_load, _name)
for _name in ("array_api", "backend", "cuda", "dask", "scipy"):
    modules.OVERRIDES[_name] = functools.partial(importlib.import_module, f"duarray.{_name}")

# Each of these tells the core something that it needs from the start.
for _name in ("_tape.limits", "_memory.devices", *["_events"] * bool(settings.debug)):
    importlib.import_module(f"duarray.{_name}")
members.complete_array_type()
_public = vars(sys.modules["duarray"])
_public["_OWN_NAMES"] = tuple(_OWN)
modules.populate(_public, numpy)
general.catch_up()
