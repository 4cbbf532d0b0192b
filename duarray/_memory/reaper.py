"""Returns the host pages of dead device buffers to the system on a thread of its own.

Unmapping a large block takes milliseconds and holds the interpreter lock, which is longer than the
kernel that made the buffer dead. `madvise` does the slow part without the lock.
"""

from __future__ import annotations

import ctypes
import functools
import mmap
import os
import queue
import sys
from typing import final

import numpy

from duarray import _threads
from duarray._native.core import Block, Span

MIN_BYTES = 16 << 20

_dead: list[queue.SimpleQueue[list[Block]]] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_dead.clear)  # a fork does not copy the thread


@final
class Watch:
    """Held by a buffer, and so dies with it."""

    def __init__(self, host: Block) -> None:
        self._held, self._dead = [host], _dead

    def __del__(self) -> None:
        if self._dead:
            self._dead[0].put(self._held)


def watch(host: Block) -> Watch | None:
    """`host` must be memory that no outside array owns."""
    if host.lender is None or host.lender.nbytes < MIN_BYTES or sys.platform != "linux":
        return None
    if not _dead:
        dead_blocks: queue.SimpleQueue[list[Block]] = queue.SimpleQueue()
        try:
            _threads.start(functools.partial(_reap, dead_blocks))
        except RuntimeError:
            return None  # the interpreter is exiting
        _dead.append(dead_blocks)
    return Watch(host)


def _reap(dead_blocks: queue.SimpleQueue[list[Block]]) -> None:
    madvise = ctypes.CDLL(None).madvise
    madvise.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
    unshared = next(map(sys.getrefcount, [numpy.empty(0)]))
    while True:
        held = dead_blocks.get()
        if next(map(sys.getrefcount, held)) == unshared and held[0].is_ours_alone():
            pages = numpy.asarray(Span(held[0].lender))
            start = pages.ctypes.data
            first = start + -start % mmap.PAGESIZE
            length = (start + pages.size - first) // mmap.PAGESIZE * mmap.PAGESIZE
            madvise(first, length, mmap.MADV_DONTNEED)
            del pages
        del held
