"""Keeps signal handlers and the garbage collector out of a kernel and its bookkeeping.

Either could raise between the two, or enter the engine again, and an update would then run twice.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` wraps it in slow enum conversions
import gc
import threading
from collections.abc import Sized
from itertools import compress
from types import FrameType
from typing import Any

# The signals that programs handle in Python. Asking about all 64 would slow every flush.
_NAMES = "SIGINT SIGTERM SIGALRM SIGHUP SIGUSR1 SIGUSR2 SIGVTALRM SIGPROF"
SIGNALS = tuple([getattr(_signal, name) for name in _NAMES.split() if hasattr(_signal, name)])

_arrived: dict[int, FrameType | None] = {}
_handlers: dict[int, Any] = {}


class AbandonedError(Exception):
    """A kernel stopped for Ctrl-C. It can be run again from the start."""


def _note(number: int, frame: FrameType | None) -> None:
    _arrived[number] = frame


def check_for_ctrl_c() -> None:
    """For a long kernel that changes none of its inputs to call now and then."""
    if _signal.SIGINT in _arrived and _handlers.get(_signal.SIGINT) is _signal.default_int_handler:
        raise AbandonedError


class Hold:
    """Within it, signals are noted and then delivered on exit, and no cycle is collected."""

    __slots__ = ("_collecting", "_holds_signals", "arrived")

    def __enter__(self) -> Hold:
        self._holds_signals = (
            not _handlers and threading.get_ident() == threading.main_thread().ident
        )
        self.arrived: Sized = _arrived if self._holds_signals else ()
        self._collecting = gc.isenabled()
        try:
            if self._holds_signals:
                for number in compress(SIGNALS, map(callable, map(_signal.getsignal, SIGNALS))):
                    _handlers[number] = _signal.getsignal(number)
                    _signal.signal(number, _note)
            gc.disable()
        except BaseException:
            self.__exit__()  # a signal that was not yet held has raised
            raise
        return self

    def __exit__(self, kind: type[BaseException] | None = None, *details: object) -> bool:
        if self._collecting:
            gc.enable()
        if self._holds_signals:
            handlers = dict(_handlers)
            try:
                _restore()
            finally:
                if _handlers:  # one that was already back has raised
                    _restore()
            while _arrived:
                number, frame = _arrived.popitem()
                try:
                    handlers[number](number, frame)
                except KeyboardInterrupt as interrupt:
                    interrupt.__suppress_context__ = True
                    raise
        return kind is AbandonedError


def _restore() -> None:
    for number in list(_handlers):
        _signal.signal(number, _handlers[number])
        del _handlers[number]
