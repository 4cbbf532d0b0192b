"""Compiles CUDA source with NVRTC, which needs no GPU."""

from __future__ import annotations

import functools
import threading
from collections import deque
from collections.abc import Callable, Iterable
from importlib import resources

from cupy.cuda import nvrtc

from duarray.backend import Services, kernel_cache
from duarray_cupy import _ctrl_c

# NumPy rounds a product before adding it. CuPy's own compile path would also append -ftz=true,
# which zeroes float32 subnormals, so NVRTC is called directly.
OPTIONS = ("--fmad=false", "--std=c++17", "--device-as-default-execution-space")


class CompileError(RuntimeError):
    """NVRTC refused a kernel. The message holds its log."""


_compiled_ahead: dict[str, bytes | CompileError] = {}  # by key, until they are asked for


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


def build(
    source: str, architecture: int, services: Services, later: Callable[[], Iterable[str]] = tuple
) -> bytes:
    """The binary for `source`, from the disk cache if it is there.

    If not, the sources that `later` gives are compiled too, on other threads.
    """
    services.show_source(source)
    lean = ("--minimal",) * (nvrtc.getVersion() >= (12, 4))  # the same code, a little sooner
    options = (*OPTIONS, *lean, target_option(architecture))
    key = _key(source, options)
    if key not in _compiled_ahead:
        if (binary := kernel_cache.load(key)) is not None:
            services.report("cache_hit")
            return binary
        others = {_key(text, options): text for text in (later() if services.threads > 1 else ())}
        missing = {own: text for own, text in others.items() if kernel_cache.load(own) is None}
        _compiled_ahead.clear()
        _compile_together({key: source, **missing}, options, services)
    outcome = _compiled_ahead.pop(key)
    if isinstance(outcome, CompileError):
        raise outcome
    services.report("compile")
    return outcome


def _key(source: str, options: tuple[str, ...]) -> str:
    return kernel_cache.key_for(source, *headers().values(), *options, str(nvrtc.getVersion()))


def _compile_together(
    sources: dict[str, str], options: tuple[str, ...], services: Services
) -> None:
    waiting = deque(sources.items())

    def work() -> None:
        while True:
            try:
                key, source = waiting.popleft()
            except IndexError:
                return
            try:
                _compiled_ahead[key] = binary = _run_nvrtc(source, options)
            except CompileError as error:
                _compiled_ahead[key] = error
            else:
                kernel_cache.store(key, binary)

    if threading.current_thread() is not threading.main_thread():
        _warm_up(options)
    _ctrl_c.held_during(functools.partial(services.run_together, work, len(sources)))


@functools.lru_cache(16)
def _warm_up(options: tuple[str, ...]) -> None:
    """Only the main thread can hold Ctrl-C back. Others drop it, so their first compile is tiny."""
    with _ctrl_c.ignored():
        _run_nvrtc("", options)


def _run_nvrtc(source: str, options: tuple[str, ...]) -> bytes:
    texts, names = [t.encode() for t in headers().values()], [n.encode() for n in headers()]
    program = nvrtc.createProgram(source, "kernel.cu", texts, names)
    try:
        nvrtc.compileProgram(program, options)
        fetch = nvrtc.getCUBIN if "=sm_" in options[-1] else nvrtc.getPTX
        return bytes(fetch(program)) + b"\0"  # CuPy cuts the last byte off either
    except nvrtc.NVRTCError as error:
        raise CompileError(f"{error}\n{nvrtc.getProgramLog(program)}") from None
    finally:
        nvrtc.destroyProgram(program)
