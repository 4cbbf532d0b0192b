"""Each library under comparison, behind one interface."""

from __future__ import annotations

import contextlib
import importlib.util
from collections.abc import Callable, Iterator
from typing import Any

import numpy

import duarray
from workloads import WORKLOADS, State, Workload


class Peer:
    """NumPy, and the defaults for the others."""

    def __init__(self, on_gpu: bool) -> None:
        self.on_gpu = on_gpu

    def step(self, name: str, workload: Workload) -> Callable[[State], State] | None:
        return lambda state: workload.step(numpy, *state)

    def place(self, array: Any) -> Any:
        return array.copy()

    def wait(self, state: State) -> None:
        """Return once the state has been computed."""

    def fetch(self, array: Any) -> Any:
        return numpy.asarray(array)

    @contextlib.contextmanager
    def peak_memory(self) -> Iterator[list[int]]:
        """Leaves the most device bytes in use within the block in the list, if it can tell."""
        yield []

    def release(self) -> None:
        """Give cached device memory back, for the next library."""


class Cupy(Peer):
    def __init__(self, on_gpu: bool) -> None:
        super().__init__(on_gpu)
        if on_gpu:
            import cupy

            self.cupy, self.pool = cupy, cupy.get_default_memory_pool()

    def step(self, name: str, workload: Workload) -> Callable[[State], State] | None:
        return lambda state: workload.step(self.cupy, *state)

    def place(self, array: Any) -> Any:
        return self.cupy.asarray(array)

    def wait(self, state: State) -> None:
        self.cupy.cuda.runtime.deviceSynchronize()

    def fetch(self, array: Any) -> Any:
        return self.cupy.asnumpy(array)

    @contextlib.contextmanager
    def peak_memory(self) -> Iterator[list[int]]:
        if not self.on_gpu:
            yield []
            return
        peak, before = [0], self.pool.used_bytes()

        def allocate(nbytes: int) -> Any:
            memory = self.pool.malloc(nbytes)
            peak[0] = max(peak[0], self.pool.used_bytes() - before)
            return memory

        with self.cupy.cuda.using_allocator(allocate):
            yield peak

    def release(self) -> None:
        if self.on_gpu:
            self.pool.free_all_blocks()


class Duarray(Cupy):
    """Its device memory comes from CuPy's pool, and is measured in the same way."""

    def step(self, name: str, workload: Workload) -> Callable[[State], State] | None:
        return lambda state: workload.step(duarray, *state)

    def place(self, array: Any) -> Any:
        placed = duarray.array(array)
        if self.on_gpu:
            duarray.prefetch(placed)
        return placed

    def wait(self, state: State) -> None:
        duarray.synchronize()

    def fetch(self, array: Any) -> Any:
        return duarray.asnumpy(array)


class Jax(Peer):
    def __init__(self, on_gpu: bool) -> None:
        super().__init__(on_gpu)
        import jax

        jax.config.update("jax_enable_x64", True)
        self.jax = jax

    def step(self, name: str, workload: Workload) -> Callable[[State], State] | None:
        import compiled

        return compiled.jax_step(name) if name in WORKLOADS else None

    def place(self, array: Any) -> Any:
        return self.jax.numpy.array(array)

    def wait(self, state: State) -> None:
        self.jax.block_until_ready(state)


class Torch(Peer):
    def __init__(self, on_gpu: bool) -> None:
        super().__init__(on_gpu)
        import torch

        self.torch = torch
        # Start the compiler, so that no workload's first call pays for that.
        torch.compile(lambda x: x + 1)(self.place(numpy.ones(8)))

    def step(self, name: str, workload: Workload) -> Callable[[State], State] | None:
        import compiled

        self.torch.compiler.reset()  # or the second size of one function compiles as dynamic
        return compiled.torch_step(name) if name in WORKLOADS else None

    def place(self, array: Any) -> Any:
        return self.torch.tensor(array, device="cuda" if self.on_gpu else "cpu")

    def wait(self, state: State) -> None:
        if self.on_gpu:
            self.torch.cuda.synchronize()

    def fetch(self, array: Any) -> Any:
        return array.cpu().numpy()

    @contextlib.contextmanager
    def peak_memory(self) -> Iterator[list[int]]:
        peak: list[int] = []
        if self.on_gpu:
            self.torch.cuda.reset_peak_memory_stats()
        yield peak
        if self.on_gpu:
            peak.append(self.torch.cuda.max_memory_allocated())

    def release(self) -> None:
        if self.on_gpu:
            self.torch.cuda.empty_cache()


class Numba(Peer):
    """Hand-written parallel loops: the limit for the host's kernels to approach."""

    def step(self, name: str, workload: Workload) -> Callable[[State], State] | None:
        import numba_loops

        loop = numba_loops.STEPS.get(name)
        return loop and (lambda state: loop(*state))


PEERS: dict[str, type[Peer]] = {
    "numpy": Peer,
    "cupy": Cupy,
    "duarray": Duarray,
    "jax": Jax,
    "torch": Torch,
    "numba": Numba,
}


def installed(on_gpu: bool) -> list[str]:
    unsuited = "numba" if on_gpu else "cupy"
    return [name for name in PEERS if importlib.util.find_spec(name) and name != unsuited]


def gpu_name() -> str | None:
    try:
        duarray.Device("cuda")
    except RuntimeError:
        return None
    import cupy

    return str(cupy.cuda.runtime.getDeviceProperties(0)["name"].decode())
