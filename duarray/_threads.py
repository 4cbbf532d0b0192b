"""The pool of host threads that backends share."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TYPE_CHECKING

from duarray._settings import settings

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

_pool: list[ThreadPoolExecutor] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.clear)  # a fork does not copy threads


def run_together(work: Callable[[], None], count: int) -> None:
    """Call `work` on up to `count` threads, this one among them, and wait for all.

    The calls must share their jobs through one queue: this thread may have to do them all.
    """
    helpers: list[Future[None]] = []
    try:
        for _ in range(min(count, settings.threads) - 1):
            if not _pool:
                from concurrent.futures import ThreadPoolExecutor  # slow to import

                _pool.append(ThreadPoolExecutor(settings.threads - 1, "duarray"))
            helpers.append(_pool[0].submit(work))
    except RuntimeError:
        pass  # pools take no new work once the interpreter is exiting
    try:
        work()
    finally:
        failures = [helper.exception() for helper in helpers if not helper.cancel()]
    for failure in failures:
        if failure is not None:
            raise failure
