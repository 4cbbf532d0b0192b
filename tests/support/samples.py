"""Arrays with varied values and strides, made alike under either module."""

import random

import numpy
import pytest

import duarray
from oracle import DTYPES, check


def values(shape, dtype="d", seed=0):
    rng, dtype = numpy.random.default_rng(seed), numpy.dtype(dtype)
    if dtype.kind in "biu":
        return numpy.asarray(rng.integers(0, 2 if dtype.kind == "b" else 100, shape)).astype(dtype)
    real, imaginary = rng.normal(0, 30, (2, *numpy.empty(shape).shape))
    return numpy.asarray(real + 1j * imaginary if dtype.kind == "c" else real).astype(dtype)


class Strided:
    """Given values in a random arrangement: transposed, reversed or with gaps."""

    def __init__(self, rng, data):
        self.axes = rng.sample(range(data.ndim), data.ndim)
        self.steps = [rng.choice([1, 1, 1, -1, 2]) for _ in data.shape]
        self.base = numpy.zeros(
            [data.shape[a] * abs(step) for a, step in zip(self.axes, self.steps, strict=True)],
            data.dtype,
        )
        self.view_of(self.base)[...] = data

    def view_of(self, base):
        stepped = base[(*[slice(None, None, step) for step in self.steps], ...)]
        return stepped.transpose(numpy.argsort(self.axes).tolist())

    def __call__(self, np):
        return self.view_of(np.array(self.base))


def random_array(rng, ranks=(0, 1, 2, 2, 3, 3), dtypes=DTYPES, extents=(1, 2, 3, 4, 5)):
    shape = [rng.choice(extents) for _ in range(rng.choice(ranks))]
    return Strided(rng, values(shape, rng.choice(dtypes), rng.randrange(1000))), tuple(shape)


def check_seeds(make_program, count, **options):
    """Compare `make_program(rng)` with NumPy for several seeds."""
    for seed in range(count):
        try:
            check(make_program(random.Random(seed)), **options)
        except AssertionError as error:
            error.add_note(f"seed {seed}")
            raise


def check_on_device(program, **tolerances):
    """Like `check`, and no array of any size may come to the host on the way."""
    check(program, **tolerances)
    with duarray.profile() as profile:
        kept = program(duarray)
    del kept
    assert not profile.fallbacks
    assert profile.bytes_to_host <= 128


def comparing_calls(calls):
    """Two tests, for a device and for the host, of each `call(np, x)` in a table."""
    each_call = pytest.mark.parametrize("call", calls.values(), ids=calls)

    def program(call):
        return lambda np: call(np, np.array(values((30, 20))).T)

    @each_call
    def on_a_device(device, call):
        check_on_device(program(call))

    @each_call
    def on_the_host(host, call):
        check(program(call))

    return on_a_device, on_the_host
