"""Joining and rearranging arrays, and the elementwise functions that are not ufuncs."""

import numpy
import pytest
from numpy.exceptions import AxisError

import duarray
from oracle import DTYPES, check, error_of, may_raise, refused
from samples import Strided, check_on_device, check_seeds, comparing_calls, random_array, values


def seeds(backend):
    return 20 if backend == "cuda" else 80


def test_concatenate(backend):
    def make_program(rng):
        first, shape = random_array(rng, ranks=(1, 2, 3))
        axis, parts = rng.randrange(len(shape)), [first]
        for _ in range(rng.choice([0, 1, 1, 2, 10])):
            own = (*shape[:axis], rng.randrange(4), *shape[axis + 1 :])
            parts.append(Strided(rng, values(own, rng.choice([first.base.dtype, "h"]))))
        axis = rng.choice([axis, axis, axis - len(shape), None, 0])
        return lambda np: np.concatenate([part(np) for part in parts], axis)

    with may_raise(ValueError, at_most=0.25) as errors:
        check_seeds(make_program, seeds(backend), raises=errors)


def test_roll_tile_and_repeat(backend):
    def make_program(rng):
        array, shape = random_array(rng)
        axis, shift = rng.choice([None, 0, -1, 1]), rng.randint(-7, 7)
        counts = [rng.randrange(4) for _ in range(shape[-1] if shape else 1)]
        return rng.choice(
            [
                lambda np: np.roll(array(np), shift, axis),
                lambda np: np.roll(array(np), (shift, 1), (0, -1)),
                lambda np: np.tile(array(np), counts[:3]),
                lambda np: np.repeat(array(np), counts[0], axis),
                lambda np: array(np).repeat(np.array(counts), -1),
            ]
        )

    with may_raise(AxisError, at_most=0.25) as errors:
        check_seeds(make_program, 2 * seeds(backend), raises=errors)


PAD_MODES = {
    "constant": [{}, {"constant_values": 3}, {"constant_values": (1, 2)}],
    "edge": [{}],
    "wrap": [{}],
    "reflect": [{}, {}, {"reflect_type": "odd"}],
    "symmetric": [{}, {}, {"reflect_type": "odd"}],
    "maximum": [{}, {"stat_length": 2}],
    "minimum": [{}],
    "mean": [{}],
    "median": [{}],
    "linear_ramp": [{}, {"end_values": (1, 5)}],
}


@pytest.mark.parametrize("name", PAD_MODES)
def test_pad(device, name):
    def make_program(rng):
        array, shape = random_array(rng, (1, 2, 2, 3), ["l", "d"], (1, 3, 4, 5))
        widths = [[rng.choice([0, 1, 2, 2, 2, 6]) for _ in "lr"] for _ in shape]
        widths, options = rng.choice([widths, widths[0], 1]), rng.choice(PAD_MODES[name])
        return lambda np: np.pad(array(np), widths, name, **options)

    check_seeds(make_program, 3 if device == "cuda" else 15, rtol=1e-14 * (name == "mean"))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_round(backend, dtype):
    def x(np):
        return np.array(values((3, 4, 5), dtype))

    for decimals in (0, 1, -1, 25):
        error = TypeError if decimals and dtype.kind == "b" else None
        check(lambda np, n=decimals: np.round(x(np).transpose(1, 0, 2), n), raises=error)
        check(lambda np, n=decimals: x(np).T.round(n), raises=error)
    check(lambda np: np.around(x(np)[0, 0, 0, ...]))


def special(np, x):
    return np.where(x > 20, np.inf, np.where(x < -20, -np.inf, np.where(abs(x) < 5, np.nan, x)))


CALLS = {
    "concatenate out": lambda np, x: np.concatenate([x, x[:3]], out=np.empty((23, 30), "f")),
    "concatenate rows": lambda np, x: np.concatenate(x[:3]),
    "concatenate numbers": lambda np, x: np.concatenate([x.astype("f"), 2.0], axis=None),
    "stacks": lambda np, x: [f([x, x + 1]) for f in (np.stack, np.vstack, np.hstack, np.dstack)],
    "column_stack": lambda np, x: np.column_stack([x[:, 0], x]),
    "append": lambda np, x: (np.append(x, [1, 2]), np.append(x, x[:2], 0), np.diff(x)),
    "block": lambda np, x: np.block([[x, x[:, :2]], [np.ones((1, 32))]]),
    "r_": lambda np, x: (np.r_[x[0], 1, 0:20], np.c_[x[0], x[1]]),
    "split": lambda np, x: (np.split(x, 2), np.array_split(x, [3, 9], 1), np.flip(x)),
    "roll": lambda np, x: (np.roll(x, 7), np.roll(x, 0, 1), np.roll(x, (1, -2), (0, 1))),
    "tile": lambda np, x: (np.tile(x, 2), np.tile(x, (2, 1, 3)), np.tile(x, (1, 1, 1))),
    "tile a list": lambda np, x: (np.tile([1, 2], (9, 9)), np.tile(numpy.ones(3), 9)),
    "repeat": lambda np, x: (np.repeat(x, 3), x.repeat((x[0] > 0) * 2, 1)),
    "resize": lambda np, x: (np.resize(x, (9, 90)), np.resize(x, 50)),
    "delete": lambda np, x: [np.delete(x, which, 1) for which in (3, [1, 5], slice(2, 20, 3))],
    "insert": lambda np, x: (np.insert(x, 3, 7, 1), np.insert(x, 5, [1, 2])),
    "insert at several": lambda np, x: np.insert(x, np.arange(9) % 4, x[:9], 0),
    "broadcast_arrays": lambda np, x: np.broadcast_arrays(x, x[0], 3, numpy.ones((2, 1, 1))),
    "windows": lambda np, x: np.lib.stride_tricks.sliding_window_view(x, 3, 1).max(-1),
    "clip": lambda np, x: (np.clip(x, -1, 5), x.clip(x[0])),
    "round out": lambda np, x: np.round(x, 1, x),
    "nan_to_num": lambda np, x: np.nan_to_num(special(np, x), posinf=7),
    "infinities": lambda np, x: (np.isposinf(special(np, x)), np.isneginf(special(np, x))),
    "iscomplex": lambda np, x: (np.iscomplex(x), np.iscomplex(x * 1j), np.isreal(x)),
    "real_if_close": lambda np, x: np.real_if_close(x + 1e-20j),
    "polyval": lambda np, x: np.polyval([1, -2.5, 3], x),
}


test_functions, test_functions_on_the_host = comparing_calls(CALLS)


def test_angle_and_sinc(device):
    def program(np):
        return np.angle(np.array(values(90, "D")), deg=True), np.sinc(np.arange(-9, 9, 0.25))

    check_on_device(program, ulps=8)


FUSED = {
    "laplacian": lambda np, x: sum(np.roll(x, s, a) for s in (1, -1) for a in (0, 1)) - 4 * x,
    "diagonal roll": lambda np, x: np.roll(x, (1, 1), (0, 1)) + x,
    "concatenate": lambda np, x: np.concatenate([x * 2, x, x[:3]]) + 1,
    **{
        f"pad {name}": lambda np, x, name=name: np.pad(x, 2, name) * 2
        for name in ("constant", "edge", "wrap", "reflect", "symmetric")
    },
}


@pytest.mark.parametrize("call", FUSED.values(), ids=FUSED)
def test_rearranging_fuses_with_what_follows(device, call):
    x = duarray.array(values((70, 90)))
    duarray.synchronize()
    with duarray.profile() as profile:
        result = call(duarray, x)
    assert profile.kernels == 1
    numpy.testing.assert_array_equal(duarray.asnumpy(result), call(numpy, values((70, 90))))


def test_results_land_on_their_operands_device(host):
    x = duarray.array(values((20, 30)), device="sim:1")
    made = [duarray.pad(x, 1, "mean"), duarray.delete(x, 1), duarray.select([x > 0], [1])]
    made += [duarray.diag([x[0], x[1]]), duarray.round([x, x]), duarray.sin([x, x])]
    assert {array.device for array in made} == {"sim:1"}


ERRORS = [
    refused(ValueError, lambda np, x: np.concatenate([x, x.T])),
    refused(ValueError, lambda np, x: np.concatenate([x, x[0]])),
    refused(AxisError, lambda np, x: np.concatenate([x, x], 2)),
    refused(TypeError, lambda np, x: np.concatenate([x, x], dtype=int)),
    refused(AxisError, lambda np, x: np.roll(x, 1, 2)),
    refused(ValueError, lambda np, x: np.repeat(x, -1)),
    refused(ValueError, lambda np, x: np.repeat(x, np.arange(20) - 1, 0)),
    refused(ValueError, lambda np, x: np.repeat(x, [1, 2], 0)),
    refused(ValueError, lambda np, x: np.tile(x, -1)),
    refused(ValueError, lambda np, x: np.pad(x, -1)),
    refused(TypeError, lambda np, x: np.pad(x, 1.0)),
    refused(ValueError, lambda np, x: np.pad(x, 1, "edge", constant_values=1)),
    refused(ValueError, lambda np, x: np.broadcast_arrays(x, x.T)),
]


@pytest.mark.parametrize("call", ERRORS)
def test_errors(device, call):
    check(lambda np: call(np, np.array(values((20, 30)))), raises=error_of(call))
