"""`data_parallel`: one function on several devices, each with a part of the batch."""

from __future__ import annotations

import contextvars
import functools
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy

from duarray._array.array import current_device, duarray, wrap
from duarray._array.nests import find_arrays
from duarray._devices import transfers
from duarray._dispatch import modules
from duarray._memory.devices import AUTO, CPU, Device, started
from duarray._recording import operands
from duarray._tape import tape


def data_parallel(
    fn: Callable[..., Any], devices: Iterable[str | int] | None = None
) -> Callable[..., Any]:
    """`fn`, run on each of `devices` at once with a part of its array arguments' first axis.

    The results are joined in order. The default is every GPU, or the host if there is none.
    """
    if not callable(fn):
        raise TypeError(f"data_parallel takes a function, not a {type(fn).__name__}.")
    if isinstance(devices, (str, int)):
        raise TypeError(f"devices is a list of devices. For one, write [{devices!r}].")
    named = None if devices is None else [transfers.device(name) for name in devices]
    if named == []:
        raise ValueError("data_parallel needs at least one device.")

    @functools.wraps(fn)
    def run(*args: Any, **kwargs: Any) -> Any:
        size, chosen = _batch_size((args, kwargs)), named or _default_devices()
        chosen = chosen[: max(size, 1)]
        each, extra = divmod(size, len(chosen))
        edges = [each * number + min(number, extra) for number in range(len(chosen) + 1)]
        jobs = [
            functools.partial(_run_part, fn, device, *_share((args, kwargs), device, start, stop))
            for device, start, stop in zip(chosen, edges, edges[1:], strict=False)
        ]
        return _gathered(_at_once(jobs, chosen), chosen[0])

    return run


data_parallel.__module__ = "duarray"


def _default_devices() -> list[Device]:
    first = transfers.chosen_place(None)
    found = [Device(p.name) for p in started() if first and p.backend is first.backend]
    return found or [CPU]


def _mapped(change: Callable[..., Any], *trees: Any) -> Any:
    """Tuples, lists and dicts of one form, with `change` applied to each set of matching leaves."""
    first = trees[0]
    if not isinstance(first, (dict, tuple, list)):
        return change(*trees)
    if any(type(tree) is not type(first) or len(tree) != len(first) for tree in trees):
        raise ValueError("The parts of a data_parallel call gave results of different forms.")
    if isinstance(first, dict):
        return {key: _mapped(change, *[tree[key] for tree in trees]) for key in first}
    items = [_mapped(change, *leaves) for leaves in zip(*trees, strict=True)]
    return getattr(type(first), "_make", type(first))(items)


def _batch_size(arguments: Any) -> int:
    leaves: list[Any] = []
    _mapped(leaves.append, arguments)
    shapes = [leaf.shape for leaf in leaves if isinstance(leaf, numpy.ndarray)]
    sizes: set[int] = {shape[0] for shape in shapes if shape}
    if len(sizes) != 1:
        raise ValueError(
            "data_parallel splits the first axis of every array argument, so it needs at least "
            f"one, and all of one length, but their shapes are {shapes}. Let the function take "
            "other arrays from a closure."
        )
    return sizes.pop()


def _share(arguments: Any, device: Device, start: int, stop: int) -> Any:
    part = slice(start, stop)

    def share(leaf: Any) -> Any:
        if type(leaf) not in (duarray, numpy.ndarray):
            return leaf[part] if isinstance(leaf, numpy.ndarray) and leaf.ndim else leaf
        piece = leaf[part] if leaf.ndim else leaf
        piece = piece if type(piece) is duarray else wrap(piece)
        moved = transfers.to_device(piece, device)
        return moved.copy("K") if moved is piece else moved  # so that no part writes the caller's

    return _mapped(share, arguments)


def _run_part(fn: Callable[..., Any], device: Device, args: Any, kwargs: Any) -> Any:
    current_device.set(device)
    result = fn(*args, **kwargs)
    # Starts the device now, rather than when the parts before this one have been gathered.
    tape.compute(operands.buffers_of(find_arrays([result], [])))
    return result


def _at_once(jobs: Sequence[Callable[[], Any]], devices: Sequence[Device]) -> list[Any]:
    """Each job on a thread of its own, under the caller's `errstate`. Waits for them all."""
    results: list[Any] = [None] * len(jobs)
    errors: dict[int, BaseException] = {}

    def work(number: int) -> None:
        try:
            results[number] = jobs[number]()
        except BaseException as error:
            error.add_note(f"Raised by part {number} of data_parallel, on {devices[number]}.")
            errors[number] = error

    threads = [
        threading.Thread(target=contextvars.copy_context().run, args=(work, number), name=device)
        for number, device in enumerate(devices)
    ]
    for thread in threads[1:]:
        thread.start()
    contextvars.copy_context().run(work, 0)
    for thread in threads[1:]:
        thread.join()
    if errors:
        raise errors[min(errors)]
    return results


def _gathered(results: list[Any], device: Device) -> Any:
    def join(*parts: Any) -> Any:
        if all(part is None for part in parts):
            return None
        arrays = [
            transfers.to_device(p if type(p) is duarray else wrap(numpy.array(p), AUTO), device)
            for p in parts
        ]
        return modules.ours(numpy.concatenate if arrays[0].ndim else numpy.stack)(arrays)

    return _mapped(join, *results)
