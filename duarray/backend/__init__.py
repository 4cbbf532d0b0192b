"""The protocol between duarray and the code that owns a device. Backends import nothing else."""

from duarray._native.core import DriverLaunch
from duarray.backend import _cache as kernel_cache
from duarray.backend._kernel import (
    Apply,
    Kernel,
    Load,
    Lookup,
    Position,
    Reduce,
    Scalar,
    Step,
    Store,
    Undefined,
    Window,
    renumbered,
)
from duarray.backend._ops import Op
from duarray.backend._protocol import (
    Backend,
    BackendUnavailableError,
    DeclinedError,
    DeviceArray,
    DeviceInfo,
    DeviceLostError,
    Launch,
    OpenLaunch,
    Services,
    later_kernels,
    prepare_on_host,
)
from duarray.backend._queues import Marker, Queue

__all__ = [
    "Apply",
    "Backend",
    "BackendUnavailableError",
    "DeclinedError",
    "DeviceArray",
    "DeviceInfo",
    "DeviceLostError",
    "DriverLaunch",
    "Kernel",
    "Launch",
    "Load",
    "Lookup",
    "Marker",
    "Op",
    "OpenLaunch",
    "Position",
    "Queue",
    "Reduce",
    "Scalar",
    "Services",
    "Step",
    "Store",
    "Undefined",
    "Window",
    "kernel_cache",
    "later_kernels",
    "prepare_on_host",
    "renumbered",
]
