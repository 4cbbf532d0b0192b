"""Compiles CUDA source with NVRTC, which needs no GPU."""

from __future__ import annotations

import functools
import signal
import threading
from collections.abc import Callable
from importlib import resources

from cupy.cuda import nvrtc

from duarray.backend import Services
from duarray_cupy import _cache

# NumPy rounds a product before adding it. CuPy's own compile path would also append -ftz=true,
# which zeroes float32 subnormals, so NVRTC is called directly.
OPTIONS = ("--fmad=false", "--std=c++17", "--device-as-default-execution-space")


class CompileError(RuntimeError):
    """NVRTC refused a kernel. The message holds its log."""


@functools.cache
def headers() -> dict[str, str]:
    files = resources.files("duarray_cupy").joinpath("include").iterdir()
    texts = {f.name: f.read_text("utf-8") for f in files if f.name.endswith(".cuh")}
    return dict(sorted(texts.items()))


def target_option(architecture: int) -> str:
    """Machine code if NVRTC knows the card, and otherwise PTX for the driver to finish."""
    known = nvrtc.getSupportedArchs()
    if architecture in known:
        return f"--gpu-architecture=sm_{architecture}"
    older = [number for number in known if number < architecture]
    return f"--gpu-architecture=compute_{max(older, default=architecture)}"


def build(source: str, architecture: int, services: Services) -> bytes:
    """The binary for `source`, from the disk cache if it is there."""
    services.show_source(source)
    options = (*OPTIONS, target_option(architecture))
    key = _cache.key_for(source, *headers().values(), *options, str(nvrtc.getVersion()))
    binary = _cache.load(key)
    if binary is None:
        binary = _compile(source, options)
        _cache.store(key, binary)
        services.report("compile")
    else:
        services.report("cache_hit")
    return binary


def _compile(source: str, options: tuple[str, ...]) -> bytes:
    texts, names = [t.encode() for t in headers().values()], [n.encode() for n in headers()]
    program = nvrtc.createProgram(source, "kernel.cu", texts, names)
    try:
        _shielded_from_ctrl_c(functools.partial(nvrtc.compileProgram, program, options))
        fetch = nvrtc.getCUBIN if "=sm_" in options[-1] else nvrtc.getPTX
        return bytes(fetch(program)) + b"\0"  # CuPy cuts the last byte off either
    except nvrtc.NVRTCError as error:
        raise CompileError(f"{error}\n{nvrtc.getProgramLog(program)}") from None
    finally:
        nvrtc.destroyProgram(program)


def _shielded_from_ctrl_c(work: Callable[[], None]) -> None:
    """NVRTC 13.0 takes SIGINT over while it compiles and ends the process, unless it is ignored.

    So it is ignored meanwhile, and this thread waits for it in order to send it again afterwards.
    """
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
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        ignoring.set()
        while not outcome:
            heard = signal.sigtimedwait(awaited, 1)
            arrived |= heard is not None and heard.si_signo == signal.SIGINT
    finally:
        signal.signal(signal.SIGINT, handler)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    if arrived:
        signal.raise_signal(signal.SIGINT)
    if outcome[0] is not None:
        raise outcome[0]
    return None
