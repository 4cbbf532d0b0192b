"""Where GPU memory comes from, when it is not straight from CuPy's allocator."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import cupy

from duarray_cupy._exchange import ALIGNMENT, pointer

Allocator = Callable[[int], Any]

# Before this, CuPy's sorts went on with a null pointer when an allocation was refused.
_SORTS_CHECK_ALLOCATIONS = tuple(map(int, cupy.__version__.split(".")[:2])) >= (14, 2)


def checked(allocator: Allocator) -> Allocator:
    """A user's allocator, held to what kernels assume."""

    def allocate(nbytes: int) -> Any:
        memory = allocator(nbytes + -nbytes % ALIGNMENT)
        if not isinstance(memory, cupy.cuda.MemoryPointer):
            raise TypeError(f"The allocator must give a cupy.cuda.MemoryPointer, not {memory!r}.")
        if memory.ptr % 16:
            raise ValueError("The allocator must give memory that is aligned to 16 bytes.")
        return memory

    return allocate


class Metered:
    """An allocator for one library call, which has each allocation counted against the limit."""

    def __init__(self, allocator: Allocator, reserve: Callable[[int], object], name: str) -> None:
        self._allocator, self._reserve = allocator, reserve
        self._may_refuse = _SORTS_CHECK_ALLOCATIONS or "sort" not in name
        self._claims: list[list[object]] = []
        self.refusal: MemoryError | None = None

    def __call__(self, nbytes: int) -> Any:
        if not nbytes:
            return self._allocator(0)
        claim: list[object] = []
        try:
            claim.append(self._reserve(nbytes))
        except MemoryError as error:
            if self._may_refuse:
                self.refusal = MemoryError(*error.args)
                raise cupy.cuda.memory.OutOfMemoryError(nbytes, 0) from None
        self._claims.append(claim)
        memory = self._allocator(nbytes)
        return pointer(memory.ptr, nbytes, _Owner(memory, claim), memory.device_id)

    def close(self) -> None:
        """What is still alive is a result, which the caller counts for itself."""
        for claim in self._claims:
            claim.clear()


class _Owner:
    def __init__(self, memory: Any, claim: list[object]) -> None:
        self._memory, self._claim = memory, claim

    def __del__(self) -> None:
        self._claim.clear()
