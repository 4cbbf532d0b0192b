"""`einsum`: contractions as matrix products, and the rest as fused products and sums.

NumPy's own Python handles `optimize`. This module stands in for the C function beneath it.
"""

from __future__ import annotations

import functools
import math
import operator
import re
import string
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy

from duarray import _layout as layouts
from duarray._array.array import MIN_SIZE, duarray, view_of
from duarray._dispatch import numpy_source, registry, wrappers
from duarray._dispatch.registry import ALWAYS, LIBRARY, VIEW, OnHost
from duarray._dispatch.results import arranged, check_out, delivered, layout_of
from duarray._functions.linalg.strategies import accumulator, is_worth_fusing, sum_of_products
from duarray._layout import DType, Layout, Shape, is_numeric
from duarray._recording import operands
from duarray.backend import DeclinedError

LETTERS = string.ascii_uppercase + string.ascii_lowercase
_TERM = re.compile(r"[A-Za-z]*(\.\.\.)?[A-Za-z]*")
_FIRST_UNNAMED = 0x100  # the axes under an ellipsis get labels from here on


class Factor(NamedTuple):
    """An operand with one label for each axis, none of them repeated."""

    array: Any
    labels: str

    def along(self, labels: str) -> Any:
        """The array with its axes in this order, and of length 1 for the labels that it lacks."""
        order = [self.labels.index(label) for label in labels if label in self.labels]
        key = [slice(None) if label in self.labels else None for label in labels]
        return self.array.transpose(order)[(*key, ...)]


def _spelled(sublist: Any) -> str:
    try:
        numbers = [item if item is ... else operator.index(item) for item in sublist]
    except TypeError:
        raise OnHost from None  # NumPy has the error, here and wherever this module gives up
    if not all(item is ... or 0 <= item < len(LETTERS) for item in numbers):
        raise OnHost
    return "".join(["..." if item is ... else LETTERS[item] for item in numbers])


def _as_subscripts(args: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    if isinstance(args[0], (str, bytes)):
        return args[0] if isinstance(args[0], str) else args[0].decode("latin-1"), args[1:]
    subscripts = ",".join(map(_spelled, args[1::2]))
    if len(args) % 2:
        return f"{subscripts}->{_spelled(args[-1])}", args[:-1:2]
    return subscripts, args[::2]


@functools.lru_cache(1024)
def _parsed(subscripts: str, shapes: tuple[Shape, ...]) -> tuple[list[str], str, dict[str, int]]:
    """The labels of each operand and of the result, and the length of each label's axis."""
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    terms = inputs.split(",")
    if len(terms) != len(shapes) or not all(map(_TERM.fullmatch, [*terms, output])):
        raise OnHost
    spare = [len(s) - len(term.replace("...", "")) for term, s in zip(terms, shapes, strict=True)]
    unnamed = "".join([chr(_FIRST_UNNAMED + axis) for axis in range(max(spare))])
    if not arrow:
        output = "..." + "".join([label for label in LETTERS if inputs.count(label) == 1])
    if unnamed and "..." not in output:
        raise OnHost
    output = output.replace("...", unnamed)
    extents: dict[str, int] = {}
    for place, shape in enumerate(shapes):
        term = terms[place] = terms[place].replace("...", unnamed[len(unnamed) - spare[place] :])
        if len(term) != len(shape):
            raise OnHost
        for label, extent in zip(term, shape, strict=True):
            if extents.get(label, 1) == 1:
                extents[label] = extent
            if extent != shape[term.index(label)] or extent not in (1, extents[label]):
                raise OnHost
    if len(set(output)) != len(output) or not extents.keys() >= set(output):
        raise OnHost
    return terms, output, extents


def _along(layout: Layout, term: str, labels: str) -> Layout:
    """A view with one axis for each of `labels`. One that the term repeats gives a diagonal."""
    axes = [[axis for axis, own in enumerate(term) if own == label] for label in labels]
    shape = tuple([layout.shape[each[0]] if each else 1 for each in axes])
    return layout.view(shape, tuple([sum([layout.strides[a] for a in each]) for each in axes]))


def _view(array: Any, term: str, labels: str) -> Any:
    layout = _along(layout_of(array), term, labels)
    if array._is_numeric:
        return view_of(array, layout)
    real = numpy.lib.stride_tricks.as_strided(array._real, layout.shape, layout.strides)
    return operands.operand(real)


def _factor(array: Any, term: str, dtype: DType) -> Factor:
    labels = "".join(dict.fromkeys([c for c, n in zip(term, array.shape, strict=True) if n > 1]))
    array = array if labels == term else _view(array, term, labels)
    return Factor(array.astype(dtype, copy=False), labels)


def _fused(factors: Sequence[Factor], kept: str, dtype: DType) -> Factor:
    labels = "".join(dict.fromkeys("".join([factor.labels for factor in factors])))
    axes = tuple([axis for axis, label in enumerate(labels) if label not in kept])
    result = sum_of_products([factor.along(labels) for factor in factors], axes, dtype)
    return Factor(operands.array_operand(result), "".join([c for c in labels if c in kept]))


def _contracted(a: Factor, b: Factor, kept: str, extents: Mapping[str, int], dtype: DType) -> Any:
    if not set(a.labels) <= set(kept + b.labels):
        a = _fused([a], kept + b.labels, dtype)
    if not set(b.labels) <= set(kept + a.labels):
        b = _fused([b], kept + a.labels, dtype)
    batch = "".join([c for c in a.labels if c in b.labels and c in kept])
    inner = "".join([c for c in a.labels if c not in kept])
    rows = "".join([c for c in a.labels if c not in b.labels])
    columns = "".join([c for c in b.labels if c not in a.labels])
    if not (inner and rows + columns):
        return _fused([a, b], kept, dtype)

    def matrices(factor: Factor, *groups: str) -> Any:
        shape = [math.prod([extents[c] for c in group]) for group in (*batch, *groups)]
        return factor.along(batch + "".join(groups)).reshape(shape)

    result = wrappers.ufunc(numpy.matmul)(matrices(a, rows, inner), matrices(b, inner, columns))
    labels = batch + rows + columns
    return Factor(result.reshape([extents[label] for label in labels]), labels)


def _evaluated(factors: list[Factor], output: str, extents: Mapping[str, int], dtype: DType) -> Any:
    """Contract the pair with the smallest result, for as long as that saves work."""

    def size(labels: Any) -> int:
        return math.prod([extents[label] for label in set(labels)])

    while len(factors) > 1:
        every = "".join([factor.labels for factor in factors])
        largest = max([size(output), *[size(factor.labels) for factor in factors]])
        if len(factors) > 2 and size(every) <= largest:
            break
        choices = []
        for second in range(len(factors)):
            for first in range(second):
                others = [f for place, f in enumerate(factors) if place not in (first, second)]
                kept = output + "".join([factor.labels for factor in others])
                left = set(factors[first].labels + factors[second].labels) & set(kept)
                choices.append((size(left), first, second, kept, others))
        _, first, second, kept, others = min(choices)
        factors = [*others, _contracted(factors[first], factors[second], kept, extents, dtype)]
    return _fused(factors, output, dtype).along(output)


def _result_order(
    arrays: Sequence[Any], terms: Sequence[str], output: str, extents: Mapping[str, int], order: str
) -> Sequence[int]:
    if order != "K":
        fortran = order == "F" or (order == "A" and all(a.flags.f_contiguous for a in arrays))
        return range(len(output))[:: -1 if fortran else 1]
    labels = output + "".join(sorted(extents.keys() - set(output)))
    sources = [_along(layout_of(a), term, labels) for a, term in zip(arrays, terms, strict=True)]
    return [axis for axis in layouts.iteration_order(len(labels), sources) if axis < len(output)]


def _einsum(
    *args: Any, out: Any = None, dtype: Any = None, order: Any = "K", casting: Any = "safe"
) -> Any:
    if len(args) < 2 or order not in ("C", "F", "A", "K"):
        raise OnHost
    subscripts, given = _as_subscripts(args)
    arrays = list(map(operands.array_operand, given))
    terms, output, extents = _parsed(subscripts, tuple([array.shape for array in arrays]))
    if len(arrays) == 1 and out is None and len(output) == len(extents):
        if arrays[0]._is_at_hand:
            raise OnHost
        return delivered(_view(arrays[0], terms[0], output))
    device = operands.common_device(operands.buffers_of(arrays))
    size = math.prod(extents.values())
    if not operands.is_deferred(size, device, arrays):
        raise OnHost
    shape = tuple([extents[label] for label in output])
    dtypes = [each.dtype for each in (*arrays, out) if hasattr(each, "dtype")]
    dtype = numpy.result_type(*dtypes) if dtype is None else numpy.dtype(dtype)
    if not is_numeric(dtype):
        raise DeclinedError(f"there is no kernel for {dtype}")
    if not all(numpy.can_cast(each, dtype, casting) for each in dtypes):
        raise OnHost
    check_out(out, shape, dtype, casting)
    one_pass = len(arrays) > 1 and size == max([array.size for array in arrays])
    if one_pass and not is_worth_fusing(arrays, size, math.prod(shape)):
        raise OnHost
    wide = accumulator(dtype)
    factors = [
        _factor(array.astype(dtype, copy=False), term, wide)
        for array, term in zip(arrays, terms, strict=True)
    ]
    result = _evaluated(factors, output, extents, wide)
    if out is not None or not shape:
        return delivered(result.astype(dtype, copy=False), out)
    if len(arrays) == 1 and result.size == factors[0].array.size:
        result = result.copy()  # every axis that was summed had one element
    return arranged(result, _result_order(arrays, terms, output, extents, order), dtype)


def _is_large(args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    if registry.any_large_or_away(args, kwargs):
        return True
    if not (args and type(args[0]) is str and all(type(a) is duarray for a in args[1:])):
        return False
    try:
        extents = _parsed(args[0], tuple([array.shape for array in args[1:]]))[2]
    except OnHost:
        return False
    return math.prod(extents.values()) >= MIN_SIZE


def _unoptimized(*args: Any, **kwargs: Any) -> Any:
    return registry.attempt(_einsum, numpy.einsum, "einsum", args, kwargs)


numpy_source.REPLACEMENTS["_core.multiarray.c_einsum"] = _unoptimized
numpy_source.compose("einsum", how=LIBRARY, when=_is_large, replayed=ALWAYS)
numpy_source.compose("einsum_path", how=VIEW)
