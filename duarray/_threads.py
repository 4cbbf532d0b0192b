"""The engine's lock, and the pool of host threads that backends share.

A `ThreadPoolExecutor` would take no work during a fork or at exit, and both may flush.
"""

from __future__ import annotations

import os
import queue
import threading
from collections.abc import Callable

from duarray._native import core
from duarray._settings import settings

lock = core.lock
"""The engine's lock. It guards the tape, the buffers' states and each device's choice of queue."""


class _Job:
    """An offer of work. Whoever takes `claim` first, a helper or the offerer, decides its fate."""

    def __init__(self, work: Callable[[], None]) -> None:
        self.work: Callable[[], None] | None = work
        self.failure: BaseException | None = None
        self.claim = threading.Lock()

    def help(self) -> None:
        if self.claim.acquire(blocking=False):
            try:
                if self.work is not None:
                    self.work()
            except BaseException as failure:
                self.failure = failure
            finally:
                self.claim.release()

    def close(self) -> None:
        """Wait for a helper that has started, and turn away one that has not."""
        with self.claim:
            self.work = None


class _Pool:
    def __init__(self) -> None:
        self.jobs: queue.SimpleQueue[_Job] = queue.SimpleQueue()
        self.size = 0
        self.others = 0  # threads of ours that have a job of their own

    def grow(self, size: int) -> None:
        try:
            while self.size < size:
                threading.Thread(target=self._serve, name="duarray", daemon=True).start()
                self.size += 1
        except RuntimeError:
            pass  # the interpreter is exiting, or the system has no more threads

    def _serve(self) -> None:
        while True:
            self.jobs.get().help()


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.__init__)  # type: ignore[misc]  # threads are not copied


def start(work: Callable[[], None]) -> None:
    """Run `work` for the rest of the process. Raises `RuntimeError` if there can be no thread."""
    threading.Thread(target=work, name="duarray", daemon=True).start()
    _pool.others += 1


def has_company() -> bool:
    """Whether the program may have another thread that computes. Quick, and only a hint."""
    return threading.active_count() > 1 + _pool.size + _pool.others


def run_together(work: Callable[[], None], count: int) -> None:
    """Call `work` on up to `count` threads, this one among them, and wait for all.

    The calls must share their jobs through one queue: this thread may have to do them all. Use a
    `deque`. Without the interpreter lock, an iterator may give one item to two threads.
    """
    wanted = min(count, settings.threads) - 1
    _pool.grow(wanted)
    offers = [_Job(work) for _ in range(min(wanted, _pool.size))]
    for offer in offers:
        _pool.jobs.put(offer)
    try:
        work()
    finally:
        for offer in offers:
            offer.close()
    for offer in offers:
        if offer.failure is not None:
            raise offer.failure
