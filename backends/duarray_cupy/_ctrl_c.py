"""In a process's first compile, NVRTC 13.0 ends the process at a SIGINT that is not ignored."""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import threading
from collections.abc import Callable, Iterator

_SIGACTION_BYTES = 512  # more than any system's structure, which is only saved and put back


@contextlib.contextmanager
def ignored() -> Iterator[None]:
    """Drop SIGINT meanwhile, on any thread. Then put back its whole action, whoever set that."""
    prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)
    set_handler = prototype(("PyOS_setsig", ctypes.pythonapi))
    with _actions_kept():
        before = set_handler(signal.SIGINT, int(signal.SIG_IGN))
        try:
            yield
        finally:
            if os.name != "posix":
                set_handler(signal.SIGINT, before)


@contextlib.contextmanager
def _actions_kept() -> Iterator[None]:
    """For the signals that NVRTC takes over. Setting a handler again would lose its flags."""
    if os.name != "posix":
        yield
        return
    sigaction = ctypes.PyDLL(None).sigaction
    numbers = signal.SIGINT.value, signal.SIGTERM.value, signal.SIGXFSZ.value
    actions = {number: ctypes.create_string_buffer(_SIGACTION_BYTES) for number in numbers}
    for number, action in actions.items():
        sigaction(number, None, action)
    try:
        yield
    finally:
        for number, action in actions.items():
            sigaction(number, action, None)


def held_during(work: Callable[[], None]) -> None:
    """On the main thread, ignore SIGINT but wait for it, in order to send it again afterwards."""
    handler = signal.getsignal(signal.SIGINT)
    is_main = threading.current_thread() is threading.main_thread()
    if not (is_main and callable(handler) and hasattr(signal, "sigtimedwait")):
        return work()
    outcome: list[Exception | None] = []
    main, ignoring = threading.get_ident(), threading.Event()

    def run() -> None:
        ignoring.wait()
        try:
            work()
            outcome.append(None)
        except Exception as error:
            outcome.append(error)
        finally:
            signal.pthread_kill(main, signal.SIGURG)  # ends the wait, and otherwise does nothing

    # Any moment at which this thread is not waiting can lose a Ctrl-C, so it does not poll.
    awaited, arrived = [signal.SIGINT, signal.SIGURG], False
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    try:
        try:
            threading.Thread(target=run, daemon=True).start()
        except RuntimeError:  # the interpreter is exiting
            return work()
        arrived = signal.sigtimedwait([signal.SIGINT], 0) is not None
        with ignored():
            ignoring.set()
            while not outcome:
                heard = signal.sigtimedwait(awaited, 1)
                arrived |= heard is not None and heard.si_signo == signal.SIGINT
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    if arrived:
        signal.raise_signal(signal.SIGINT)
    if outcome[0] is not None:
        raise outcome[0]
    return None
