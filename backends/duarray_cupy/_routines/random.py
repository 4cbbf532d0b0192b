"""Random numbers from NumPy's own stream."""

from __future__ import annotations

import struct
from typing import Any

import cupy

from duarray_cupy._codegen.parameters import stored_type
from duarray_cupy._gpu import Gpu
from duarray_cupy._routines.handwritten import Job
from duarray_cupy._routines.table import routine

PCG64_MULTIPLIER = 0x2360ED051FC65DA44385DF649FCCF645


@routine("random.pcg64")
def pcg64(gpu: Gpu, state: dict[str, Any], shape: tuple[int, ...], dtype: Any) -> Any:
    """What `Generator.random` gives from this state of its bit generator."""
    result = cupy.empty(shape, dtype)
    has_spare = bool(state["has_uint32"]) and result.itemsize == 4
    fields = [result, result.size, has_spare, state["uinteger"]]
    for number in (state["state"]["state"], PCG64_MULTIPLIER, state["state"]["inc"]):
        fields += struct.unpack("<2q", number.to_bytes(16, "little"))
    threads = 1 << (min(result.size, gpu.resident_threads).bit_length() - 1)
    Job("pcg64", "unit_draws", (stored_type(result.dtype),)).launch(gpu, threads, *fields)
    return result
