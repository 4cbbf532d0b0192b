"""Elementwise work: ufunc calls, casts, stores and `where`."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy

from duarray import _events
from duarray._memory import layout as layouts
from duarray._memory import sharing
from duarray._memory.buffer import OVERWRITE, READ, WRITE
from duarray._memory.devices import AUTO, Device
from duarray._memory.layout import DType, Layout, Shape, is_numeric
from duarray._namespace import operands
from duarray._namespace.array import (
    described,
    device_of,
    duarray,
    managed,
    promote,
    stand_in,
    wrap,
)
from duarray._namespace.operands import operand, shape_of
from duarray._namespace.reading import element
from duarray._planner.signature import MAP, Signature, Work
from duarray._tape import record, tape
from duarray._tape.library import View
from duarray.backend import DeclinedError, Op
from duarray.backend._ops import CAST, ROWS, WHERE

BOOL = numpy.dtype(bool)
COMPARISONS = frozenset(
    [numpy.equal, numpy.not_equal, numpy.less, numpy.less_equal, numpy.greater, numpy.greater_equal]
)
_WEAK = (int, float, complex)


@functools.lru_cache(4096)
def _result_layout(dtype: DType, char: str, shape: Shape, sources: tuple[Layout, ...]) -> Layout:
    """`char` is in the key because `long` and `longlong` are equal as dtypes."""
    if len(shape) < 2:
        return layouts.packed(dtype, shape)
    return layouts.packed(dtype, shape, layouts.iteration_order(len(shape), sources))


def compute(
    op: Op,
    values: Sequence[Any],
    loop: tuple[DType, ...],
    result: DType,
    shape: Shape,
    device: Device,
    into: duarray | Layout | None = None,
    learned: list[Signature] | None = None,
) -> duarray:
    """Record one op. It writes to a new array, or to `into` if that is an array."""
    arguments, sources = [], []
    for value, dtype in zip(values, loop, strict=True):
        argument = operands.as_argument(value, dtype)
        is_view = type(argument) is View
        arguments.append(argument.buffer if is_view else argument)
        sources.append(argument.layout.broadcast(shape) if is_view else None)
    work = Work(MAP, op, shape, tuple(sources), loop, result)
    if type(into) is duarray and is_on_tape(into):
        signature = record.signature_for(work, into._layout, False, device)
        record.append(signature, arguments, into._buffer)
        array = into
    else:
        if type(into) is not Layout:
            arrays = tuple([source for source in sources if source is not None])
            layout = _result_layout(result, result.char, shape, arrays)
        else:
            layout = into
        signature = record.signature_for(work, layout, True, device)
        array = managed(record.append(signature, arguments), layout)
        if type(into) is duarray:
            _assign_on_host(into, array)
            return into
    if learned is not None:
        learned.append(signature)
    return array


def is_on_tape(target: duarray) -> bool:
    """Whether a write to `target` may be deferred. One to shared memory must be seen at once."""
    if not promote(target):
        return False
    layout = target._layout
    return (layout.dense or layout.is_injective()) and not sharing.is_shared(target._buffer)


def host_array(value: Any, intent: Any = READ) -> Any:
    """An operand as NumPy takes it, for use under the tape's lock."""
    if type(value) is not duarray:
        return value
    if value._plain is not None:
        return value._plain
    return tape.host_view(value._buffer, value._layout, intent)


def _assign_on_host(target: duarray, value: Any) -> None:
    with tape.lock:
        source = host_array(value)
        replaces_all = target._plain is None and target._layout.whole and type(value) is not list
        if replaces_all and type(value) is duarray and value._plain is None:
            replaces_all = value._buffer is not target._buffer
        if replaces_all and record.error_modes().deferrable:
            source = numpy.asarray(source)
            if source.dtype.kind != "c" or target._layout.dtype.kind == "c":
                host_array(target, OVERWRITE)[...] = source
                return
        host_array(target, WRITE)[...] = source.real if _drops_imag(source, target) else source


def _drops_imag(source: Any, target: duarray) -> bool:
    return numpy.iscomplexobj(source) and described(target).dtype.kind not in "cb"


def check_writeable(target: duarray, what: str) -> None:
    if not (target._layout.writeable if target._plain is None else target._plain.flags.writeable):
        raise ValueError(f"{what} is read-only")


def warn_if_complex(source: DType, target: DType) -> None:
    if source.kind == "c" and target.kind not in "cb":
        _events.warn(
            "Casting complex values to real discards the imaginary part",
            numpy.exceptions.ComplexWarning,
        )


def assign(target: duarray, value: Any) -> None:
    """`target[...] = value` for a numeric target."""
    check_writeable(target, "assignment destination")
    dtype, shape = described(target).dtype, described(target).shape
    if type(value) is numpy.ndarray or type(value) is duarray:
        value = operand(value)
        if value._plain is None and target._plain is None and value._buffer is target._buffer:
            if value._layout is target._layout:
                return  # the second half of `x[a:b] += y`
        value = _fitted(value, shape)
        warn_if_complex(value.dtype, dtype)
    elif type(value) in (list, tuple, range):
        value = operand(numpy.array(value, dtype))
        if value.ndim > len(shape):
            raise DeclinedError("the value has more dimensions than its place")
        value = _fitted(value, shape)
    else:
        cell = numpy.empty((), dtype)
        cell[...] = operand(value)
        value = cell[()]
    device = device_of(target)
    if device is AUTO and type(value) is duarray:
        device = device_of(value)
    if not _worth_deferring(math.prod(shape), device, [value], target):
        _assign_on_host(target, value)
        return
    source = value.dtype if type(value) is duarray and _stays_an_array(value) else dtype
    if source is dtype and type(value) is duarray and value.dtype.kind == "c" != dtype.kind:
        value = value.real if dtype.kind != "b" else value
    compute(CAST, [value], (source,), source, shape, device, target)


def _stays_an_array(value: duarray) -> bool:
    return value._plain is None or value._plain.size != 1


def _worth_deferring(size: int, device: Device, values: Sequence[Any], target: Any) -> bool:
    if target is not None and device.accelerator is None:
        shared = sharing.is_shared(target._buffer) if target._plain is None else False
        if shared and not record.should_defer(0, device, operands.buffers_of(values)):
            return False  # nothing would fuse, and the result would only be copied
    return operands.is_deferred(size, device, values, target)


def _fitted(value: Any, shape: Shape) -> Any:
    """The value without the leading axes of length 1 that assignment allows it."""
    given = own = shape_of(value)
    while len(own) > len(shape) and own[0] == 1:
        own = own[1:]
    ends = zip(own[::-1], shape[::-1], strict=False)
    if len(own) > len(shape) or any(mine not in (1, wanted) for mine, wanted in ends):
        shapes = [str(each).replace(" ", "") for each in (given, shape)]
        raise ValueError(
            "could not broadcast input array from shape {} into shape {}".format(*shapes)
        )
    return value if own == given else value[(0,) * (len(given) - len(own)) + (...,)]


def convert(array: duarray, dtype: DType, order: str, device: Device) -> duarray:
    """A deferred copy of a numeric array, with NumPy's layout for `order`."""
    source = operands.as_view(array)
    layout = layouts.packed(dtype, source.layout.shape, layouts.copy_order(source.layout, order))
    own = source.layout.dtype
    return compute(CAST, [managed(*source)], (own,), own, layout.shape, device, layout)


@functools.lru_cache(4096)
def _resolve(
    ufunc: numpy.ufunc, kinds: tuple[Any, ...], chars: str, dtype: DType | None, casting: Any
) -> tuple[DType, ...]:
    """The dtypes of NumPy's loop, or NumPy's error. `chars` tells equal dtypes apart."""
    if ufunc in COMPARISONS and int in [kind for kind in kinds if type(kind) is type]:
        # NumPy has a loop of its own for Python integers; ours converts them to the array's dtype.
        other = next(kind for kind in kinds if type(kind) is not type)
        if other is not None and other.kind in "iu":
            kinds = tuple([other if kind is int else kind for kind in kinds])
    options = {} if dtype is None else {"signature": (None,) * ufunc.nin + (dtype,) * ufunc.nout}
    loop: tuple[DType, ...] = ufunc.resolve_dtypes(kinds, casting=casting, **options)  # type: ignore[arg-type]
    if not all(map(is_numeric, loop)) or any(op.spelling(loop[0]) is None for op in ROWS[ufunc]):
        raise DeclinedError(f"there is no kernel for {loop[0]}")
    return loop


def _loop_for(
    ufunc: numpy.ufunc, values: Sequence[Any], outs: Sequence[Any], dtype: Any, casting: Any
) -> tuple[DType, ...]:
    kinds = [
        type(v) if type(v) in _WEAK else BOOL if type(v) is bool else None if v is None else v.dtype
        for v in (*values, *outs)
    ]
    # A dtype compares equal to the Python type of the same name, which promotes differently.
    chars = "".join([getattr(kind, "char", "-") for kind in kinds])
    return _resolve(
        ufunc, tuple(kinds), chars, dtype if dtype is None else numpy.dtype(dtype), casting
    )


def apply(
    ufunc: numpy.ufunc,
    inputs: Sequence[Any],
    learned: list[Signature] | None = None,
    /,
    out: Any = None,
    *,
    where: Any = True,
    dtype: Any = None,
    casting: Any = "same_kind",
    order: Any = "K",
    subok: bool = True,
) -> Any:
    """Call a ufunc that has rows in the op table.

    `learned` receives the signature if the same kinds of operands would always get it.
    """
    values = [operand(value) for value in inputs]
    keep_0d = out is ...
    given = (
        (None,) * ufunc.nout if out is None or keep_0d else out if type(out) is tuple else (out,)
    )
    if len(given) != ufunc.nout or any(
        type(o) not in (duarray, numpy.ndarray, type(None)) for o in given
    ):
        raise DeclinedError("`out` is of another type")
    outs = [None if each is None else operand(each) for each in given]
    masks = [] if where is True else [operands.array_operand(where)]
    arrays = [each for each in (*values, *masks, *outs) if type(each) is duarray]
    shape = operands.broadcast_shapes((), *map(shape_of, arrays))
    buffers = operands.buffers_of(arrays)
    device = operands.common_device(buffers)
    target = outs[0] if ufunc.nout == 1 else None
    if not _worth_deferring(math.prod(shape), device, arrays, target):
        options = {"where": where, "dtype": dtype, "casting": casting, "order": order}
        return _apply_on_host(ufunc, values, given, outs, device, keep_0d, options)
    if masks and (masks[0].dtype != BOOL or None in map(type_or_none, outs)):
        raise DeclinedError("`where` is not boolean, or has no `out`")
    loop = _loop_for(ufunc, values, outs, dtype, casting)
    for each in outs:
        if each is not None:
            _check_output(each, shape)
    if casting == "unsafe":
        for value, wanted in zip(values, loop, strict=False):
            if type(value) is duarray:
                warn_if_complex(value.dtype, wanted)
    layout = _ordered_layout(order, arrays, shape)
    ops, values, loop, usual = _specialized(ufunc, values, loop, masks)
    if not (
        usual
        and shape
        and learned is not None
        and record.should_defer(math.prod(shape), device, ())
    ):
        learned = None
    direct = ufunc.nout == 1 and not masks
    results: list[Any] = []
    for op, result, each in zip(ops, loop[len(values) :], outs, strict=True):
        into = (
            each
            if direct and each is not None
            else layout and layouts.packed(result, shape, layout)
        )
        if masks:
            with numpy.errstate(all="ignore"):  # NumPy would not compute what the mask leaves out
                results.append(compute(op, values, loop[: len(values)], result, shape, device))
        else:
            results.append(
                compute(op, values, loop[: len(values)], result, shape, device, into, learned)
            )
    for place, each in enumerate(outs):
        if each is None:
            results[place] = results[place] if shape or keep_0d else element(results[place])
            continue
        warn_if_complex(loop[len(values) + place], each.dtype)
        if not direct:
            store_where(each, results[place], masks[0] if masks else None, device)
        results[place] = given[place]
    return results[0] if ufunc.nout == 1 else tuple(results)


def type_or_none(value: Any) -> type | None:
    return None if value is None else type(value)


def store_where(target: duarray, value: Any, mask: duarray | None, device: Device) -> None:
    """Write `value` into `target`, where `mask` is true if there is one."""
    dtype, shape = described(target).dtype, described(target).shape
    if mask is None:
        compute(CAST, [value], (dtype,), dtype, shape, device, target)
    else:
        compute(WHERE, [mask, value, target], (BOOL, dtype, dtype), dtype, shape, device, target)


def _check_output(out: duarray, shape: Shape) -> None:
    check_writeable(out, "output array")
    if shape_of(out) != shape:
        own, wanted = (str(each).replace(" ", "") for each in (shape_of(out), shape))
        raise ValueError(
            f"non-broadcastable output operand with shape {own} doesn't match the broadcast "
            f"shape {wanted}"
        )


def _ordered_layout(order: Any, arrays: Sequence[Any], shape: Shape) -> list[int] | None:
    """The result's axes from slowest to fastest, or None to follow the operands."""
    if order in ("K", None) or not shape:
        return None
    if order not in ("C", "F", "A"):
        raise DeclinedError(f"order is {order!r}")
    fortran = order == "F" or (order == "A" and all(a.flags.f_contiguous for a in arrays))
    return list(range(len(shape)))[:: -1 if fortran else 1]


def _specialized(
    ufunc: numpy.ufunc, values: list[Any], loop: tuple[DType, ...], masks: list[Any]
) -> tuple[tuple[Op, ...], list[Any], tuple[DType, ...], bool]:
    """The ops, operands and loop to record, and whether they are the ufunc's usual ones."""
    if ufunc is numpy.power:
        exponent = values[1]
        is_number = type(exponent) is not duarray
        if loop[1].kind == "i":
            negative = exponent < 0
            negative = negative & masks[0] if masks else negative
            if negative.any() if hasattr(negative, "any") else negative:
                raise ValueError("Integers to negative integer powers are not allowed.")
        simpler = is_number and loop[0].kind == "f" and _exact_powers(loop[0]).get(exponent)
        if simpler:
            return ROWS[simpler], values[:1], (loop[0], loop[2]), False
        return ROWS[ufunc], values, loop, False
    if ufunc in COMPARISONS:
        for value, dtype in zip(values, loop, strict=False):
            if type(value) is int and dtype.kind in "iu" and not _fits(value, dtype):
                probe = [stand_in(v).flat[0] if type(v) is duarray else v for v in values]
                return (CAST,), [bool(ufunc(*probe))], (loop[2], loop[2]), False
    return ROWS[ufunc], values, loop, True


def _fits(value: int, dtype: DType) -> bool:
    limits = numpy.iinfo(dtype)
    return bool(limits.min <= value <= limits.max)


@functools.cache
def _exact_powers(dtype: DType) -> dict[Any, numpy.ufunc]:
    powers = {2: numpy.square, -1: numpy.reciprocal, 1: numpy.positive}
    with numpy.errstate(invalid="ignore"):  # only some versions and dtypes take the square root
        takes_root = numpy.isnan(numpy.power(numpy.full(2, -numpy.inf, dtype), 0.5)[0])
    return {**powers, 0.5: numpy.sqrt} if takes_root else powers


def _apply_on_host(
    ufunc: numpy.ufunc,
    values: Sequence[Any],
    given: Sequence[Any],
    outs: Sequence[Any],
    device: Device,
    keep_0d: bool,
    options: dict[str, Any],
) -> Any:
    with tape.lock:
        real = [host_array(value) for value in values]
        options["where"] = host_array(options["where"])
        for each in outs:
            if each is not None:
                check_writeable(each, "output array")
                options["out"] = tuple([host_array(each, WRITE) for each in outs])
        results = ufunc(*real, **options, **({"out": ...} if keep_0d else {}))
    wrapped = [
        own
        if own is not None
        else wrap(result, device)
        if type(result) is numpy.ndarray
        else result
        for own, result in zip(given, results if ufunc.nout > 1 else (results,), strict=True)
    ]
    return wrapped[0] if ufunc.nout == 1 else tuple(wrapped)
