"""Where kernels, compiles, transfers and fallbacks are reported, and the user's line is found."""

from __future__ import annotations

import functools
import os
import sys
import warnings
from collections.abc import Callable
from types import FrameType
from typing import NamedTuple

import numpy

from duarray._settings import settings

Line = tuple[str, int]

# NumPy's own Python code runs on our arrays, so its frames are not the user's either.
_LIBRARY_FOLDERS = tuple(os.path.dirname(path) + os.sep for path in (__file__, numpy.__file__))
_DEBUG_LEVEL = {"to_device": 1, "to_host": 1, "fallback": 1, "kernel": 2, "compile": 2}


class Event(NamedTuple):
    kind: str  # kernel, compile, cache_hit, to_device, to_host or fallback
    amount: int
    name: str
    line: Line


_held_warnings: dict[str, None] = {}
listeners: list[Callable[[Event], None]] = []
running_line: Line | None = None
"""The line that wrote the deferred work now running, which is not the line that flushed it."""


def _user_frame() -> tuple[FrameType, int]:
    frame, depth = sys._getframe(1), 1
    while frame.f_back and _is_library(frame.f_code.co_filename):
        frame, depth = frame.f_back, depth + 1
    return frame, depth


@functools.lru_cache(1024)
def _is_library(filename: str) -> bool:
    if filename.startswith(_LIBRARY_FOLDERS):
        return os.path.basename(os.path.dirname(filename)) != "tests"
    return os.path.basename(os.path.dirname(filename)) in ("duarray_numpy", "duarray_cupy")


def user_line() -> Line:
    frame, _ = _user_frame()
    return frame.f_code.co_filename, frame.f_lineno


def warn(message: str, category: type[Warning] = RuntimeWarning) -> None:
    """Warn from the user's line."""
    warnings.warn(message, category, stacklevel=_user_frame()[1])


def warn_later(message: str) -> None:
    """Hold a warning until the flush is over: a filter may turn it into an exception."""
    _held_warnings[message] = None


def release_warnings() -> None:
    while _held_warnings:
        message = next(iter(_held_warnings))
        _held_warnings.pop(message, None)
        warn(message)


def report(kind: str, amount: int = 1, name: str = "") -> None:
    if listeners:
        event = Event(kind, amount, name, running_line or user_line())
        for listener in tuple(listeners):
            listener(event)


def show_source(source: str) -> None:
    if settings.debug >= 3:
        print(source, file=sys.stderr)


def _log(event: Event) -> None:
    if settings.debug >= _DEBUG_LEVEL.get(event.kind, 3):
        what = f"{event.amount} bytes" if event.kind.startswith("to_") else event.name
        print(f"duarray: {event.line[0]}:{event.line[1]}: {event.kind} {what}", file=sys.stderr)


if settings.debug:
    listeners.append(_log)
