"""What a backend implements, and what it is given."""

from __future__ import annotations

import abc
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy

from duarray._errors import BackendUnavailableError as BackendUnavailableError
from duarray._general import general
from duarray.backend._kernel import Kernel
from duarray.backend._queues import Queue

if TYPE_CHECKING:
    from numpy.typing import NDArray

Launch = Callable[[Sequence[Any], Sequence[Any]], None]
"""Runs a prepared kernel on one allocation for each of its arrays, and on its scalars."""
OpenLaunch = Callable[..., None]
"""A `Launch` whose third argument is a list of numbers, if `prepare_open` asked for any."""


class DeclinedError(Exception):
    """Raised by a backend, before it changes anything, to have NumPy do the work on the host."""


class DeviceLostError(RuntimeError):
    """A device has failed for good, or a value that lived only there is wanted."""


class DeviceInfo(NamedTuple):
    name: str
    total_memory: int
    multi_processor_count: int = 1
    warp_size: int = 1
    compute_capability: tuple[int, int] = (0, 0)

    @property
    def major(self) -> int:
        return self.compute_capability[0]

    @property
    def minor(self) -> int:
        return self.compute_capability[1]


class DeviceArray(NamedTuple):
    """An array in a device allocation. The offset and the strides count bytes."""

    memory: Any
    dtype: numpy.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0


class Services(NamedTuple):
    """What duarray offers a backend."""

    threads: int  # how many host threads it may use
    run_together: Callable[[Callable[[], None], int], None]  # call this on up to so many of them
    report: Callable[[str], None]  # tell the profiler of a finished "compile" or a "cache_hit"
    warn: Callable[[str], None]  # give the user a RuntimeWarning, once it is safe for it to raise
    show_source: Callable[[str], None]  # print generated code, if the user asked to see it
    check_for_ctrl_c: Callable[[], None]  # raises out of a launch that may safely start over
    lose: Callable[[Backend, str], Exception] = lambda backend, cause: DeviceLostError(cause)
    """Say that a backend's devices have failed for good, and why. Gives the error to raise."""


def prepare_on_host(kernel: Kernel) -> Launch:
    """A launch that runs the kernel by NumPy's loops. Its allocations are NumPy arrays of bytes."""
    launch: Launch = general.prepare_concrete(kernel)
    return launch


def later_kernels() -> list[Kernel]:
    """Within `prepare`: the new kernels that will probably follow, to compile at the same time."""
    kernels: list[Kernel] = general.later_kernels()
    return kernels


class Backend(abc.ABC):
    """A family of devices with memory of their own.

    The constructor raises `BackendUnavailableError` if there is no device. An allocation is any
    object; it is freed by dropping it. Work may be asynchronous, but takes effect in order.

    `prepare`, a launch or `call` may raise `MemoryError` before it changes anything. It is then
    tried again after `release_cache` and after evictions, and at last the host does the work.
    """

    kind: str
    """The prefix of its devices' names, as in `cuda:0`."""

    compile_cost = 0
    """The host work, in cheap operations on one element, that takes as long as a compile."""

    finds_matrix_factors = False
    """Whether a kernel with `matrix_factors` is quick enough to replace the routine "matmul"."""

    takes_numbers = False
    """Whether `prepare_open` is to be called in place of `prepare`."""

    can_shift = False
    """Whether it has `shifted`, which duarray does not need."""

    def __init__(self, services: Services) -> None:
        self.services = services

    @abc.abstractmethod
    def devices(self) -> Sequence[DeviceInfo]: ...

    @abc.abstractmethod
    def allocate(self, device: int, nbytes: int) -> Any:
        """New memory with any contents. Raises `MemoryError` if the device is full."""

    @abc.abstractmethod
    def upload(self, device: int, memory: Any, source: NDArray[numpy.uint8]) -> None:
        """Copy host bytes in. The caller may change `source` as soon as this returns."""

    @abc.abstractmethod
    def download(self, device: int, memory: Any, offset: int, into: NDArray[numpy.uint8]) -> None:
        """Fill `into` from `offset` on, and wait for it."""

    @abc.abstractmethod
    def prepare(self, device: int, kernel: Kernel) -> Launch:
        """Make `kernel` ready to run many times, or raise `DeclinedError`."""

    def prepare_open(self, device: int, kernel: Kernel) -> tuple[OpenLaunch, Sequence[int]]:
        """Like `prepare`, for all the sizes and offsets that this code would treat alike.

        The kernel's `numbers` may be stand-ins for integers, which note their arithmetic and their
        comparisons; `operator.index` pins one to its value. Give, beside the launch, the numbers
        that it needs, and keep no stand-in. Each launch receives their values for its own sizes.
        """
        return self.prepare(device, kernel.with_numbers(map(operator.index, kernel.numbers))), ()

    def shifted(self, launch: Launch, shifts: Sequence[int]) -> Launch:
        """`launch` with each array so many bytes, a multiple of 32, into its allocation."""
        raise NotImplementedError(f"the {self.kind} backend prepares each kernel where it lies")

    def call(self, device: int, name: str, args: Sequence[Any], options: Mapping[str, Any]) -> Any:
        """Run a library routine, or raise `DeclinedError`.

        `name` is a NumPy function's, such as "linalg.solve", and so are the arguments, but with
        `DeviceArray` for arrays. The result is a `DeviceArray` in new memory or a tuple of them.
        """
        raise DeclinedError(f"the {self.kind} backend has no {name}")

    def float64_rate(self, device: int) -> float:
        """Multiplications and additions of float64 in a second, with a fused pair as one."""
        return math.inf

    def synchronize(self, device: int) -> None:  # noqa: B027 - synchronous backends need none
        """Wait for all work on the device."""

    def outdate(self, host: NDArray[numpy.uint8]) -> None:  # noqa: B027 - only for checking
        """Told of a host copy that a device write has made stale."""

    def open_range(self, label: str) -> None:  # noqa: B027 - only for outside profilers
        """While a profile is on: this thread now starts the work that `label` describes."""

    def close_range(self) -> None:  # noqa: B027
        """End this thread's latest open range."""

    # Overlap. Without these, streams and non-blocking copies work, but one thing at a time.

    def default_queue(self, device: int) -> Queue:
        return Queue()

    def new_queue(self, device: int) -> Queue:
        return Queue()

    def allocate_pinned(self, nbytes: int) -> NDArray[numpy.uint8]:
        """Host memory that the devices can copy to and from by themselves."""
        return numpy.empty(nbytes, numpy.uint8)

    def start_upload(self, device: int, memory: Any, source: NDArray[numpy.uint8]) -> None:
        """Queue an upload from pinned memory, which is left alone until that is done."""
        self.upload(device, memory, source)

    def start_download(
        self, device: int, memory: Any, offset: int, into: NDArray[numpy.uint8]
    ) -> None:
        """Queue a download into pinned memory."""
        self.download(device, memory, offset, into)

    # Memory.

    def call_within_limit(
        self,
        device: int,
        name: str,
        args: Sequence[Any],
        options: Mapping[str, Any],
        reserve: Callable[[int], object],
    ) -> Any:
        """`call` under a memory limit. Hold `reserve(nbytes)` for each workspace while it lives.

        That makes room, or raises `MemoryError`.
        """
        return self.call(device, name, args, options)

    def spare_memory(self, device: int) -> tuple[int, int] | None:
        """The bytes that no program holds, and those that we keep only for reuse, if known."""
        return None

    def release_cache(self, device: int) -> None:  # noqa: B027 - a backend may keep none
        """Free the memory that is kept only for reuse."""

    def set_allocator(self, allocator: Callable[[int], Any] | None) -> None:
        raise DeclinedError(f"the {self.kind} backend has only its own allocator")

    # Memory shared with other libraries. A backend that lends or borrows needs all four.

    def lend(self, device: int, array: DeviceArray, owner: object) -> Any:
        """An object that offers `array` to other libraries, who then keep `owner` alive."""
        raise BufferError(f"The {self.kind} backend cannot share its memory.")

    def borrow(self, source: Any) -> tuple[int, DeviceArray, bool]:
        """The device of another library's array, its memory, and whether that may be written."""
        raise BufferError(f"The {self.kind} backend cannot use another library's memory.")

    def address(self, memory: Any) -> int:
        raise BufferError(f"The {self.kind} backend's memory has no address.")

    def copy(self, device: int, into: Any, source: Any, start: int, stop: int) -> None:
        """Copy a range of bytes to the same place in another allocation."""
        raise BufferError(f"The {self.kind} backend cannot copy between allocations.")
