"""Reads the structure of some tape entries, and finds the plan for it.

This runs over every op of a program, so its loops are left to `map` and `itemgetter`.
"""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Iterable, Sequence
from itertools import count
from typing import Any

from duarray._memory.buffer import Buffer
from duarray._picking import picker
from duarray._planner import segments
from duarray._planner.plan import Plan, Reason, Request, plan
from duarray._planner.postpone import is_loop_of_passes
from duarray._signature import Signature
from duarray._tape import placement

Entry = tuple[Any, ...]

MAX_CACHED_ENTRIES = 100_000
_is_buffer = Buffer.__instancecheck__
_signature_of = operator.itemgetter(0)


class _Form:
    """What follows from a sequence of signatures alone."""

    def __init__(self, signatures: tuple[Signature, ...]) -> None:
        buffers: list[int] = []
        scalars: list[int] = []
        place = count()
        for signature in signatures:
            next(place)
            buffers.append(next(place))
            for layout in signature.work.operands:
                (scalars if layout is None else buffers).append(next(place))
        self.pick_buffers, self.pick_scalars = picker(buffers), picker(scalars)
        self.alias_patterns: dict[tuple[int, ...], _AliasPattern] = {}
        self.latest: _AliasPattern | None = None
        self.unshifted: dict[tuple[Any, ...], Plan] = {}  # if it is known without its offsets


class _AliasPattern:
    """Which mentions are of the same buffer, given for each the place of its first mention."""

    def __init__(self, first_mentions: tuple[int, ...]) -> None:
        numbers = dict(zip(dict.fromkeys(first_mentions), count(), strict=False))
        self.numbers = [numbers[first] for first in first_mentions]
        self.references = [_UNREFERENCED] * len(numbers)
        for number in self.numbers:
            self.references[number] += 1
        self.plans: dict[tuple[Any, ...], Plan] = {}
        self.pick_firsts, self.spread = picker(list(numbers)), picker(self.numbers)


def _count_unreferenced() -> int:
    """What `Batch.live` counts for a buffer that only its tuple holds."""
    return next(map(sys.getrefcount, [Buffer()]))


_UNREFERENCED = _count_unreferenced()
_forms: dict[tuple[Any, ...], _Form] = {}
_cached_entries = 0


def _charge(entries: int) -> None:
    global _cached_entries
    _cached_entries += entries
    if _cached_entries > MAX_CACHED_ENTRIES:
        _forms.clear()
        _cached_entries = 0


class Batch:
    """Some entries, split into their structure and the buffers and scalars that fill it."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self._signatures = signatures = tuple(map(_signature_of, entries))
        form = _forms.get(signatures)
        self._is_new = form is None
        if form is None:
            form = _forms[signatures] = _Form(signatures)
        flat: list[Any] = functools.reduce(operator.iadd, entries, [])
        mentions, alias_pattern = form.pick_buffers(flat), form.latest
        # Checking that the alias pattern is the last one again takes a fraction of working it out.
        buffers = alias_pattern.pick_firsts(mentions) if alias_pattern else ()
        if (
            not alias_pattern
            or alias_pattern.spread(buffers) != mentions
            or len(set(buffers)) < len(buffers)
        ):
            firsts: dict[Buffer, int] = {}
            key = tuple(map(firsts.setdefault, mentions, count()))
            alias_pattern = form.alias_patterns.get(key)
            if alias_pattern is None:
                alias_pattern = form.alias_patterns[key] = _AliasPattern(key)
                _charge(len(entries))
            form.latest, buffers = alias_pattern, tuple(firsts)
        self._alias_pattern, self.buffers, self.scalars = (
            alias_pattern,
            buffers,
            form.pick_scalars(flat),
        )

    def live(self) -> tuple[bool, ...]:
        """For each buffer, whether anything refers to it but these entries.

        A stray reference can only make a dead buffer look live, which costs a store.
        """
        return tuple(
            map(operator.gt, map(sys.getrefcount, self.buffers), self._alias_pattern.references)
        )

    def plan(
        self, reason: Reason, wanted: Sequence[Buffer] = (), call_operands: Sequence[Buffer] = ()
    ) -> Plan:
        buffers = self.buffers
        request = (
            self.live(),
            reason,
            tuple([buffers.index(buffer) for buffer in wanted if buffer in buffers]),
            tuple([buffers.index(b) for b in call_operands if b in buffers and not b.postponed]),
            placement.target_for(self._signatures[0].device) is not None,
        )
        found = self._alias_pattern.plans.get(request)
        if found is None:
            found = self._alias_pattern.plans[request] = self._shift_or_make(Request(*request))
            _charge(len(self._signatures))
        else:
            placement.account.churn = 0
        return found

    def _shift_or_make(self, request: Request) -> Plan:
        signatures, numbers = self._signatures, self._alias_pattern.numbers
        parts = segments.find(signatures, numbers, len(self.buffers))
        if parts is None:
            self._note_planning()
            return plan(signatures, numbers, request)
        code = tuple(map(segments.without_offsets, signatures))
        form = _forms.get(code) or _forms.setdefault(code, _Form(signatures))
        key = parts.alias_pattern, parts.offsets, parts.owners, request
        found = form.unshifted.get(key)
        if found is None:
            self._note_planning()
            at_start = segments.at_offsets(signatures, parts.offsets)
            found = form.unshifted[key] = plan(at_start, parts.alias_pattern, request, parts.owners)
            _charge(len(signatures))
        else:
            placement.account.churn = 0
        return found.shifted(parts.shifts)

    def _note_planning(self) -> None:
        if self._is_new and not any(buffer.copy for buffer in self.buffers):
            placement.note_new_plan(tuple([each.work.op for each in self._signatures]))


def connected(entries: list[Entry], seeds: Iterable[Buffer]) -> tuple[list[Entry], list[Entry]]:
    """The entries linked to `seeds` by the buffers that they mention, and the others."""
    reached = set(seeds)
    apart = entries
    while apart:
        rest = []
        for entry in reversed(apart):
            if reached.isdisjoint(entry):
                rest.append(entry)
            else:
                reached.update(filter(_is_buffer, entry))
        if len(rest) == len(apart):
            left = set(map(id, apart))
            return [e for e in entries if id(e) not in left], [e for e in entries if id(e) in left]
        apart = rest
    return entries, []


def may_start_early(entries: Sequence[Entry]) -> bool:
    """Whether to ask the planner about starting a device on a tape that is not full."""
    signatures = tuple(map(_signature_of, entries))
    return is_loop_of_passes(signatures) and placement.target_for(signatures[0].device) is not None
