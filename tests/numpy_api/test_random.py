"""Random numbers: NumPy's streams, in our arrays."""

import copy
import pickle
import pickletools

import numpy
import pytest

import duarray
from matrices import operand
from oracle import check, error_of, refused


def check_draws(draw, make=lambda np: np.random.default_rng(5), **options):
    """The draws agree, and so does the state that they leave, even if they are refused."""

    def program(np):
        generator = make(np)
        if error_of(draw):
            with pytest.raises(error_of(draw)) as caught:
                draw(np, generator)
            result = caught.type
        else:
            result = draw(np, generator)
        return result, generator.bytes(12), generator.standard_normal()

    check(program, **options)


def legacy(np):
    return np.random.RandomState(5)


def module(np):
    np.random.seed(5)
    return np.random


@pytest.mark.parametrize("dtype", "fd")
@pytest.mark.parametrize("spare", [0, 1])
@pytest.mark.parametrize("size", [8, 9, (3, 101), 600_001])
def test_unit_draws_are_made_on_the_device(device, dtype, spare, size):
    def draw(np, generator):
        generator.random(2 + spare, "f")
        result = generator.random(size, dtype)
        assert np is numpy or result.sync_state is duarray.SyncState.DEVICE
        return result, generator.bit_generator.state

    check_draws(draw)


MADE_ON_DEVICE = {
    "random": lambda g, shape: g.random(shape),
    "uniform": lambda g, shape: g.uniform(-1, 2.5, shape),
    "standard_normal": lambda g, shape: g.standard_normal(shape),
    "normal": lambda g, shape: g.normal(0, 0.25, shape),
    "standard_exponential": lambda g, shape: g.standard_exponential(shape),
    "exponential": lambda g, shape: g.exponential(4, shape),
    "rand": lambda g, shape: g.rand(*shape),
    "randn": lambda g, shape: g.randn(*shape),
    "random_sample": lambda g, shape: g.random_sample(shape),
}
MAKERS = {
    "default_rng": lambda np: np.random.default_rng(5),
    "RandomState": legacy,
    "module": module,
    "Generator-MT19937": lambda np: np.random.Generator(np.random.MT19937(5)),
    "RandomState-PCG64": lambda np: np.random.RandomState(np.random.PCG64(5)),
}


@pytest.mark.parametrize(
    ("maker", "name"),
    [(m, n) for m in MAKERS for n in MADE_ON_DEVICE if hasattr(MAKERS[m](numpy), n)],
)
def test_the_usual_draws_are_made_on_the_device(device, maker, name):
    def draw(np, generator):
        with duarray.profile() as seen:
            drawn = [MADE_ON_DEVICE[name](generator, s) for s in ((9,), (3, 101), (300_001,))]
        assert np is numpy or (seen.bytes_to_device, drawn[0].sync_state.name) == (0, "DEVICE")
        return drawn, [each.base is None for each in drawn]

    takes_log = name not in ("uniform", "rand", "random", "random_sample")
    check_draws(draw, MAKERS[maker], ulps=4 * takes_log)


def test_draws_raise_no_floating_point_error(device):
    def draw(np, generator):
        with np.errstate(all="raise"):
            return generator.uniform(0, 1e-320, 50)

    check_draws(draw)


def test_a_started_device_makes_draws_for_auto_arrays(offloading):
    with duarray.profile() as seen:
        drawn = duarray.random.default_rng(1).uniform(-1, 3, 100)
    assert (drawn.sync_state, seen.bytes_to_device) == (duarray.SyncState.DEVICE, 0)


def filled(order, dtype="d", size=None):
    def draw(np, generator):
        out = operand(np, (4, 5), "d", order)
        return generator.random(size, dtype, out=out) is out, out

    return draw


def shuffled(shape, layout="C", **options):
    def draw(np, generator):
        x = operand(np, shape, "d", layout)
        return generator.shuffle(x, **options), x

    return draw


def permuted_in_place(np, generator):
    x = operand(np, (4, 5), "d", "sliced")
    return generator.permuted(x, out=x) is x, x


SHARED = {
    "uniform": lambda np, g: (g.uniform(-0.3, 7.1, 50), g.uniform(size=(5, 4)), g.uniform()),
    "uniform-arrays": lambda np, g: g.uniform(operand(np, (9,)), [[2], [3]]),
    "uniform-reversed": lambda np, g: g.uniform(3, 1, 50),
    "uniform-infinite": refused(OverflowError, lambda np, g: g.uniform(0, np.inf, 50)),
    "uniform-mismatch": refused(ValueError, lambda np, g: g.uniform(operand(np, (9,)), 2, 50)),
    "bad-rank": refused(ValueError, lambda np, g: g.normal(size=(20, *[1] * 70))),
    "bad-size": refused(ValueError, lambda np, g: g.random((-3, 20))),
    "normal": lambda np, g: (g.normal(), g.normal(operand(np, (9,)), 2), g.normal(size=20)),
    "normal-negative": refused(ValueError, lambda np, g: g.normal(0, -1, 50)),
    "normal-negative-zero": refused(ValueError, lambda np, g: g.normal(0, np.zeros(50) * -1)),
    "exponential-negative": refused(ValueError, lambda np, g: g.exponential(-1, 50)),
    "multivariate": lambda np, g: g.multivariate_normal([0, 1], [[2, 0], [0, 1]], 9),
    "shuffle": shuffled((20,), "reversed"),
    "shuffle-rows": shuffled((6, 3)),
    "permutation": lambda np, g: (g.permutation(20), g.permutation(operand(np, (6, 3)))),
    "choice": lambda np, g: [g.choice(operand(np, (9,)), size) for size in (None, (), (2, 9))],
    "choice-weighted": lambda np, g: g.choice(operand(np, (10,)), 4, False, np.full(10, 0.1)),
    "choice-number": lambda np, g: g.choice(10, 20, p=np.full(10, 0.1)),
    "choice-rows": lambda np, g: g.choice(operand(np, (6, 3)), 2),
}
MODERN = {
    "out": filled("C"),
    "out-fortran": filled("F"),
    "out-sliced": refused(ValueError, filled("sliced")),
    "out-dtype": refused(TypeError, filled("C", "f")),
    "out-size": refused(ValueError, filled("C", size=(5, 4))),
    "bad-dtype": refused(TypeError, lambda np, g: g.random(20, "l")),
    "integers": lambda np, g: (g.integers(9), g.integers(0, 9, 20, "u1")),
    "shuffle-axis": shuffled((6, 3), axis=1),
    "permutation-axis": lambda np, g: g.permutation(operand(np, (3, 6)), 1),
    "permuted": lambda np, g: [
        g.permuted(operand(np, (4, 5), "d", "F"), axis=a) for a in (None, 1)
    ],
    "permuted-out": permuted_in_place,
    "choice-axis": lambda np, g: g.choice(operand(np, (3, 6)), 4, axis=1),
    "spawn": lambda np, g: [child.random(9) for child in g.spawn(2)],
}


def rounding_of_log(place, name):
    return {"rtol": 1e-15} if "cuda" in place and name == "normal" else {}


@pytest.mark.parametrize("name", [*SHARED, *MODERN])
def test_generator(mode, name):
    draw = {**SHARED, **MODERN}[name]
    draw = refused(ValueError, draw) if name == "uniform-reversed" else draw
    check_draws(draw, **rounding_of_log(mode, name))


@pytest.mark.parametrize("make", [legacy, module])
@pytest.mark.parametrize("name", SHARED)
def test_legacy_generators(device, make, name):
    draw = SHARED[name]
    check_draws(
        refused(ValueError, draw) if name == "choice-rows" else draw,
        make,
        **rounding_of_log(device, name),
    )


def test_other_bit_generators(device):
    check_draws(lambda np, g: g.random(20), lambda np: np.random.Generator(np.random.PCG64DXSM(1)))


@pytest.mark.parametrize("dtype", "fd")
def test_subclasses_of_pcg64_draw_on_the_device(device, dtype):
    class Subclass(numpy.random.PCG64):
        pass

    def draw(np, generator):
        result = generator.random(21, dtype)
        assert np is numpy or result.sync_state is duarray.SyncState.DEVICE
        return result, generator.bit_generator.state

    check_draws(draw, lambda np: np.random.Generator(Subclass(1)))


def test_our_arrays_are_seeds(device):
    for make in (
        lambda np: np.random.Generator(np.random.PCG64(np.arange(9))),
        lambda np: np.random.Generator(np.random.Philox(key=np.arange(2))),
        lambda np: np.random.default_rng(np.random.SeedSequence(entropy=np.arange(9))),
        lambda np: np.random.RandomState(np.arange(9)),
    ):
        check_draws(lambda np, g: g.random(20), make)


def test_results_are_our_arrays_on_the_current_device(device):
    generator = duarray.random.default_rng(duarray.arange(9))
    for drawn in (generator.spawn(1)[0].normal(size=3), duarray.random.rand(20)):
        assert (type(drawn), drawn.device) == (duarray.duarray, f"{device}:0")


def test_shuffling_leaves_the_data_on_the_device(device):
    generator = duarray.random.default_rng(1)
    x = generator.random((20, 3))
    with duarray.profile() as seen:
        generator.shuffle(x)
        results = generator.permuted(x, axis=0), generator.choice(x, 9)
    assert seen.bytes_to_host < x.nbytes
    assert {result.sync_state for result in results} == {duarray.SyncState.DEVICE}


def test_the_module_shares_numpys_global_state():
    duarray.random.seed(3)
    state = duarray.random.get_state()
    first = numpy.random.randn()
    duarray.random.set_state(state)
    assert duarray.random.randn() == first


def test_types():
    ours, real = duarray.random.default_rng(), numpy.random.default_rng()
    assert isinstance(ours, numpy.random.Generator)
    assert isinstance(real, duarray.random.Generator)
    assert isinstance(numpy.random.RandomState(), duarray.random.RandomState)
    assert not isinstance(ours, duarray.random.RandomState)
    assert not isinstance(ours, type("Subclass", (duarray.random.Generator,), {}))
    assert duarray.random.default_rng(ours) is ours
    assert isinstance(ours.bit_generator, duarray.random.PCG64)
    assert issubclass(duarray.random.PCG64, duarray.random.BitGenerator)
    subclass = type("Subclass", (duarray.random.PCG64,), {"__module__": __name__})
    assert type(subclass(duarray.arange(3))) is subclass


@pytest.mark.parametrize("make", [duarray.random.default_rng, duarray.random.RandomState])
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda g: pickle.loads(pickle.dumps(g))])
def test_copies_continue_the_stream(make, duplicate):
    generator = make(1)
    generator.standard_normal()
    twin = duplicate(generator)
    assert type(twin) is type(generator)
    assert twin.standard_normal(3).tolist() == generator.standard_normal(3).tolist()


def test_pickles_name_only_public_things():
    things = duarray.random.default_rng(), duarray.random.RandomState(), duarray.random.rand
    names = {str(argument) for _, argument, _ in pickletools.genops(pickle.dumps(things))}
    assert {name for name in names if name.startswith("duarray")} == {"duarray.random"}
