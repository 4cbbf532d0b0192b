"""Sends a chunk between workers as its host copy, and adopts the memory in which one arrives."""

from __future__ import annotations

from typing import Any

import numpy
from distributed.protocol import dask_deserialize, dask_serialize

from duarray import _namespace  # noqa: F401 - it completes the array type
from duarray._array.array import (
    adopt,
    current_device,
    duarray,
    export,
)
from duarray._memory.devices import AUTO, Device
from duarray.backend import BackendUnavailableError


def _serialize(array: duarray) -> tuple[dict[str, Any], list[Any]]:
    if not array._is_at_hand and not array.flags.forc and 0 not in array.strides:
        array = array.copy()  # packed where it is, so that only its own elements are downloaded
    real = export(array, writeable=False)
    header, frames = dask_serialize.dispatch(numpy.ndarray)(real)
    own = {"numpy": header, "device": str(array.device), "writeable": array.flags.writeable}
    return own, [memoryview(frame).toreadonly() for frame in frames]


def _landing(name: str) -> Device:
    """The sender's device if it named one that is here too: a client often has no GPU."""
    try:
        return current_device.get() if name == AUTO else Device(name)
    except (ValueError, BackendUnavailableError):
        return current_device.get()


def _deserialize(header: dict[str, Any], frames: list[Any]) -> duarray:
    # This copies a read-only frame, which may still be the sender's own memory.
    options = {**header["numpy"], "writeable": [header["writeable"]]}
    if not header["writeable"]:
        frames = [bytearray(frame) if memoryview(frame).readonly else frame for frame in frames]
    real = dask_deserialize.dispatch(numpy.ndarray)(options, frames)
    return adopt(real if real.flags.aligned else real.copy("K"), _landing(header["device"]))


dask_serialize.register(duarray, _serialize)
dask_deserialize.register(duarray, _deserialize)
