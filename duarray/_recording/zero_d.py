"""0-d arrays made by `duarray.array_api`, which operators must not turn into NumPy scalars.

A library written to the standard would take such a scalar for an array of another namespace.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy

from duarray._array.array import duarray, wrap
from duarray._memory.devices import Device
from duarray._recording import operands


def lasting(scalar: numpy.generic, device: Device) -> duarray:
    array = wrap(numpy.array(scalar), device)
    array._stays_array = True
    return array


def kept(result: Any, inputs: Sequence[Any]) -> Any:
    """An operator's result, as a 0-d array if it is a scalar that came from a lasting one."""
    if type(result) is duarray or not isinstance(result, numpy.generic):
        return result
    if not any(type(value) is duarray and value._stays_array for value in inputs):
        return result
    return lasting(result, operands.common_device(operands.buffers_of(inputs)))
