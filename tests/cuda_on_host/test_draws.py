"""The CUDA source for random draws follows NumPy's streams, when a host compiler builds it."""

import numpy
import pytest
from numpy.random import MT19937, PCG64, SFC64, Generator, RandomState

from cuda_on_host.arrays import arrays_on_gpu
from cuda_on_host.backend import EmulatedGpu, why_unavailable
from duarray.backend import DeclinedError
from oracle import assert_same_values

pytest.importorskip("cupy", reason="needs CuPy, which `make test` installs on Linux")
from duarray_cupy._routines import random, ziggurats


@pytest.fixture(scope="module")
def emulated_gpu(tmp_path_factory):
    if reason := why_unavailable():
        pytest.skip(reason)
    return EmulatedGpu(tmp_path_factory.mktemp("kernels"))


@pytest.fixture
def gpu(emulated_gpu, monkeypatch):
    monkeypatch.setattr(random, "cupy", arrays_on_gpu)
    return emulated_gpu


def state_of(generator):
    is_legacy = isinstance(generator, RandomState)
    return generator.get_state(legacy=False) if is_legacy else generator.bit_generator.state


@pytest.mark.parametrize("bits", [PCG64, MT19937])
@pytest.mark.parametrize(("is_legacy", "method"), random.LAWS)
def test_draws_and_states_are_numpys(gpu, bits, is_legacy, method, monkeypatch):
    monkeypatch.setattr(random, "MAX_STRETCHES", 300)
    ours, real = ((RandomState if is_legacy else Generator)(bits(7)) for _ in range(2))
    for count in (2, 3, 312, 101, 4999, 5000, 200_001, 128):
        got = numpy.array(random.draws(gpu, ours, method, count))
        assert_same_values(got, getattr(real, method)(count), ulps=2 * (method != "random"))
        numpy.testing.assert_equal(state_of(ours), state_of(real))
        assert ours.bytes(4) == real.bytes(4)  # which leaves half a word


@pytest.mark.parametrize(
    ("method", "layer_shift", "step_shift"),
    [("standard_normal", 0, 9), ("standard_exponential", 3, 11)],
)
def test_each_layer_ends_where_numpys_does(method, layer_shift, step_shift):
    generator = Generator(SFC64(0))

    def takes_one_word(layer, steps):
        state = generator.bit_generator.state
        state["state"]["state"][:] = steps << step_shift | layer << layer_shift, 0, 0, 0
        generator.bit_generator.state = state
        getattr(generator, method)()
        return generator.bit_generator.state["state"]["state"][3] == 1

    for layer, inner in enumerate(map(int, ziggurats.table(method)[1])):
        doubt = inner >> 46  # well within what the kernel leaves to NumPy
        assert not takes_one_word(layer, inner + doubt)
        assert layer == 1 or takes_one_word(layer, inner - doubt)


def test_a_draw_that_rounding_could_decide_is_left_to_numpy(gpu, monkeypatch):
    generator, table = Generator(PCG64(7)), ziggurats.table("standard_normal").copy()
    word = int(PCG64(7).random_raw(500)[-1])
    table[1, word & 255] = word >> 9 & 2**52 - 1
    monkeypatch.setattr(ziggurats, "table", lambda method: table)
    with pytest.raises(DeclinedError):
        random.draws(gpu, generator, "standard_normal", 1000)
    assert generator.bit_generator.state == PCG64(7).state
