"""Runs an entry by one of NumPy's calls, where the core has no inner loop for it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy

from duarray import _events
from duarray._intent import READ, WRITE
from duarray._layout import DType, Layout, Shape
from duarray._native.core import Entry, Form, warn_of
from duarray._signature import GATHER, MAP, POSITION, Kind, Signature, Work
from duarray.backend._ops import CAST


@contextlib.contextmanager
def timed_entries(forms: Sequence[Form], shape: Shape) -> Iterator[None]:
    """A profile has one row for the entries of one line."""
    names = [Kind(form.kind).name.lower() if form.op is None else form.op.name for form in forms]
    name = "_".join(list(dict.fromkeys(names))[:4]) + " (unfused)" * (len(forms) > 1)
    _events.running_line = forms[0].line
    try:
        with _events.timed("kernel", 1, f"{name} over {shape}"):
            yield
    finally:
        _events.running_line = None


def run_by_numpy(entry: Entry, numbers: Sequence[int]) -> None:
    signature = Signature(entry.form, iter(numbers))
    work, op = signature.work, signature.work.op

    def on_float_error(kind: str, flags: int) -> None:
        name = "reduce" if work.axes else getattr(op and op.ufunc, "__name__", "cast")
        warn_of(flags, name, entry)

    out = signature.out.over(entry.target.acquire(None, WRITE))
    with numpy.errstate(all="call", call=on_float_error):
        if work.kind is GATHER or work.kind is POSITION:
            out[...] = (
                _positions(work) if work.kind is POSITION else _gathered(work, entry.operands)
            )
            return
        assert op is not None
        values = list(map(_value, entry.operands, work.operands, work.loop))
        is_apart = all(operand is not entry.target for operand in entry.operands)
        is_direct = is_apart and (out.dtype == work.result or op is CAST)
        made = out if is_direct else numpy.empty(out.shape, work.result)
        if work.kind is MAP:
            op.host(*values, out=made)
        elif op.ufunc is None:
            made[...] = op.host(values[0], work.axes[0], keepdims=True)
        else:
            op.ufunc.reduce(values[0], work.axes, work.result.type, out=made, keepdims=True)
        if not is_direct:
            CAST.host(made, out=out)


def _value(operand: Any, layout: Layout | None, dtype: DType) -> Any:
    if layout is None:
        return numpy.array(operand, dtype)
    value = layout.over(operand.acquire(None, READ))
    if layout.dtype == dtype:
        return value
    distinct = value[(*[slice(None) if stride else slice(1) for stride in value.strides], ...)]
    CAST.host(distinct, out=(cast := numpy.empty_like(distinct, dtype)))
    return numpy.broadcast_to(cast, value.shape)


def _positions(work: Work) -> Any:
    counts = numpy.indices(work.shape, numpy.int64, sparse=True)
    terms = [count * stride for count, stride in zip(counts, work.detail, strict=True) if stride]
    return sum(terms[1:], terms[0]) if terms else 0


def _gathered(work: Work, buffers: Sequence[Any]) -> Any:
    """The table is seen with one axis for each index, and one for each that it is copied along."""
    table, *indices = [layout for layout in work.operands if layout is not None]
    copied = [axis for axis, stride in enumerate(table.strides) if stride and work.shape[axis] > 1]
    dimensions = [*work.detail, *[(work.shape[axis], table.strides[axis]) for axis in copied]]
    shape, strides = zip(*dimensions, strict=True)
    source = table.view(shape, strides).over(buffers[0].acquire(None, READ))
    same = tuple([0 if axis in copied else slice(None) for axis in range(len(work.shape))])
    key = [
        index.over(buffer.acquire(None, READ))[same]
        for index, buffer in zip(indices, buffers[1:], strict=True)
    ]
    picked = source.take(key[0], 0) if len(key) == 1 and source.flags.carray else source[(*key,)]
    return numpy.moveaxis(picked, range(picked.ndim - len(copied), picked.ndim), copied)
