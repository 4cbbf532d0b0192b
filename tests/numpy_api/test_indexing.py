"""Index arrays and masks, to read and to write."""

import numpy
import pytest
from numpy.exceptions import AxisError

import duarray
from conftest import accelerator_in_use
from oracle import DTYPES, check, error_of, may_raise, refused
from samples import Strided, check_on_device, check_seeds, random_array, values

INDEX_DTYPES = ["l", "l", "l", "i", "b", "B", "L"]


def seeds(mode):
    return 40 if "cuda" in mode else 150


def random_key(rng, shape):
    """A function of the module. Now and then the key is a wrong one."""
    picked = [rng.choice([1, 2, 3, 4]) for _ in range(rng.choice([1, 1, 2]))]
    items, axis = [], 0
    while axis < len(shape) and (not items or rng.random() < 0.85):
        extent, taken, draws = shape[axis], 1, numpy.random.default_rng(rng.randrange(1000))
        kind = rng.choice(["array"] * 4 + ["mask"] * 2 + ["slice"] * 2 + ["int", "list", "other"])
        if kind in ("array", "list"):
            own = [rng.choice([n, n, 1]) for n in picked][rng.choice([0, 0, 0, 1]) :]
            data = draws.integers(-extent, extent + (rng.random() < 0.05), own)
            dtype = rng.choice(INDEX_DTYPES)
            data = numpy.asarray(abs(data + 1) if dtype == "B" else data).astype(dtype)
            item = data.tolist() if kind == "list" and dtype != "L" else Strided(rng, data)
        elif kind == "mask":
            taken = rng.randint(1, len(shape) - axis)
            item = Strided(
                rng, draws.random(shape[axis : axis + taken]) < rng.choice([0, 0.6, 0.6])
            )
        elif kind == "slice":
            item = slice(rng.choice([None, 1]), None, rng.choice([None, -1, 2]))
        elif kind == "int":
            item = rng.randrange(-extent, extent)
        else:
            item = rng.choice([None, None, ..., ..., True, False])
            taken = rng.randint(0, 1) if item is ... else 0
        items.append(item)
        axis += taken
    items = items or [rng.choice([True, False])]
    return lambda np: tuple([item(np) if callable(item) else item for item in items])


def random_value(rng, array, key, dtype):
    try:
        shape = numpy.shape(array(numpy)[key(numpy)])
    except (IndexError, OverflowError):
        shape = ()
    shape = [rng.choice([n, n, n, 1]) for n in shape][rng.choice([0, 0, 0, 1, 9]) :]
    return Strided(rng, values(shape, dtype, rng.randrange(1000)))


def test_reading(mode):
    def make_program(rng):
        array, shape = random_array(rng)
        key = random_key(rng, shape)
        return lambda np: array(np)[key(np)]

    with may_raise(IndexError, at_most=0.25) as errors:
        check_seeds(make_program, seeds(mode), raises=errors)


def in_c_order(key):
    """With repeats in an index of another order, NumPy itself does not say which write is last."""
    return tuple([item.copy() if hasattr(item, "copy") else item for item in key])


def test_writing(mode):
    def make_program(rng):
        array, shape = random_array(rng)
        key = random_key(rng, shape)
        value = random_value(rng, array, key, rng.choice([array.base.dtype, "B"]))

        def program(np):
            target = array(np)
            target[in_c_order(key(np))] = value(np).copy()
            return target

        return program

    with may_raise(IndexError, at_most=0.25) as errors:
        check_seeds(make_program, seeds(mode), raises=errors)


def test_ufunc_at_with_any_key(mode):
    def make_program(rng):
        array, shape = random_array(rng, ranks=(1, 2, 3), dtypes=["f", "l"])
        key = random_key(rng, shape)
        value = random_value(rng, array, key, array.base.dtype)

        def program(np):
            target = array(np)
            np.add.at(target, in_c_order(key(np)), value(np).copy())
            return target

        return program

    with may_raise(IndexError, at_most=0.25) as errors:
        check_seeds(make_program, seeds(mode) // 2, raises=errors)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype_stays_on_the_device(device, dtype):
    def program(np):
        x, index = np.array(values(300, dtype)), np.array(values(900, "l") * 3 - 150)
        picked = x[index]
        x[index] = np.array(values(900, dtype, 1))
        np.add.at(x, index, picked)
        return picked, x

    check_on_device(program)


@pytest.mark.parametrize(
    ("name", "dtype", "other"),
    [
        ("add", "f", "d"),
        ("add", "b", "d"),
        ("add", "i", "l"),
        ("add", "e", "f"),
        ("subtract", "d", "d"),
        ("subtract", "I", "I"),
        ("multiply", "h", "h"),
        ("multiply", "f", "f"),
        ("maximum", "d", "d"),
        ("minimum", "i", "l"),
        ("bitwise_xor", "B", "B"),
        ("logical_or", "?", "?"),
        ("less", "d", "d"),
        ("negative", "d", None),
    ],
)
def test_ufunc_at_keeps_numpys_order(device, name, dtype, other):
    def program(np):
        x, index = np.array(values(7, dtype)), np.array(values(400, "l") % 9 - 4)
        operand = [np.array((values(400, other, 1) / 20).astype(other))] if other else []
        getattr(np, name).at(x, index, *operand)
        return x

    check_on_device(program)


@pytest.mark.parametrize("dtype", "fD")
@pytest.mark.parametrize("row", [(), (3,)])
def test_ufunc_at_with_runs_of_any_length(device, dtype, row):
    lengths = [1, 255, 256, 257, 3, 512, 513, 0, 17, 9000]
    index = numpy.random.default_rng(0).permutation(numpy.arange(len(lengths)).repeat(lengths))

    def program(np):
        x = np.array(values((2 * len(lengths), *row), dtype))
        np.add.at(x[::-2], np.array(index), np.array(values((index.size, *row), dtype, 1))[::-1])
        return x

    check(program)


@pytest.mark.parametrize(("slots", "count"), [(5, 200_000), (300_000, 200_000), (3_000_000, 5000)])
def test_the_last_write_wins(device, slots, count):
    def program(np):
        index = numpy.random.default_rng(0).integers(-slots, slots, count // 4).repeat(4)
        x = np.zeros(slots, "f")
        x[np.array(numpy.random.default_rng(1).permutation(index))] = np.arange(count, dtype="f")
        return x

    check(program)


@pytest.mark.parametrize("size", [1, 31, 512, 513, 70_001, 5_000_011])
def test_masks_of_any_length(device, size):
    mask = numpy.random.default_rng(0).random(size) < 0.3
    check(lambda np: np.flatnonzero(np.array(mask)))


def test_more_elements_than_int32_counts(device):
    size, place = 2**31 + 1000, accelerator_in_use()
    if device == "sim" or sum(place.backend.spare_memory(place.index)) < 4 * size:
        pytest.skip("needs a GPU with 9 GB free")
    x, index = duarray.zeros(size, "b"), duarray.array([5, -1, 2**31 + 7, -1])
    x[index] = duarray.array([1, 2, 3, 4], "b")
    duarray.add.at(x, index, 1)
    assert x[index].tolist() == [2, 6, 4, 6]
    assert duarray.flatnonzero(x).tolist() == [5, 2**31 + 7, size - 1]
    assert duarray.roll(x, 1)[index].tolist() == [0, 0, 0, 0]
    assert duarray.roll(x, 1)[0] == 6


WRITES = {
    "setitem": lambda np, x, index: x.__setitem__(index, 7),
    "put": lambda np, x, index: np.put(x, index, 7),
    "at": lambda np, x, index: np.add.at(x, index, 7),
    "put_along_axis": lambda np, x, index: np.put_along_axis(x, index, 7, 0),
    "take": lambda np, x, index: np.take(x + 1, index, out=x),
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
@pytest.mark.parametrize("wrong", [20, -21])
def test_an_index_out_of_range_writes_nothing(device, write, wrong):
    x, index = duarray.zeros(20), duarray.arange(20)
    assert x[index].sum() == 0
    index[13] = wrong
    with pytest.raises(IndexError, match=f"index {wrong} is out of bounds for axis 0 with size 20"):
        write(duarray, x, index)
    assert not x.any()


def changed(function):
    def program(np, x, i):
        function(np, x, i)
        return x

    return program


def assigned(key, value):
    return changed(lambda np, x, i: x.__setitem__(key(x, i), value(x, i)))


# `x` is a 20 x 30 array that is not contiguous, and `i` has 40 integers from -20 to 19.
CALLS = {
    "nothing picked": lambda np, x, i: (x[x > 1000], x[[]], x[:0, i]),
    "0-d index": lambda np, x, i: (x[i[0, ...]], x[i[0, ...], i[1, ...]]),
    "host table": lambda np, x, i: np.take(numpy.arange(20.0), i),
    "take": lambda np, x, i: (np.take(x, i), x.take(i.reshape(5, 8).T, 1), x.take(3), x.take([1])),
    "take wrap": lambda np, x, i: np.take(x, i * 7, 0, mode="wrap"),
    "take clip": lambda np, x, i: np.take(x, i * 7, -1, mode="clip"),
    "take out": lambda np, x, i: np.take(x, i, 0, np.empty((30, 40)).T),
    "take_along_axis": lambda np, x, i: np.take_along_axis(x, i.reshape(20, 2), 1),
    "take_along_axis flat": lambda np, x, i: np.take_along_axis(x, i, axis=None),
    "compress": lambda np, x, i: (np.compress(i > 0, x), x.compress(i[:30], 1)),
    "extract": lambda np, x, i: np.extract(x > 0, x),
    "choose": lambda np, x, i: np.choose(i[:30] % 3, [x, 2, x[0]]),
    "choose modes": lambda np, x, i: (
        i.choose([i, 1.5], mode="wrap"),
        i.choose(i[:3], mode="clip"),
    ),
    "select": lambda np, x, i: np.select([x > 9, x[0] < 0], [x, 1], -x),
    "piecewise": lambda np, x, i: np.piecewise(x, [x < 0, x > 9], [lambda v: -v, 1, 2]),
    "nonzero": lambda np, x, i: (np.nonzero(x > 0), i.nonzero(), np.where(x > 1000)),
    "argwhere": lambda np, x, i: (np.argwhere(x.reshape(4, 5, 30) > 0), np.argwhere(x > 1000)),
    "flatnonzero": lambda np, x, i: np.flatnonzero(x > 0),
    "where": lambda np, x, i: np.where(x > 0, x, i[:30]),
    "ix_": lambda np, x, i: x[np.ix_(i, x[0] > 0)],
    "unravel_index": lambda np, x, i: np.unravel_index(i + 20, (2, 4, 5), order="F"),
    "ravel_multi_index": lambda np, x, i: np.ravel_multi_index(
        (i, i + 20), (3, 40), ("wrap", "raise")
    ),
    "put": changed(lambda np, x, i: np.put(x, i * 7, [1, 2, 3])),
    "put clip": changed(lambda np, x, i: x.put(i * 70, i, mode="clip")),
    "put_along_axis": changed(
        lambda np, x, i: np.put_along_axis(x, i.reshape(20, 2), x[:, :2] * 2, 1)
    ),
    "putmask": changed(lambda np, x, i: np.putmask(x, x > 0, i)),
    "place": changed(lambda np, x, i: np.place(x, x > 0, i)),
    "fill_diagonal": changed(lambda np, x, i: np.fill_diagonal(x, i[:7])),
    "fill_diagonal wrap": changed(lambda np, x, i: np.fill_diagonal(x[:, :4], i, wrap=True)),
    "at one row": changed(lambda np, x, i: np.add.at(x, 3, x[4])),
    "overlapping values": assigned(lambda x, i: i[:20], lambda x, i: x[::-1].copy()),
    "values from the target": assigned(lambda x, i: [1, 2, 3], lambda x, i: x[:3]),
    "masked columns": assigned(lambda x, i: (slice(2, 9), x[0] > 0), lambda x, i: 5),
    "masked update": assigned(lambda x, i: x > 0, lambda x, i: x[x > 0] + 1),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_functions(device, call):
    def program(np):
        x, i = np.array(values((30, 20))).T[::-1], np.array(values(40, "l") % 40 - 20)
        return call(np, x, i)

    check_on_device(program)
    assert program(numpy) is not None


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_functions_under_auto(offloading, call):
    check(lambda np: call(np, np.array(values((30, 20))).T, np.array(values(40, "l") % 40 - 20)))


ERRORS = {
    "float index": refused(IndexError, lambda np, x, i: x[i * 1.0]),
    "too many": refused(IndexError, lambda np, x, i: x[i, i, i]),
    "64 index arrays": refused(
        IndexError, lambda np, x, i: x[:1, :1].reshape((1,) * 64)[(i * 0,) * 64]
    ),
    "mask shape": refused(IndexError, lambda np, x, i: x[i > 0]),
    "index shapes": refused(IndexError, lambda np, x, i: x[i, i[:3]]),
    "value shape": refused(ValueError, assigned(lambda x, i: i, lambda x, i: x)),
    "value count": refused(ValueError, assigned(lambda x, i: x > 0, lambda x, i: x[0])),
    "value rank": refused(TypeError, assigned(lambda x, i: x > 0, lambda x, i: x[:1, :1])),
    "read-only": refused(
        ValueError, lambda np, x, i: np.broadcast_to(x, (2, 20, 30)).__setitem__([0], 1)
    ),
    "overflow": refused(OverflowError, lambda np, x, i: i.astype("b").__setitem__(i, 300)),
    "take axis": refused(AxisError, lambda np, x, i: x.take(i, 2)),
    "take out": refused(ValueError, lambda np, x, i: x.take(i, out=x)),
    "take mode": refused(ValueError, lambda np, x, i: x.take(i, mode="none")),
    "choose": refused(ValueError, lambda np, x, i: np.choose(i, [1, 2])),
    "compress": refused(IndexError, lambda np, x, i: x.compress(i != 99, 0)),
    "at shape": refused(ValueError, lambda np, x, i: np.add.at(x, i, i)),
    "putmask cast": refused(TypeError, lambda np, x, i: np.putmask(i, i > 0, x)),
    "unravel_index": refused(ValueError, lambda np, x, i: np.unravel_index(i, (5, 5))),
}


@pytest.mark.parametrize("call", ERRORS.values(), ids=ERRORS)
def test_errors(device, call):
    def program(np):
        return call(np, np.array(values((20, 30))), np.array(values(40, "l") % 40 - 20))

    check(program, raises=error_of(call))


def test_a_write_waits_for_earlier_reads(mode):
    def program(np):
        x, index = np.arange(50.0) * 2, np.arange(50)[::-2]
        before = x + 1, x[index]
        x[index] = index
        index[index[-3:] % 5] = index[:3]
        return *before, x, index

    check(program)


def test_a_write_reaches_a_real_array_that_shares_the_memory(mode):
    real = numpy.zeros(50)
    duarray.asarray(real)[duarray.arange(20) * 2] = duarray.arange(20.0)
    assert real[:40:2].tolist() == list(range(20))


def test_a_few_rows_of_a_host_array(host):
    def program(np):
        x, rows = np.array(values((20, 3))), np.array([4, -1])
        before = x + 1
        x[rows] = x[rows[::-1]]
        x[rows, rows % 3] = 7
        return before, x, x[rows], x[rows, rows % 3]

    check(program)


def test_a_mask_with_a_scalar_fuses(device):
    x = duarray.array(values(100))
    duarray.synchronize()
    with duarray.profile() as profile:
        y = x * 2
        y[y < 0] = 0
        y += 1
    assert (profile.kernels, profile.bytes_to_host) == (1, 0)


def test_small_operands_go_to_the_large_one(offloading):
    x, index = duarray.arange(100_000.0) * 2, duarray.arange(100_000) % 5
    duarray.synchronize()
    with duarray.profile() as profile:
        table = duarray.array([1.0, 2, 3, 4, 5])
        looked_up, few = table[index], x[[3, 5]]
        x[[7, 9]] = [1, 2]
        duarray.add.at(table, index, x)
    assert profile.bytes_to_host < 1000
    assert (looked_up.sum(), few.tolist(), x[9]) == (300_000, [6, 10], 2)
    assert table.sum() == x.sum() + 15


def test_the_kernels_compile():
    pytest.importorskip("cupy", reason="needs CuPy and NVRTC, which `make test` installs on Linux")
    from duarray._memory.devices import services
    from duarray.backend._ops import ROWS
    from duarray_cupy import _compiler
    from duarray_cupy._routines import handwritten, nonzero, scatter

    jobs = [nonzero.COUNT, nonzero.LIST, scatter.adding_job(8)]
    jobs += scatter.storing_jobs(16, numpy.dtype("u4")) + scatter.storing_jobs(1, numpy.dtype("u8"))
    for cell, loop in ("??", "ee", "bd", "FD"):
        dtypes = (numpy.dtype(loop),) * 3
        jobs.append(scatter.updating_job(ROWS[numpy.add][0], numpy.dtype(cell), dtypes))
    for job in jobs:
        assert _compiler.build(handwritten.source(job), 90, services()).startswith(b"\x7fELF")
