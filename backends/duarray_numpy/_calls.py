"""The NumPy calls behind the steps that are not a single ufunc."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy
from numpy.typing import NDArray

from duarray.backend import Apply, Lookup, Op

Array = NDArray[Any]
Call = Callable[..., Any]

DOT_BLOCK = 4096
MIN_BLOCKS = 512  # NumPy keeps the interpreter lock through a loop of fewer iterations
LONG_ROW = 512  # NumPy's own sums are slow over a last axis shorter than this


def copy(value: Array, out: Array) -> None:
    out[...] = value


def _select(condition: Array, chosen: Array, other: Array, out: Array) -> None:
    """`where` on the values' bits. NumPy's own branches, and is slow on an irregular mask."""
    bits = f"u{out.itemsize}"
    result, background = out.view(bits), other.view(bits)
    numpy.bitwise_xor(chosen.view(bits), background, out=result)
    numpy.multiply(result, condition, out=result)
    numpy.bitwise_xor(result, background, out=result)


def apply(step: Apply) -> Call:
    return _select if step.op.name == "where" and step.dtype.itemsize <= 8 else step.op.host


def assemble(places: Sequence[Any]) -> Call:
    """Writes each operand over the last, at its own place."""

    def call(*pieces: Array, out: Array) -> None:
        for place, piece in zip(places, pieces, strict=True):
            out[place] = piece

    return call


def count(strides: Sequence[int], shape: Sequence[int]) -> Array:
    """position . strides, for each position in `shape`."""
    total = numpy.zeros((1,) * len(shape), numpy.int64)
    for position, stride in zip(numpy.indices(shape, sparse=True), strides, strict=True):
        total = total + position * stride
    return total


def gather(lookups: Sequence[Lookup], strides: Sequence[int], shape: Sequence[int]) -> Call:
    """Reads `memory` at start + position . strides + the looked-up coordinates."""
    if not any(strides) and len(lookups) == 1:
        extent, stride = lookups[0].extent, lookups[0].stride

        def take(memory: Array, start: int, index: Array, out: Array) -> None:
            table = memory[start::stride][:extent] if stride else memory[[start] * extent]
            if table.flags.c_contiguous:
                table.take(index, out=out, mode="wrap")
            else:
                out[...] = table[index]  # `take` would copy the whole table first

        return take
    steady = count(strides, shape)

    def call(memory: Array, start: int, *indices: Array, out: Array) -> None:
        places = start
        for lookup, index in zip(lookups, indices, strict=True):
            wrapped = (
                numpy.where(index < 0, index + lookup.extent, index) if index.min() < 0 else index
            )
            places = places + wrapped * lookup.stride
        memory.take(places + steady, out=out, mode="clip")

    return call


def reduce(op: Op, dtype: numpy.dtype[Any], axes: tuple[int, ...], shape: tuple[int, ...]) -> Call:
    """Folds an operand that broadcasts to `shape`, keeping the axes."""
    fold: Call
    moving = [axis for axis, extent in enumerate(shape) if extent > 1]
    is_matrix = len(moving) == 2 and len(axes) == 1 and axes[0] in moving
    if op.ufunc is None:
        fold = functools.partial(op.host, axis=axes[0], keepdims=True)
    elif op.ufunc is numpy.add and dtype.char in "fd" and is_matrix and shape[moving[1]] < LONG_ROW:
        ones = numpy.ones([n if axis in axes else 1 for axis, n in enumerate(shape)], dtype)
        fold = functools.partial(sum_of_products(axes[0], shape), second=ones)
    else:
        fold = functools.partial(_fold, op.ufunc, axes)

    def call(value: Array, out: Array) -> None:
        fold(value if value.shape == shape else numpy.broadcast_to(value, shape), out=out)

    return call


def _fold(ufunc: numpy.ufunc, axes: tuple[int, ...], value: Array, out: Array) -> None:
    ufunc.reduce(value, axes, out.dtype.type, out=out, keepdims=True)


def sum_of_products(axis: int, shape: tuple[int, ...]) -> Call:
    """In one pass, for a vector or matrix of `shape` and a vector along `axis`.

    It takes blocks, which round little and are too short for BLAS to start threads of its own.
    """
    other = next((a for a, extent in enumerate(shape) if extent > 1 and a != axis), None)
    along, across, both = (
        tuple([slice(None) if a in kept else 0 for a in range(len(shape))])
        for kept in ([axis], [other], [axis, other])
    )
    length = shape[axis]
    block = min(max(length // MIN_BLOCKS // 32, 1) * 32, DOT_BLOCK)
    whole = length // block * block

    def of_vectors(first: Array, second: Array, out: Array) -> None:
        first, second = first[along], second[along]
        blocks = [vector[:whole].reshape(-1, block) for vector in (first, second)]
        rest = numpy.dot(first[whole:], second[whole:])
        out[...] = numpy.add.reduce(numpy.vecdot(*blocks)) + rest

    def of_matrix(first: Array, second: Array, out: Array) -> None:
        assert other is not None
        matrix, vector = first[both] if other < axis else first[both].T, second[along]
        out[across] = _product(matrix[:, :DOT_BLOCK], vector[:DOT_BLOCK])
        for start in range(DOT_BLOCK, length, DOT_BLOCK):
            part = slice(start, start + DOT_BLOCK)
            out[across] += _product(matrix[:, part], vector[part])

    return of_vectors if other is None else of_matrix


def _product(matrix: Array, vector: Array) -> Any:
    """`dot` always lets other threads run, but copies a matrix that has gaps.

    `@` copies nothing, but keeps one running total of what BLAS cannot read, which rounds badly.
    """
    if len(vector) == 1:
        return matrix @ vector  # `dot` would skip a zero factor, even that of an infinity
    layout = matrix.shape, matrix.strides, matrix.itemsize
    if matrix.flags.forc or vector.strides[0] <= 0 or not _suits_blas(*layout):
        return numpy.dot(matrix, vector)
    return matrix @ vector


def _suits_blas(shape: Sequence[int], strides: Sequence[int], size: int) -> bool:
    """Whether BLAS can read a matrix where it lies."""
    (rows, columns), (down, across) = shape, strides
    return (across == size and down >= columns * size) or (down == size and across >= rows * size)


def best_value(axis: int, shape: tuple[int, ...]) -> Call:
    """The element at the position that `argmin` or `argmax` found."""

    def call(value: Array, position: Array, out: Array) -> None:
        out[...] = numpy.take_along_axis(numpy.broadcast_to(value, shape), position, axis)

    return call
