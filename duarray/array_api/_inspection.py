"""The standard's inspection API."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy

from duarray._array.array import current_device
from duarray._memory import devices
from duarray._memory.devices import AUTO, CPU, Device
from duarray._settings import settings
from duarray.backend import BackendUnavailableError

_NUMPY: Any = numpy.__array_namespace_info__()


class Info:
    """What the namespace supports. Every device has all of NumPy's dtypes."""

    def capabilities(self) -> Any:
        return _NUMPY.capabilities()

    def default_device(self) -> Device:
        return current_device.get()

    def devices(self) -> Any:
        """`auto`, `cpu`, the GPUs, and the devices of any other backend that is in use."""
        if settings.backend != "numpy":
            with contextlib.suppress(BackendUnavailableError):
                devices.accelerators(settings.backend or "cupy")
        found = [AUTO, CPU, *[Device(place.name) for place in devices.started()]]
        return type(_NUMPY.devices())(found)  # a list until the standard of 2025, then a tuple

    def default_dtypes(self, *, device: Any = None) -> Any:
        Device(AUTO if device is None else device)
        return _NUMPY.default_dtypes()

    def dtypes(self, *, device: Any = None, kind: Any = None) -> Any:
        Device(AUTO if device is None else device)
        return _NUMPY.dtypes(kind=kind)
