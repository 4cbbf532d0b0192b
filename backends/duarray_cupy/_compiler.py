"""Compiles CUDA source with NVRTC, which needs no GPU."""

from __future__ import annotations

import functools
import threading
from importlib import resources

from cupy.cuda import nvrtc

from duarray.backend import Services
from duarray_cupy import _cache, _ctrl_c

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
    if threading.current_thread() is not threading.main_thread():
        _warm_up(options)
    return _run_nvrtc(source, options)


@functools.lru_cache(16)
def _warm_up(options: tuple[str, ...]) -> None:
    """Only the main thread can hold Ctrl-C back. Others drop it, so their first compile is tiny."""
    with _ctrl_c.ignored():
        _run_nvrtc("", options)


def _run_nvrtc(source: str, options: tuple[str, ...]) -> bytes:
    texts, names = [t.encode() for t in headers().values()], [n.encode() for n in headers()]
    program = nvrtc.createProgram(source, "kernel.cu", texts, names)
    try:
        _ctrl_c.held_during(functools.partial(nvrtc.compileProgram, program, options))
        fetch = nvrtc.getCUBIN if "=sm_" in options[-1] else nvrtc.getPTX
        return bytes(fetch(program)) + b"\0"  # CuPy cuts the last byte off either
    except nvrtc.NVRTCError as error:
        raise CompileError(f"{error}\n{nvrtc.getProgramLog(program)}") from None
    finally:
        nvrtc.destroyProgram(program)
