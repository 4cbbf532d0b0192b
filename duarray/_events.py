"""Where kernels, compiles, transfers and fallbacks are reported, and the user's line is found."""

from __future__ import annotations

import contextlib
import itertools
import os
import sys
import threading
import time
import warnings
from collections.abc import Callable
from types import FrameType
from typing import TYPE_CHECKING, NamedTuple, final

from duarray import _installed
from duarray._native import core
from duarray._settings import settings

if TYPE_CHECKING:
    from duarray._memory.devices import Accelerator
    from duarray.backend import Marker

Line = tuple[str, int]

FLAGS = {"divide": 1, "over": 2, "under": 4, "invalid": 8}  # NumPy's, by their keys in `errstate`
_DEBUG_LEVEL = {"to_device": 1, "to_host": 1, "fallback": 1, "kernel": 2, "compile": 2}


class Timing(NamedTuple):
    """When the host did or queued some work, in seconds, and where it lies in a device's queue."""

    start: float
    end: float
    own: float  # the host's time, less that of the events within this one
    place: Accelerator | None = None
    queue: int = 0
    markers: tuple[Marker, Marker] | None = None


class Event(NamedTuple):
    kind: str  # kernel, compile, cache_hit, to_device, to_host or fallback
    amount: int
    name: str
    line: Line
    timing: Timing | None = None


_held_warnings = core.held_warnings
listeners: list[Callable[[Event], None]] = core.listeners
running_line: Line | None = None
"""The line that wrote the deferred work now running, which is not the line that flushed it."""
kernel_names: dict[tuple[str, int | None], str] = {}
"""What the user has called the kernels that are written at these lines."""


def _user_frame() -> tuple[FrameType, int]:
    frame, depth = sys._getframe(1), 1
    while frame.f_back and core.is_library(frame.f_code.co_filename):
        frame, depth = frame.f_back, depth + 1
    return frame, depth


def _program_frame() -> tuple[FrameType, FrameType | None]:
    """The frame of the program's own code, and that of any installed library that it called.

    In a program that is itself installed, there is no telling them apart.
    """
    frame: FrameType | None
    frame = innermost = _user_frame()[0]
    called = None
    while frame is not None:
        filename = frame.f_code.co_filename
        if not core.is_library(filename):
            if not _installed.is_installed(filename):
                return frame, called
            called = frame
        frame = frame.f_back
    return innermost, None


def user_line() -> Line:
    frame, _ = _program_frame()
    return frame.f_code.co_filename, frame.f_lineno


def _called_library() -> str:
    _, frame = _program_frame()
    if frame is None:
        return ""
    parts = str(frame.f_globals.get("__name__")).split(".")
    public = itertools.takewhile(lambda part: not part.startswith("_"), parts)
    return ".".join([*public, frame.f_code.co_qualname])


def warn(message: str, category: type[Warning] = RuntimeWarning) -> None:
    """Warn from the user's line."""
    warnings.warn(message, category, stacklevel=_user_frame()[1])


def warn_later(message: str) -> None:
    """Hold a warning until the flush is over: a filter may turn it into an exception."""
    _held_warnings[message] = None


def release_warnings() -> None:
    while _held_warnings:
        message = next(iter(_held_warnings))
        scope = _held_warnings.pop(message, None)
        if isinstance(message, str):
            warn(message)
        elif scope is not None:  # it names the line that recorded the work
            module = scope.get("__name__", "<string>")
            seen = scope.setdefault("__warningregistry__", {})
            text, filename, line = message
            warnings.warn_explicit(text, RuntimeWarning, filename, line, module, seen)


def report(kind: str, amount: int = 1, name: str = "") -> None:
    """A compile is reported when it is over. It is given the enclosing span's time so far."""
    if listeners:
        span = _thread.span
        if kind == "compile" and span is not None:
            name, timing = name or span.name, span.restart()
        else:
            timing = None
        _tell(Event(kind, amount, name, running_line or user_line(), timing))


def _tell(event: Event) -> None:
    for listener in tuple(listeners):
        listener(event)


@final
class _Span:
    def __init__(self, kind: str | None, amount: int, name: str, place: Accelerator | None) -> None:
        self._kind, self._amount, self._place = kind, amount, place
        self._line = running_line or user_line()
        self.name = kernel_names.get(self._line, name) if kind in ("kernel", None) else name
        if kind == "to_host":
            self.name = _called_library()

    def __enter__(self) -> None:
        self._entered = time.perf_counter()
        self._begin()
        if self._place is not None:
            where = f"{os.path.basename(self._line[0])}:{self._line[1]}"
            what = self._kind if self._kind == "to_host" else self.name or self._kind
            self._place.backend.open_range(f"{what} at {where}")
        self._outer, _thread.span = _thread.span, self

    def _begin(self) -> None:
        self._start, self._inner = time.perf_counter(), 0.0
        self._marker = self._place.queue.mark(timed=True) if self._place and self._kind else None

    def _host_timing(self) -> Timing:
        end = time.perf_counter()
        return Timing(self._start, end, end - self._start - self._inner)

    def restart(self) -> Timing:
        timing = self._host_timing()
        self._begin()
        return timing

    def __exit__(self, error: type[BaseException] | None, *details: object) -> None:
        timing, place, name = self._host_timing(), self._place, self.name
        _thread.span = self._outer
        if self._outer is not None:
            self._outer._inner += timing.end - self._entered
        if place is not None:
            place.backend.close_range()
        if self._kind is None or (error is not None and self._kind != "fallback"):
            return
        if place is not None and self._marker is not None:
            timing = timing._replace(place=place, queue=place.queue.handle)
            # The work is queued, so an error now would have it done twice. The next call raises it.
            with contextlib.suppress(RuntimeError):
                timing = timing._replace(markers=(self._marker, place.queue.mark(timed=True)))
        if self._kind == "kernel":
            name = f"{name} on {place.name if place else 'cpu'}"
        _tell(Event(self._kind, self._amount, name, self._line, timing))


class _Thread(threading.local):
    span: _Span | None = None


_thread = _Thread()
_UNTIMED = contextlib.nullcontext()


def timed(
    kind: str | None, amount: int = 1, name: str = "", place: Accelerator | None = None
) -> contextlib.AbstractContextManager[None]:
    """Report the block's work, with its time on `place`. With no kind, only its compiles."""
    return _Span(kind, amount, name, place) if listeners else _UNTIMED


def show_source(source: str) -> None:
    if settings.debug >= 3:
        print(source, file=sys.stderr)


def _log(event: Event) -> None:
    if settings.debug >= _DEBUG_LEVEL.get(event.kind, 3):
        what = f"{event.amount} bytes" if event.kind.startswith("to_") else event.name
        print(f"duarray: {event.line[0]}:{event.line[1]}: {event.kind} {what}", file=sys.stderr)


if settings.debug:
    listeners.append(_log)
