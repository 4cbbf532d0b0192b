"""The one generic fallback: any NumPy callable, run by NumPy on the host."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy

from duarray import _events
from duarray._memory import sharing
from duarray._memory.buffer import DEVICE
from duarray._memory.devices import Device
from duarray._namespace import operands
from duarray._namespace.array import (
    PLAIN_DEVICE,
    current_device,
    duarray,
    export,
    owner_of,
    wrap,
)
from duarray._settings import settings
from duarray._tape import tape

# These write to their first argument. Others that try are caught by the read-only flag and run
# again; `ufunc.at` ignores that flag.
WRITERS = frozenset(
    "copyto put place putmask put_along_axis fill_diagonal at shuffle sort_in_place "
    "partition_in_place fill setfield __setitem__ __iadd__ __isub__ __imul__ __itruediv__ "
    "__ifloordiv__ __imod__ __ipow__ __ilshift__ __irshift__ __iand__ __ior__ __ixor__ "
    "__imatmul__".split()
)
# These keep their arguments or look at the flag, so all arguments are passed as they are.
KEEPERS = ("ma.", "rec.", "ctypeslib.", "require", "frombuffer", "nested_iters", "from_dlpack")
# Views from these are read-only by design, not because their argument was.
READ_ONLY_VIEWS = frozenset(["diag", "diagonal", "broadcast_to", "imag", "sliding_window_view"])

_REFUSED_TO_WRITE = re.compile("read-only|writ(e)?able|is not acceptable")
_SEQUENCES = (list, tuple)
_SEARCHED = frozenset([duarray, list, tuple])
_MAX_NESTING = 64


class FallbackError(RuntimeError):
    """NumPy would have had to do the work on the host, and DUARRAY_FALLBACK forbids that."""


class FallbackWarning(RuntimeWarning):
    """NumPy did the work on the host, on data from a device."""


def find_arrays(values: Any, found: list[duarray], depth: int = 0) -> list[duarray]:
    """Collect our arrays from `values` and the lists and tuples within."""
    for value in values:
        kind = type(value)
        if kind is duarray:
            found.append(value)
        elif kind in _SEQUENCES and depth < _MAX_NESTING and _may_hold_arrays(value):
            find_arrays(value, found, depth + 1)
    return found


def _may_hold_arrays(sequence: Sequence[Any]) -> bool:
    return not _SEARCHED.isdisjoint(map(type, sequence))


def _replaced(value: Any, real: Mapping[int, Any], depth: int = 0) -> Any:
    kind = type(value)
    if kind is duarray:
        return real[id(value)]
    if kind in _SEQUENCES and depth < _MAX_NESTING and _may_hold_arrays(value):
        items = [_replaced(item, real, depth + 1) for item in value]
        if any(new is not old for new, old in zip(items, value, strict=True)):
            return kind(items)
    return value


def run_on_host(
    function: Callable[..., Any],
    name: str,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    reason: str | None = None,
    device: Device | None = None,
) -> Any:
    """Call `function` on real arrays and wrap what it returns.

    With a `reason` the call counts as a fallback; without, the host is simply the right place.
    """
    arrays = find_arrays(args, [])
    if kwargs:
        find_arrays(kwargs.values(), arrays)
    buffers = operands.buffers_of(arrays)
    if device is None:
        device = current_device.get() if not arrays else PLAIN_DEVICE
        if buffers and name.rpartition(".")[2] in ("copyto", "__setitem__"):
            device = buffers[0].device
        elif buffers:
            device = operands.common_device(buffers)
    if not buffers:
        real = {id(array): array._plain for array in arrays}
        return _Results(arrays, real, args, kwargs, device).of(function)
    if reason is not None:
        _announce(name, reason, buffers)
    written = _written(name, args, kwargs, arrays)
    real = _exports(arrays, written)
    results = _Results(arrays, real, args, kwargs, device)
    results.restore_flag = name.rpartition(".")[2] not in READ_ONLY_VIEWS
    if len(written) < len(real):
        try:
            result = results.of(function)
            if not results.escaped:
                return result
        except (ValueError, TypeError) as error:
            if not _REFUSED_TO_WRITE.search(str(error)):
                raise
        results = _Results(arrays, _exports(arrays, set(real)), args, kwargs, device)
    return results.of(function)


def _announce(name: str, reason: str, buffers: list[Any]) -> None:
    if settings.fallback != "allow":
        tape.compute(buffers)
        if any(buffer.state is DEVICE or buffer.device.accelerator for buffer in buffers):
            message = f"{name} runs on the host, away from its data on the device: {reason}."
            if settings.fallback == "raise":
                raise FallbackError(f"{message} Set DUARRAY_FALLBACK=allow to permit that.")
            _events.warn(message, FallbackWarning)
    _events.report("fallback", 1, f"{name}: {reason}")


def _written(
    name: str, args: Sequence[Any], kwargs: Mapping[str, Any], arrays: list[duarray]
) -> set[int]:
    values = (*args, *kwargs.values())
    has_callback = any(callable(value) and not isinstance(value, type) for value in values)
    if has_callback or name.startswith(KEEPERS):
        return set(map(id, arrays))
    targets = [kwargs.get("out")]
    if name.rpartition(".")[2] in WRITERS:
        targets += args[:1] or kwargs.values()
    return set(map(id, find_arrays(targets, [])))


def _exports(arrays: list[duarray], written: set[int]) -> dict[int, Any]:
    return {id(array): export(array, writeable=id(array) in written) for array in arrays}


class _Results:
    """Makes one call, and turns the real arrays that it returns into ours."""

    restore_flag = False
    escaped = False  # whether a result of another type kept a view that we had made read-only

    def __init__(
        self,
        arrays: list[duarray],
        real: dict[int, Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        device: Device,
    ) -> None:
        self._arrays, self._real, self._device = arrays, real, device
        self._args, self._kwargs = args, kwargs

    def of(self, function: Callable[..., Any]) -> Any:
        args, kwargs, real = self._args, self._kwargs, self._real
        if real:
            args = [_replaced(value, real) for value in args]
            kwargs = {key: _replaced(value, real) for key, value in kwargs.items()}
        return self._wrapped(function(*args, **kwargs))

    def _wrapped(self, result: Any) -> Any:
        kind = type(result)
        if kind is numpy.ndarray:
            return self._array(result)
        if isinstance(result, tuple) or kind is list:
            if not any(issubclass(t, (numpy.ndarray, tuple, list)) for t in set(map(type, result))):
                return result
            items = [self._wrapped(item) for item in result]
            return kind._make(items) if hasattr(kind, "_make") else kind(items)
        if issubclass(kind, numpy.ndarray) and not result.flags.writeable:
            self.escaped = self.escaped or sharing.lease_under(result) is not None
        return result

    def _array(self, result: Any) -> Any:
        for array in self._arrays:
            if self._real[id(array)] is result:
                return array
        given = (*self._args, *self._kwargs.values())
        if any(
            result is value or (type(value) is tuple and _holds(value, result)) for value in given
        ):
            return result  # the caller's own real array, as from `out=`
        wrapped = wrap(result, self._device)
        if result.base is not None:
            self._link_to_owner(wrapped, result)
        return wrapped

    def _link_to_owner(self, wrapped: duarray, result: Any) -> None:
        for array in self._arrays:
            real = self._real[id(array)]
            if result.base is real or result.base is real.base:
                wrapped._base = owner_of(array)
                made_read_only = array._plain is None and not real.flags.writeable
                if made_read_only and array._layout.writeable and self.restore_flag:
                    if wrapped._plain is None:
                        wrapped._layout = wrapped._layout.with_writeable(True)
                    else:
                        self.escaped = True
                return


def _holds(values: tuple[Any, ...], item: Any) -> bool:
    return any(value is item for value in values)
