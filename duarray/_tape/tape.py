"""The tape: the one list of deferred work, and the flushes that empty it.

Appending needs no lock, since an entry is one tuple that holds its own buffers. All else happens
under `lock`.
"""

from __future__ import annotations

import operator
import os
from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from duarray import _events, _threads
from duarray._intent import READ, Intent
from duarray._interrupts import Hold
from duarray._layout import Layout
from duarray._memory import devices, forking
from duarray._memory.buffer import DEVICE, UNINITIALIZED, Buffer
from duarray._planner.plan import Reason
from duarray._settings import settings
from duarray._tape import placement, unfused
from duarray._tape.run import Run
from duarray._tape.structure import Batch, Entry, connected, may_start_early

MAX_ENTRIES = 256 if settings.fuse else 1
MAX_RETAINED_BYTES = 256 << 20
"""Memory that only the tape keeps alive."""
FIRST_LIMIT = min(16, MAX_ENTRIES)

entries: list[Entry] = []
limit = [FIRST_LIMIT]
"""The length at which `make_room` is due. It doubles up to `MAX_ENTRIES`, until an observation.

It is 1 while the host is not fusing.
"""
observations = [0]
"""How often anything has been flushed, looked at or written at once."""
lock = _threads.lock


class _Index:
    """The ids of the buffers that the first `count` entries write, and of all that they mention."""

    __slots__ = ("count", "mentioned", "written")

    def __init__(self) -> None:
        self.count = 0
        self.written: set[int] = set()
        self.mentioned: set[int] = set()


class _State:
    run: Run | None = None
    index: _Index | None = None  # dropped by each flush
    new_bytes = 0  # made outside the tape since its retained bytes were last counted


_state = _State()
_WAITING = Reason.OBSERVATION, Reason.EVERYTHING


def is_pending(buffer: Buffer, *, readers_too: bool) -> bool:
    """Whether deferred work will write the buffer or, with `readers_too`, use it at all."""
    last = entries[-1:]
    if not last and _state.run is None:
        return False
    if last and last[0][1] is buffer:
        return True
    del last
    with lock:
        # A finalizer or a signal handler may flush in here. The index is then ours alone, and at
        # worst says that finished work is pending.
        if _state.run is not None:
            return True
        index = _state.index = _state.index or _Index()
        start = index.count
        added = entries[start:]
        for entry in added:
            index.written.add(id(entry[1]))
            index.mentioned.update(map(id, entry))
        index.count = start + len(added)
        found = id(buffer) in (index.mentioned if readers_too else index.written)
        return found or _state.index is not index


def mark() -> tuple[int, int]:
    return observations[0], len(entries)


def since(marked: tuple[int, int]) -> list[Entry] | None:
    """The entries added since `mark`, unless any value has been computed or looked at."""
    added = entries[marked[1] :]
    return added if observations[0] == marked[0] else None


def compute(buffers: Sequence[Buffer], call_operands: Sequence[Buffer] = ()) -> None:
    """Finish the writes to `buffers`, and the work that is linked with them."""
    observations[0] += 1
    if not entries and _state.run is None:
        return
    wanted = [buffer for buffer in buffers if is_pending(buffer, readers_too=False)]
    if wanted:
        _flush(Reason.OBSERVATION, wanted, call_operands)
        for buffer in call_operands:
            buffer.postponed = True


def await_value(buffer: Buffer, call_operands: Sequence[Buffer] = ()) -> None:
    """Let the device finish the buffer while the lock is free, so that other threads can work."""
    with lock:
        compute((buffer,), call_operands)
        copy = buffer.copy
        if copy is None or buffer.state is not DEVICE:
            return
        with copy.after_last_write():
            written = copy.place.queue.mark()
    written.wait()


def release(buffer: Buffer) -> None:
    """Finish all work that reads or writes the buffer, so that it can be changed at once."""
    if is_pending(buffer, readers_too=True):
        _flush(Reason.EVERYTHING, [buffer])


def flush_all() -> None:
    if entries or _state.run is not None:
        _flush(Reason.EVERYTHING)
    limit[0] = FIRST_LIMIT
    placement.fuse_again()


def make_room(*own: Entry) -> None:
    """Called when the tape reaches its `limit`, by the statement that has just added `own`."""
    if placement.account.unfused_ops:
        if all(map(unfused.suits, own)):
            _run_unfused(own)
            return
        placement.fuse_again()
    limit[0] = min(max(2 * len(entries), FIRST_LIMIT), MAX_ENTRIES)
    if len(entries) >= MAX_ENTRIES:
        _flush(Reason.FULL if settings.fuse else Reason.EVERYTHING)
    elif len(entries) >= FIRST_LIMIT and may_start_early(entries):
        _flush(Reason.EARLY)


def _run_unfused(own: Sequence[Entry]) -> None:
    """NumPy may raise here, which must cost only the entries of the statement that hears it."""
    with lock, Hold():
        is_alone = len(entries) == len(own) and all(map(operator.is_, entries, own))
        if is_alone and _state.run is None and all(map(unfused.is_one_call, own)):
            del entries[: len(own)]
            observations[0] += 1
            _state.index = None
            for entry in own:
                unfused.run(entry)
            return
    _flush(Reason.EVERYTHING)


def note_allocation(nbytes: int) -> None:
    """Count memory made outside the tape. A loop may feed the tape such arrays and drop them."""
    _state.new_bytes += nbytes
    if _state.new_bytes < MAX_RETAINED_BYTES // 4 or not entries:
        return
    with lock:
        _state.new_bytes = 0
        batch = Batch(entries[:])
        live = batch.live()
        retained = sum(
            buffer.nbytes
            for buffer, is_live in zip(batch.buffers, live, strict=True)
            if not is_live and buffer.state is not UNINITIALIZED
        )
        del batch
        if retained >= MAX_RETAINED_BYTES:
            _flush(Reason.EVERYTHING)


def host_view(buffer: Buffer, layout: Layout, intent: Intent) -> NDArray[Any]:
    """A real array over the host copy, for use under `lock` and within the caller's statement."""
    observations[0] += 1
    if entries or _state.run is not None:
        if intent is READ:
            compute((buffer,))
        else:
            release(buffer)
    return layout.over(buffer.acquire(None, intent))


def _flush(
    reason: Reason, linked_to: Sequence[Buffer] = (), call_operands: Sequence[Buffer] = ()
) -> None:
    with lock:
        while _state.run is not None:
            _go_on()
        with Hold() as hold:
            _start_run(reason, linked_to, call_operands)
            _advance(hold)
        while _state.run is not None:
            _go_on()
        if placement.account.unfused_ops:
            limit[0] = 1
    _events.release_warnings()


def _start_run(
    reason: Reason, linked_to: Sequence[Buffer], call_operands: Sequence[Buffer]
) -> None:
    observations[0] += 1
    taken = entries[:]
    chosen, others = connected(taken, linked_to) if linked_to else (taken, [])
    if reason in _WAITING:
        limit[0] = FIRST_LIMIT
    elif len(chosen) < (MAX_ENTRIES if reason is Reason.FULL else FIRST_LIMIT):
        return  # another thread came first
    if not chosen:
        return
    batch = Batch(chosen)
    plan = batch.plan(reason, linked_to, call_operands)
    _state.run = Run(plan, batch.buffers, batch.scalars)
    entries[: len(taken)] = [*others, *plan.pick_kept(chosen)]
    _state.index = None


def _advance(hold: Hold) -> None:
    while _state.run is not None and not hold.arrived:
        if not _state.run.step():
            _state.run = None


def _go_on() -> None:
    with Hold() as hold:
        _advance(hold)


def _before_fork() -> None:
    lock.acquire()
    if devices.started():
        flush_all()
    for place in devices.started():
        for reference in list(place.residents.values()):
            if (buffer := reference()) is not None:
                buffer.acquire(None, READ)
    forking.copy_for_child()


def _after_fork_in_parent() -> None:
    forking.drop_copies()
    lock.release()


def _after_fork_in_child() -> None:
    forking.use_copies()
    devices.abandon_after_fork()
    lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=_after_fork_in_parent,
        after_in_child=_after_fork_in_child,
    )
