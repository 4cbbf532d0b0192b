"""The protocol between duarray and the code that owns a device. Backends import nothing else."""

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
    Launch,
    Services,
)

__all__ = [
    "Apply",
    "Backend",
    "BackendUnavailableError",
    "DeclinedError",
    "DeviceArray",
    "DeviceInfo",
    "Kernel",
    "Launch",
    "Load",
    "Lookup",
    "Op",
    "Position",
    "Reduce",
    "Scalar",
    "Services",
    "Step",
    "Store",
    "Undefined",
    "Window",
    "renumbered",
]
