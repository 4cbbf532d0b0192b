"""Repeats what a function recorded before, when it is called with arrays of the same description.

A function such as `mean` or `roll` spends tens of microseconds on checks that depend only on
shapes, dtypes and plain arguments. The second time, its tape entries are appended directly.
One that only makes a view has none.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, final

import numpy

from duarray._array.array import current_device, duarray, owner_of
from duarray._layout import Layout
from duarray._memory.buffer import Buffer
from duarray._signature import Signature
from duarray._tape import record, tape

KEYWORDS = frozenset(["axis", "keepdims", "mode", "order", "shift"])
MAX_RECORDINGS, MAX_ENTRIES = 4096, 48

_BY_VALUE = frozenset([int, bool, str, type(None), type, numpy.ufunc])


class Recording(NamedTuple):
    """Entries whose items are places in: the constants, the arguments' buffers, the new ones."""

    constants: list[Any]
    made: list[Signature]
    entries: Sequence[Callable[[list[Any]], Any]]
    result: int
    layout: Layout
    is_view: bool  # of the first argument
    is_small: bool  # and so deferred only for as long as its data is away


def _describe(values: Any, key: list[Any], buffers: list[Buffer]) -> bool:
    """Add all that the recording may depend on to `key`. False if that is more than is known."""
    for value in values:
        kind = type(value)
        if kind is duarray:
            if value._plain is not None or (buffer := value._buffer).aliases:
                return False
            key += value._layout, buffers.index(buffer) if buffer in buffers else buffer.device
            buffers.append(buffer)
        elif kind in _BY_VALUE:
            key += kind, value
        elif kind is float:
            key += kind, value or str(value)  # the two zeros are equal
        elif kind is tuple or kind is list:
            key += kind, len(value)
            if len(value) > MAX_ENTRIES or not _describe(value, key, buffers):
                return False
        elif isinstance(value, numpy.dtype) and value.isbuiltin:
            key += kind, None
        else:
            return False
    return True


def _recording(
    entries: list[Any], given: list[Buffer], first: Any, result: Any
) -> Recording | None:
    if type(result) is not duarray or result._plain is not None or result is first:
        return None
    if hasattr(result, "_base"):
        is_view = not entries and type(first) is duarray and result._base is owner_of(first)
        return Recording([], [], [], 0, result._layout, True, False) if is_view else None
    is_small = not any(map(record.is_large, entries))
    if len(entries) > MAX_ENTRIES or (is_small and not given):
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
    place = places[id(result._buffer)]
    return Recording(constants, signatures, pickers, place, result._layout, False, is_small)


def _has_overflowed(key: tuple[Any, ...], recording: Recording) -> bool:
    """Whether a number may not have fitted its dtype, of which every call must warn."""
    given = [part for part in key if type(part) is float]
    if recording.layout.dtype.kind in "iu":
        return not all(abs(number) < 2**31 for number in given)
    return any(type(c) is float and math.isinf(c) and c not in given for c in recording.constants)


@final
class Replayed:
    """`function` must depend only on its arguments' descriptions, and change none of them."""

    __slots__ = ("__wrapped__", "_known", "_most_args")

    def __init__(self, function: Callable[..., Any], most_args: int = MAX_ENTRIES) -> None:
        self.__wrapped__, self._most_args = function, most_args
        self._known: dict[tuple[Any, ...], Recording] = {}

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.again(args, kwargs, learning=True)

    def again(self, args: Sequence[Any], kwargs: Mapping[str, Any], learning: bool = False) -> Any:
        """The result, if such a call is known. Otherwise None or, when `learning`, the call's."""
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
            return self.__wrapped__(*args, **kwargs) if learning else None
        recording = self._known.get(tuple(key))
        if recording is None:
            return self._learn(tuple(key), buffers, args, kwargs) if learning else None
        constants, made, entries, place, layout, is_view, is_small = recording
        if is_small and not record.follows_data(buffers[0], buffers[-1]):
            return self.__wrapped__(*args, **kwargs) if learning else None
        result, items = duarray(), constants + buffers
        for signature in made:
            buffer = Buffer()
            buffer.nbytes, buffer.device = signature.nbytes, signature.device
            items.append(buffer)
        result._plain = result._small = None
        result._buffer, result._layout = items[place], layout
        if is_view:
            result._base = getattr(args[0], "_base", args[0])
            return result
        tape.entries.extend(added := [pick(items) for pick in entries])
        if len(tape.entries) >= tape.limit[0]:
            del items, buffer, buffers  # or the flush would take the temporaries for live
            tape.make_room(*added)
        return result

    def _learn(self, key: tuple[Any, ...], buffers: list[Buffer], args: Any, kwargs: Any) -> Any:
        mark = tape.mark()
        result = self.__wrapped__(*args, **kwargs)
        entries = tape.since(mark)
        is_real = not any(type(part) is Layout and part.dtype.kind == "c" for part in key)
        if entries is not None and 0 < len(args) <= self._most_args and is_real:
            recording = _recording(entries, buffers, args[0], result)
            if recording is not None and not _has_overflowed(key, recording):
                if len(self._known) >= MAX_RECORDINGS:
                    self._known.clear()
                self._known[key] = recording
        return result
