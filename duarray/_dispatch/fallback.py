"""The one generic fallback: any NumPy callable, run by NumPy on the host."""

from __future__ import annotations

import os
import traceback
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy

from duarray import _events
from duarray._array.array import (
    NUMBERS,
    PLAIN_DEVICE,
    current_device,
    duarray,
    export,
)
from duarray._array.nests import SEQUENCES, find_arrays, replaced
from duarray._intent import DEVICE, HOST
from duarray._memory.devices import Device
from duarray._native import core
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
    *("nditer", "nested_iters", "from_dlpack", "scipy."),
)

# A call with only these arguments runs none of the user's code, so it can be made twice.
_INERT = frozenset([bool, int, float, complex, str, bytes, slice, range, type(None), type(...)])
# These never write to an array, other than their `out`.
_READERS = ("save", "random.")
_FROM_PYTHON = " (vectorized)"  # in the name of a ufunc that calls the user's function
_NOT_AN_ARRAY = "__array__ method not producing an array"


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
    if buffers and reason is not None:
        _announce(name, reason, buffers)
        if _events.listeners:
            with _events.timed("fallback", 1, f"{name}: {reason}"):
                return run_on_host(function, name, args, kwargs, None, device)
    tape.compute(buffers)
    arrays = list({id(array): array for array in arrays}.values())
    for_values = not name.startswith((*KEEPERS, "lib.stride_tricks."))
    if read_only := _only_read(name, args, kwargs, arrays):
        reals = {id(a): export(a, id(a) not in read_only, for_values) for a in arrays}
        leases = [core.lease_under(reals[key]) for key in read_only]
        try:
            result = _call(function, args, kwargs, reals, device)
            reals.clear()
            if not _has_view_of(result, leases):
                return result
            del result  # it has inherited a flag that its argument did not really have
        except (ValueError, TypeError):  # perhaps at a read-only argument; if not, it raises again
            if name.startswith(_READERS):
                raise
    reals = {id(array): export(array, True, for_values) for array in arrays}
    return _call(function, args, kwargs, reals, device)


def _has_view_of(result: Any, leases: list[Any]) -> bool:
    """Empties `leases`, to see whether anything else keeps them alive."""
    if any(lease.was_viewed for lease in leases):
        return True
    if result is None or type(result) in NUMBERS:
        return False
    if type(result) is duarray and result._is_numeric and not result._buffer.is_shared():
        return False
    references = list(map(weakref.ref, leases))
    leases.clear()
    return any(reference() for reference in references)


def _announce(name: str, reason: str, buffers: list[Any]) -> None:
    if settings.fallback != "allow":
        tape.compute(buffers)
        if any((b.state is DEVICE and b.copy) or b.device.accelerator for b in buffers):
            cause = reason.rstrip(".")
            message = f"{name} runs on the host, away from its data on the device: {cause}."
            if settings.fallback == "raise":
                raise FallbackError(f"{message} Set DUARRAY_FALLBACK=allow to permit that.")
            _events.warn(message, FallbackWarning)


def _only_read(
    name: str, args: Sequence[Any], kwargs: Mapping[str, Any], arrays: list[duarray]
) -> set[int]:
    """The writeable arrays to pass as read-only, which spares a device copy and pending readers."""
    busy = {id(array) for array in arrays if array._writeable and not _is_at_rest(array)}
    if not busy:
        return busy
    is_repeatable = name.startswith(_READERS) or all(map(_is_inert, (*args, *kwargs.values())))
    calls_back = _FROM_PYTHON in name or numpy.geterrcall() is not None
    if not is_repeatable or calls_back or name.startswith(KEEPERS):
        return set()
    # Some versions of `accumulate` ignore the flag on `out`, which is never earlier than fourth.
    targets = [kwargs.get("out"), *args[3:]]
    if name.rpartition(".")[2] in WRITERS:
        targets += args[:1] or kwargs.values()
    return busy - set(map(id, find_arrays(targets, [])))


def _is_inert(value: Any) -> bool:
    kind = type(value)
    if kind in _INERT or kind in NUMBERS:
        return True
    if kind in SEQUENCES:
        return NUMBERS.issuperset(map(type, value)) or all(map(_is_inert, value))
    if kind is type:  # as a dtype; any other class may be a callback
        return value in _INERT or _is_numpys(value)
    if kind is duarray or (issubclass(kind, (numpy.ndarray, numpy.generic)) and _is_numpys(kind)):
        return not value.dtype.hasobject  # an element's operators are callbacks
    return issubclass(kind, (numpy.dtype, os.PathLike))


def _is_numpys(kind: type) -> bool:
    return kind.__module__.partition(".")[0] == "numpy"


def _is_at_rest(array: duarray) -> bool:
    return array._buffer.state is HOST and not array._buffer.is_pending(readers_too=True)


def _call(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    reals: Mapping[int, Any],
    device: Device,
) -> Any:
    given = (*args, *kwargs.values())
    if reals:
        args = [replaced(value, reals) for value in args]
        kwargs = {key: replaced(value, reals) for key, value in kwargs.items()}
    try:
        result = function(*args, **kwargs)
    except ValueError as error:
        if not refuses_our_type(error):
            raise
        result = function(*map(_adapted, args), **{k: _adapted(v) for k, v in kwargs.items()})
    return core.wrapped(result, given, (*args, *kwargs.values()), device)


def refuses_our_type(error: ValueError) -> bool:
    """Whether an `__array__` gave NumPy one of ours. In a callback, that is the user's error."""
    frames = traceback.walk_tb(error.__traceback__)
    return _NOT_AN_ARRAY in str(error) and all(
        core.is_library(frame.f_code.co_filename) for frame, _ in frames
    )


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


def restore_elements(objects: Any, nests: Sequence[Any]) -> None:
    """Where NumPy has put whole arguments into a new object array, put the caller's own."""
    arrays = [array for array in find_arrays(nests, []) if not array.dtype.hasobject]
    ours = {id(array if array._is_numeric else array._real): array for array in arrays}
    flat = objects.ravel("K")
    for place, item in enumerate(flat if ours else ()):
        source = core.exported_from(item)
        if (own := ours.get(id(item if source is None else source))) is not None:
            flat[place] = own
