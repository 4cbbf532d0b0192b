"""New arrays are made where they will live, with NumPy's bits."""

import numpy
import pytest

import duarray
from conftest import running
from oracle import DTYPES, assert_same_outcome, check, error_of, outcome, refused
from samples import check_on_device, check_seeds, comparing_calls, random_array, values

MAKERS = {
    "zeros": lambda np, **k: np.zeros((30, 40), "f", "F", **k),
    "ones": lambda np, **k: np.ones(900, bool, **k),
    "full": lambda np, **k: np.full((30, 40), 2.5j, **k),
    "empty": lambda np, **k: np.empty((30, 40), int, **k) * 0,
    "arange": lambda np, **k: np.arange(0.1, 90, 0.3, **k),
    "linspace": lambda np, **k: np.linspace(-1, 3, 777, **k),
    "eye": lambda np, **k: np.eye(30, 40, -2, "h", **k),
    "eye F": lambda np, **k: np.eye(30, 40, 3, order="F", **k),
}


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_creation_on_a_named_device(device, make):
    with running("host"), duarray.profile() as profile:
        made = make(duarray, device=device)
    assert made.device == f"{device}:0"
    assert (profile.bytes_to_device, profile.bytes_to_host) == (0, 0)
    assert_same_outcome(outcome(lambda np: made, duarray), outcome(make, numpy))


CALLS = {
    "identity": lambda np, x: np.identity(20, "F"),
    "tri": lambda np, x: (np.tri(20, 30, -3), np.tri(9, dtype=bool)),
    "tril": lambda np, x: (np.tril(x, 2), np.triu(x.reshape(2, 10, 30), -1), np.tril(x[0])),
    "tril_indices": lambda np, x: (np.tril_indices(9, 1, 12), np.triu_indices(9, 20)),
    "indices_from": lambda np, x: (np.tril_indices_from(x), np.triu_indices_from(x, 1)),
    "diag_indices_from": lambda np, x: np.diag_indices_from(x[:, :20]),
    "diag": lambda np, x: (np.diag(x, 2), np.diag(x[0], -3), np.diagflat(x[:4, :5], 1)),
    "trace": lambda np, x: (np.trace(x > 0, 1), (x > 0).reshape(4, 5, 30).trace(-1, 2, 0)),
    "vander": lambda np, x: (np.vander(x[0], 4), np.vander(x[0].astype("b"), 12, True)),
    "meshgrid": lambda np, x: np.meshgrid(x[0], x[:, 0], [1, 2]),
    "meshgrid views": lambda np, x: np.meshgrid(x[0], x[:, 0], indexing="ij", copy=False),
    "indices": lambda np, x: (np.indices((9, 10), "i"), np.indices((9, 10), sparse=True)),
    "fromfunction": lambda np, x: np.fromfunction(lambda i, j: i * j - 3, (9, 10)),
    "mgrid": lambda np, x: (np.mgrid[0:9, -1:1:12j], np.mgrid[0:9:0.5], np.ogrid[0:9, 1:2:20j]),
    "linspace": lambda np, x: np.linspace(0, 7, 90, False, True),
    "linspace arrays": lambda np, x: np.linspace(x[0], 4, 9, axis=-1),
    "linspace dtypes": lambda np, x: (
        np.linspace(-9, 7, 90, dtype=int),
        np.linspace(numpy.float32(0.1), 7, 90),
        np.linspace(0, 1j, 33),
    ),
    "linspace corners": lambda np, x: (
        np.linspace(0, 5e-324, 20),
        np.linspace(2, 3, 1, True, True),
    ),
    "full from arrays": lambda np, x: (np.full((4, 30), x[0]), np.full_like(x, x[0], "f")),
    "copies": lambda np, x: (np.copy(x), x.copy(), np.astype(x, "f"), np.array([x[0], x[1]])),
    "conversions": lambda np, x: (
        np.asarray(x, "f"),
        np.asanyarray(x),
        np.ascontiguousarray(x),
        np.asfortranarray(x[::2]),
    ),
    "fill": lambda np, x: (x[::2].fill(3), np.copyto(x, x[0] + 1, where=x < 0), x),
}


test_functions, test_functions_on_the_host = comparing_calls(CALLS)


def test_logarithmic_ranges(device):
    check_on_device(lambda np: (np.logspace(0, 3, 90), np.geomspace(-2, -900, 90)), ulps=32)


@pytest.mark.parametrize("dtype", [None, *DTYPES], ids=str)
def test_arange(backend, dtype):
    ends = [
        (300,),
        (-0.0, 30),
        (0.1, 90, 0.7),
        (100, 3, -3),
        (2**60, 2**60 + 99, 7),
        (1, 1e4, 99.9),
    ]
    ends += [(numpy.float32(0.1), numpy.int8(20), numpy.float32(0.3)), (5, 1), (2,)]
    for arguments in ends:
        error = None
        if dtype is not None and dtype.kind == "b" and len(numpy.arange(*arguments)) > 2:
            error = TypeError
        elif dtype is not None and dtype.kind in "iu" and dtype.itemsize < 8 and 2**60 in arguments:
            error = OverflowError
        check(lambda np, arguments=arguments: np.arange(*arguments, dtype=dtype), raises=error)
    check(lambda np: np.arange(0, numpy.nan, dtype=dtype), raises=ValueError)


def test_the_like_functions_follow_the_prototype(mode):
    def make_program(rng):
        (array, _), name = random_array(rng), rng.choice(["zeros", "ones", "full", "empty"])
        options = {"order": rng.choice("CFAKKK"), "shape": rng.choice([None, None, (3, 4), (0, 2)])}
        fill = [7] * (name == "full")

        def program(np):
            made = getattr(np, f"{name}_like")(array(np), *fill, **options)
            return (made.fill(1), made) if name == "empty" else made

        return program

    check_seeds(make_program, 40)


def test_the_like_functions_stay_on_the_device(device):
    def program(np):
        x = np.array(values((30, 20), "l")).T
        return np.zeros_like(x), np.ones_like(x, "f"), np.empty_like(x) * 0

    check_on_device(program)


ERRORS = [
    refused(ValueError, lambda np: np.zeros((-1, 30))),
    refused(ValueError, lambda np: np.eye(-30, -30)),
    refused(TypeError, lambda np: np.eye(30.0)),
    refused(ValueError, lambda np: np.linspace(0, 1, -20)),
    refused(TypeError, lambda np: np.linspace(0, 1, 20.0)),
    refused(ZeroDivisionError, lambda np: np.arange(0, 30, 0)),
    refused(TypeError, lambda np: np.arange(start=30)),
    refused(ValueError, lambda np: np.diag(np.ones((3, 3, 3)))),
    refused(ValueError, lambda np: np.geomspace(0, 1, 30)),
]


@pytest.mark.parametrize("program", ERRORS)
def test_errors(device, program):
    check(program, raises=error_of(program))
