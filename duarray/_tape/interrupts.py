"""Keeps Ctrl-C and the garbage collector out of a kernel and its bookkeeping."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` wraps it in slow enum conversions
import gc
import threading
from types import FrameType
from typing import Any


class Hold:
    """Within it, SIGINT is noted and delivered on exit, and no `__del__` of a cycle runs."""

    __slots__ = ("_collecting", "_frame", "_handler", "interrupted")

    def __enter__(self) -> Hold:
        self.interrupted = False
        self._handler: Any = None
        if threading.current_thread() is threading.main_thread():
            handler = _signal.getsignal(_signal.SIGINT)
            if callable(handler):
                _signal.signal(_signal.SIGINT, self._note)
                self._handler = handler
        self._collecting = gc.isenabled()
        gc.disable()
        return self

    def _note(self, number: int, frame: FrameType | None) -> None:
        self.interrupted, self._frame = True, frame

    def __exit__(self, *exception: object) -> None:
        if self._collecting:
            gc.enable()
        if self._handler is not None:
            _signal.signal(_signal.SIGINT, self._handler)
            if self.interrupted:
                self._handler(_signal.SIGINT, self._frame)
