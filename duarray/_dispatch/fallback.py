"""The one generic fallback: any NumPy callable, run by NumPy on the host."""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any

import numpy

from duarray import _events
from duarray._array.array import (
    NUMBERS,
    PLAIN_DEVICE,
    current_device,
    duarray,
    export,
    owner_of,
    wrap,
)
from duarray._array.nests import SEQUENCES, find_arrays, replaced
from duarray._memory import sharing
from duarray._memory.buffer import DEVICE, HOST
from duarray._memory.devices import Device
from duarray._recording import operands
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
KEEPERS = (
    *("ma.", "rec.", "ctypeslib.", "require", "frombuffer"),
    *("nditer", "nested_iters", "from_dlpack"),
)

# A call with only these arguments can be made twice, and nobody can tell.
_INERT = (
    *(numpy.ndarray, numpy.generic, numpy.dtype, int, float, complex, str, bytes, type, slice),
    *(range, type(None), type(...), os.PathLike),
)
# These never write to an array, other than their `out`.
_READERS = ("save", "random.")
NOT_AN_ARRAY = "__array__ method not producing an array"


class FallbackError(RuntimeError):
    """NumPy would have had to do the work on the host, and DUARRAY_FALLBACK forbids that."""


class FallbackWarning(RuntimeWarning):
    """NumPy did the work on the host, on data from a device."""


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
        return _call(function, args, kwargs, _results(arrays, (), args, kwargs, device))
    if reason is not None:
        _announce(name, reason, buffers)
        if _events.listeners:
            with _events.timed("fallback", 1, f"{name}: {reason}"):
                return run_on_host(function, name, args, kwargs, None, device)
    tape.compute(buffers)
    written = _written(name, args, kwargs, arrays)
    if any(id(array) not in written for array in arrays):
        results = _results(arrays, written, args, kwargs, device)
        try:
            result = _call(function, args, kwargs, results)
            if not results.kept_a_read_only_view():
                return result
        except (ValueError, TypeError):  # perhaps at a read-only argument; if not, it raises again
            if name.startswith(_READERS):
                raise
    everything = set(map(id, arrays))
    return _call(function, args, kwargs, _results(arrays, everything, args, kwargs, device))


def _announce(name: str, reason: str, buffers: list[Any]) -> None:
    if settings.fallback != "allow":
        tape.compute(buffers)
        if any((b.state is DEVICE and b.copy) or b.device.accelerator for b in buffers):
            message = f"{name} runs on the host, away from its data on the device: {reason}."
            if settings.fallback == "raise":
                raise FallbackError(f"{message} Set DUARRAY_FALLBACK=allow to permit that.")
            _events.warn(message, FallbackWarning)


def _written(
    name: str, args: Sequence[Any], kwargs: Mapping[str, Any], arrays: list[duarray]
) -> set[int]:
    is_repeatable = name.startswith(_READERS) or _is_inert((*args, *kwargs.values()))
    if not is_repeatable or name.startswith(KEEPERS):
        return set(map(id, arrays))
    # Some versions of `accumulate` ignore the flag on `out`, which is never earlier than fourth.
    targets = [kwargs.get("out"), *args[3:]]
    if name.rpartition(".")[2] in WRITERS:
        targets += args[:1] or kwargs.values()
    # Read-only access spares a device copy, and work that waits to read. Others have neither.
    targets += [array for array in arrays if array._plain is not None or _is_at_rest(array)]
    return set(map(id, find_arrays(targets, [])))


def _is_inert(values: Sequence[Any]) -> bool:
    kinds = set(map(type, values))
    if not all(k is duarray or k in SEQUENCES or issubclass(k, _INERT) for k in kinds):
        return False
    return kinds.isdisjoint(SEQUENCES) or all(_is_inert(v) for v in values if type(v) in SEQUENCES)


def _is_at_rest(array: duarray) -> bool:
    return array._buffer.state is HOST and not tape.is_pending(array._buffer, readers_too=True)


def _results(
    arrays: list[duarray],
    written: Container[int],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    device: Device,
) -> Results:
    results = Results([], device, (*args, *kwargs.values()))
    for array in {id(array): array for array in arrays}.values():
        real = array._plain
        if real is None:
            real = export(array, writeable=id(array) in written)
            if array._layout.writeable and id(array) not in written:
                results.read_only.append(weakref.ref(sharing.lease_under(real)))
        results.pairs.append((array, real))
    return results


def _call(
    function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any], results: Results
) -> Any:
    if results.pairs:
        real = {id(array): exported for array, exported in results.pairs}
        args = [replaced(value, real) for value in args]
        kwargs = {key: replaced(value, real) for key, value in kwargs.items()}
    try:
        result = function(*args, **kwargs)
    except ValueError as error:
        if NOT_AN_ARRAY not in str(error):
            raise
        result = function(*map(_adapted, args), **{k: _adapted(v) for k, v in kwargs.items()})
    return results.wrapped(result)


class _ArrayLike:
    """An object whose `__array__` gives one of our arrays, where NumPy insists on its own."""

    def __init__(self, original: Any) -> None:
        self._original = original

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        array = self._original.__array__()
        return numpy.array(array, dtype, copy=copy) if type(array) is duarray else array

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)


def _adapted(value: Any) -> Any:
    kind = type(value)
    if kind in SEQUENCES:
        return kind(map(_adapted, value))
    is_numpys = issubclass(kind, (numpy.ndarray, numpy.generic))
    return _ArrayLike(value) if hasattr(kind, "__array__") and not is_numpys else value


class Results:
    """Turns the real arrays that one call returns into ours.

    `pairs` holds each of our arguments with the real array that stood for it, and `given` the
    arguments as the caller wrote them.
    """

    def __init__(
        self, pairs: list[tuple[duarray, Any]], device: Device, given: Sequence[Any] = ()
    ) -> None:
        self.pairs, self._device, self._given = pairs, device, given
        self.read_only: list[weakref.ref[Any]] = []
        """The leases on writeable arguments that were passed as read-only."""
        self._made_view = self._may_hold_view = False

    def kept_a_read_only_view(self) -> bool:
        """Whether the result has inherited a flag that its argument did not really have."""
        self.pairs.clear()
        return self._made_view or (self._may_hold_view and any(lease() for lease in self.read_only))

    def wrapped(self, result: Any) -> Any:
        kind = type(result)
        if kind is numpy.ndarray:
            return self._array(result)
        if kind in SEQUENCES or (issubclass(kind, tuple) and hasattr(kind, "_make")):
            if not any(issubclass(t, (numpy.ndarray, tuple, list)) for t in set(map(type, result))):
                return result
            items = [self.wrapped(item) for item in result]
            return kind._make(items) if hasattr(kind, "_make") else kind(items)
        self._may_hold_view |= result is not None and kind not in NUMBERS
        return result

    def _array(self, result: Any) -> Any:
        for array, real in self.pairs:
            if real is result:
                return array
        for value in self._given:
            if result is value or (type(value) is tuple and id(result) in map(id, value)):
                return result  # the caller's own real array, as from `out=`
        base = result.base
        if base is None and result.dtype.kind == "O":
            self._restore_elements(result)
        wrapped = wrap(result, self._device)
        self._may_hold_view |= base is not None or result.dtype.hasobject
        if base is not None:
            if self.read_only and (under := sharing.lease_under(result)):
                self._made_view |= any(lease() is under for lease in self.read_only)
            for array, real in self.pairs:
                if base is real or base is real.base:
                    wrapped._base = owner_of(array)
                    break
        return wrapped

    def _restore_elements(self, objects: Any) -> None:
        """Where NumPy has put whole arguments into a new object array, put the caller's own."""
        ours = {id(real): array for array, real in self.pairs if not real.dtype.hasobject}
        if ours and any(type(value) in SEQUENCES for value in self._given):
            flat = objects.ravel("K")
            for place, item in enumerate(flat):
                if id(item) in ours:
                    flat[place] = ours[id(item)]
