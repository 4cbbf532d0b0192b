"""Repeats what a function recorded before, when it is called with arrays of the same description.

A function such as `mean` or `roll` spends tens of microseconds on checks that depend only on
shapes, dtypes and plain arguments. The second time, its tape entries are appended directly.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy

from duarray._memory.buffer import Buffer
from duarray._memory.layout import Layout
from duarray._namespace import registry
from duarray._namespace.array import current_device, duarray, managed
from duarray._planner.signature import Signature
from duarray._tape import record, tape

# Given real numbers and only these keywords, these never look at values and never warn.
REPLAYED = (
    "where clip roll pad outer diff amin amax mean zeros_like ones_like empty_like full_like copy "
    "concatenate stack"
)
REPLAYED_METHODS = "mean clip astype copy"
KEYWORDS = frozenset(["axis", "keepdims", "mode", "order", "shift"])
MAX_RECORDINGS, MAX_ENTRIES = 4096, 48

_BY_VALUE = frozenset([int, bool, str, type(None), type])


class Recording(NamedTuple):
    """Entries whose items are places in: the constants, the arguments' buffers, the new ones."""

    constants: list[Any]
    made: list[Signature]
    entries: Sequence[Callable[[list[Any]], Any]]
    result: int
    layout: Layout


def _describe(values: Any, key: list[Any], buffers: list[Buffer]) -> bool:
    """Add all that the recording may depend on to `key`. False if that is more than is known."""
    for value in values:
        kind = type(value)
        if kind is duarray:
            if value._plain is not None or value._buffer.aliases or value._layout.dtype.kind == "c":
                return False
            buffer = value._buffer
            key += value._layout, buffer.device, buffers.index(buffer) if buffer in buffers else -1
            buffers.append(buffer)
        elif kind in _BY_VALUE:
            key += kind, value
        elif kind is float:
            key += kind, value.hex()
        elif kind is tuple or kind is list:
            key += kind, len(value)
            if len(value) > MAX_ENTRIES or not _describe(value, key, buffers):
                return False
        elif isinstance(value, numpy.dtype) and value.isbuiltin:
            key += kind, None
        else:
            return False
    return True


def _recording(entries: list[Any], given: list[Buffer], result: Any) -> Recording | None:
    if type(result) is not duarray or result._plain is not None or hasattr(result, "_base"):
        return None
    made = [entry for entry in entries if entry[0].fresh]
    own = [entry[1] for entry in made]
    constants = [item for entry in entries for item in entry if type(item) is not Buffer]
    places = {id(item): place for place, item in enumerate([*constants, *given, *own])}
    writes_own = all(entry[1] in own for entry in entries)
    if not (
        writes_own and result._buffer in own and all(id(i) in places for e in entries for i in e)
    ):
        return None
    pickers = [operator.itemgetter(*[places[id(item)] for item in entry]) for entry in entries]
    signatures = [entry[0] for entry in made]
    return Recording(constants, signatures, pickers, places[id(result._buffer)], result._layout)


def replayed(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` must depend only on its arguments' descriptions, and change none of them."""
    known: dict[tuple[Any, ...], Recording] = {}

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        token, modes = record.shortcut[0]
        key: list[Any] = [modes, current_device.get(), *kwargs]
        buffers: list[Buffer] = []
        if not (
            record.errstate_token() is token
            and _describe(args, key, buffers)
            and (
                not kwargs
                or (KEYWORDS.issuperset(kwargs) and _describe(kwargs.values(), key, buffers))
            )
        ):
            return function(*args, **kwargs)
        recording = known.get(tuple(key))
        if recording is None:
            return learn(tuple(key), buffers, args, kwargs)
        items = recording.constants + buffers
        for signature in recording.made:
            buffer = Buffer()
            buffer.nbytes, buffer.device = signature.nbytes, signature.device
            items.append(buffer)
        tape.entries.extend([pick(items) for pick in recording.entries])
        result = managed(items[recording.result], recording.layout)
        if len(tape.entries) >= tape.MAX_ENTRIES:
            del items, buffer  # or the flush would take the temporaries for live
            tape.make_room()
        return result

    def learn(key: tuple[Any, ...], buffers: list[Buffer], args: Any, kwargs: Any) -> Any:
        mark = tape.mark()
        result = function(*args, **kwargs)
        entries = tape.since(mark)
        if entries and len(entries) <= MAX_ENTRIES and any(map(record.is_large, entries)):
            recording = _recording(entries, buffers, result)
            if recording is not None:
                if len(known) >= MAX_RECORDINGS:
                    known.clear()
                known[key] = recording
        return result

    return call


def install() -> None:
    for name in (*REPLAYED.split(), *[f"ndarray.{name}" for name in REPLAYED_METHODS.split()]):
        found = registry.IMPLEMENTATIONS.get(name)
        if found is not None:
            registry.IMPLEMENTATIONS[name] = found._replace(function=replayed(found.function))
