"""Random numbers from NumPy's own streams."""

from __future__ import annotations

import math
import struct
from typing import Any

import cupy
import numpy

from duarray.backend import DeclinedError
from duarray_cupy._codegen.parameters import stored_type
from duarray_cupy._gpu import Gpu
from duarray_cupy._routines import ziggurats
from duarray_cupy._routines.handwritten import Job
from duarray_cupy._routines.table import routine

PCG64_MULTIPLIER = 0x2360ED051FC65DA44385DF649FCCF645
KEY = 624  # the halves of words in MT19937's state
LEAD = 64  # as in draws.cuh
MAX_STRETCHES = 16_384

TWISTER = Job("twister", "run_twister", ("unsigned",))
# By whether the generator is a `RandomState`: the law, and a little over the words for each draw.
LAWS = {
    (False, "random"): ("Uniform", 1),
    (True, "random"): ("Uniform", 1),
    (False, "standard_normal"): ("NormalZiggurat", 1.023),
    (True, "standard_normal"): ("Polar", 1.274),
    (False, "standard_exponential"): ("ExponentialZiggurat", 1.035),
}


def _pcg64_fields(state: dict[str, int]) -> list[int]:
    numbers = state["state"], PCG64_MULTIPLIER, state["inc"]
    return [half for n in numbers for half in struct.unpack("<2q", n.to_bytes(16, "little"))]


@routine("random.pcg64")
def pcg64(gpu: Gpu, state: dict[str, Any], shape: tuple[int, ...], dtype: Any) -> Any:
    """What `Generator.random` gives from this state of its bit generator."""
    result = cupy.empty(shape, dtype)
    has_spare = bool(state["has_uint32"]) and result.itemsize == 4
    fields = result, result.size, has_spare, state["uinteger"], *_pcg64_fields(state["state"])
    threads = 1 << (min(result.size, gpu.resident_threads).bit_length() - 1)
    Job("pcg64", "unit_draws", (stored_type(result.dtype),)).launch(gpu, threads, *fields)
    return result


class Pcg64Stream:
    def __init__(self, gpu: Gpu, state: dict[str, Any], words: int) -> None:
        self._state, self.fields = state, _pcg64_fields(state)

    def state_after(self, words: int) -> dict[str, Any]:
        bits: Any = numpy.random.PCG64(0)
        bits.state = {**bits.state, "state": self._state}
        return dict(bits.advance(words).state["state"])


class TwisterStream:
    def __init__(self, gpu: Gpu, state: dict[str, Any], words: int) -> None:
        self._halves, self._start = cupy.empty(2 * (words + KEY), numpy.uint32), state["pos"]
        self._halves[:KEY].set(state["key"])
        TWISTER.launch(gpu, TWISTER.threads, self._halves, self._halves.size)
        self.fields = [self._halves, self._start]

    def state_after(self, words: int) -> dict[str, Any]:
        keys, place = divmod(self._start + 2 * words, KEY)
        return {"key": self._halves[keys * KEY : (keys + 1) * KEY].get(), "pos": place}


STREAMS: dict[str, Any] = {"PCG64": Pcg64Stream, "MT19937": TwisterStream}


@routine("random.draws")
def draws(gpu: Gpu, generator: Any, method: str, count: int) -> Any:
    """What `method(count)` gives, of a generator that this leaves as NumPy would."""
    is_legacy = isinstance(generator, numpy.random.RandomState)
    state = generator.get_state(legacy=False) if is_legacy else generator.bit_generator.state
    law, rate = LAWS[is_legacy, method]
    out = wanted = cupy.empty(count, numpy.float64)
    if law == "Polar" and state["has_gauss"]:  # the second of an earlier pair
        out[:1].set(numpy.array([state["gauss"]]))
        wanted, state = out[1:], {**state, "has_gauss": 0}
    words = math.ceil(rate * wanted.size + 8 * math.sqrt(wanted.size)) + LEAD
    stretch = -(-words // (2 * LEAD * MAX_STRETCHES)) * 2 * LEAD
    stretches = -(-words // stretch)
    stream = STREAMS[state["bit_generator"]](gpu, state["state"], stretches * stretch + LEAD)
    table = cupy.asarray(ziggurats.table(method)) if "Ziggurat" in law else None
    job = Job("draws", "draw_stretches", (type(stream).__name__, law), 64)
    tallies = cupy.empty((3, stretches), numpy.int64)
    fields = wanted.size, stretches, stretch, tallies, table, *stream.fields
    job.launch(gpu, stretches, None, *fields)
    firsts, counts, ends = tallies.get()
    totals = counts.cumsum()
    last = int(totals.searchsorted(wanted.size))
    if last == stretches or firsts[0] or (firsts[1 : last + 1] != ends[:last]).any():
        raise DeclinedError("only NumPy can tell where a draw ends")
    resumed = {**state, "state": stream.state_after(int(firsts[last]))}
    tallies[1].set(totals - counts)
    job.launch(gpu, last + 1, wanted, *fields)
    # NumPy draws the last stretch again, which leaves its own state, with any half of a pair.
    if is_legacy:
        generator.set_state(resumed)
    else:
        generator.bit_generator.state = resumed
    getattr(generator, method)(wanted.size - int(totals[last] - counts[last]))
    return out
