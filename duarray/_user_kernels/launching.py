"""Runs a kernel written in CUDA, in order with the deferred work on its arguments."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Container, Mapping, Sequence
from typing import Any

import numpy

from duarray import _events
from duarray._array.array import current_device, duarray, managed, wrap
from duarray._devices import streams
from duarray._memory import devices, faults
from duarray._memory.devices import AUTO, Accelerator, Device
from duarray._native.core import Claim
from duarray._recording import operands
from duarray._tape import library, tape
from duarray._user_kernels.staging import Staged
from duarray.backend import BackendUnavailableError, DeclinedError


def checked_name(name: str) -> str:
    """A kernel's name is pasted into its source, so it must be an identifier and no more."""
    if not isinstance(name, str):
        raise TypeError(f"A kernel's name is a string, not a {type(name).__name__}.")
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError(f"Invalid kernel name: {name!r}. Use letters, digits and underscores.")
    return name


def gpu_for(name: str, device: Device) -> Accelerator:
    """The GPU on which the kernel `name` runs, given the device of its operands."""
    try:
        gpus = devices.accelerators("cupy")
    except BackendUnavailableError as error:
        raise BackendUnavailableError(
            f"The kernel {name} is CUDA source, so it needs a GPU. {error} "
            "A function under duarray.fuse runs anywhere."
        ) from error.__cause__
    named = current_device.get() if device is AUTO else device
    if named.accelerator is not None and named.accelerator in gpus:
        return named.accelerator
    if device is not AUTO:
        raise operands.DeviceMismatchError(
            f"The kernel {name} is CUDA source, but its operands are on {device}. "
            "Move them first, as in x.to('cuda')."
        )
    return gpus[0]


def launch(
    routine: str,
    kernel: Any,
    args: Sequence[Any],
    writes: Container[int],
    options: Mapping[str, Any],
    stream: Any,
) -> list[duarray]:
    """Call a backend's routine for `kernel`. Gives the arrays that it made."""
    if any(isinstance(value, numpy.ndarray) for value in args):
        device = operands.common_device(operands.buffers_of(args))
    else:
        device = current_device.get()
    on_stream = contextlib.nullcontext() if stream is None else streams.checked(stream)
    with on_stream, tape.lock, Claim([each._buffer for each in args if type(each) is duarray]):
        place = gpu_for(kernel.name, device)
        staged = Staged(args, writes, as_pointers=routine == "RawKernel")
        given = [kernel, bool(_events.listeners), *staged.args]
        faults.note_launch(kernel.name)
        try:
            made = library.call(place, device, routine, given, options, staged.written, kernel.name)
        except DeclinedError as error:
            if isinstance(error.__cause__, MemoryError):
                raise MemoryError(f"The kernel {kernel.name} cannot run: {error}") from None
            raise
        staged.write_back()
    assert isinstance(made, list)
    return [_as_array(view, device) for view in made]


def _as_array(view: library.View, device: Device) -> duarray:
    layout = view.layout
    return managed(*view) if layout.size else wrap(numpy.empty(layout.shape, layout.dtype), device)
