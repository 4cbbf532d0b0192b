"""The array type does what `ndarray` does, whether it is small, pending or on a device."""

import copy
import operator
import pickle
import sys
import weakref

import numpy
import pytest

import duarray
from oracle import check, public_class

SOURCES = {
    "small": lambda np: np.arange(6.0).reshape(2, 3) + 1,
    "large": lambda np: np.arange(24.0).reshape(4, 6) + 1,
    "transposed": lambda np: (np.arange(24).reshape(4, 6) % 5).T,
    "strided": lambda np: (np.arange(96.0).reshape(8, 12) * (1 + 2j))[::2, ::-2],
}
READS = """
x.shape, x.ndim, x.size, x.dtype, x.itemsize, x.nbytes, x.strides, len(x), x.T, x.mT, x.real, x.imag
x.all(), x.any(0), x.argmax(), x.argmin(1), x.argsort(kind="stable"), x.astype("c8"), x.byteswap()
x.clip(2, 3), x.compress([True, False], 0), x.conj(), x.copy(), x.copy("K"), x.cumsum(0)
x.diagonal(), x.dot(x.T), x.flatten("F"), x.getfield("u4", 4), x.item(2), x.max(), x.min(0)
x.nonzero(), x.ravel("K"), x.repeat(2, 1), x.reshape(-1, 2), x.round(1), x.squeeze(), x.sum(1)
x.swapaxes(0, 1), x.take([1, 0]), x.tobytes(), x.tobytes("A"), x.tolist(), x.trace(), x.transpose()
x.view(), x[0].searchsorted(0), pickle.loads(x.dumps()), bytes(x), x.data.shape, x.ctypes.shape[:]
repr(x), str(x), f"{x}", f"{x[0, 0, ...]:.1f}", list(x), list(reversed(x)), 3 in x, -3 in x
x.flags.c_contiguous, x.flags["F"], x.flags.writeable, x.flags.aligned, x.flags.farray, x.flags.fnc
repr(x.copy().flags), x.copy().base, x[1:].flags.owndata, x[1:][1:].base is x[1:].base
x.flat[4], x.flat[-1], x.flat[1:5:2], x.flat[[0, 3]], list(x.flat), len(x.flat), x.flat == 2
x.flat.copy(), x.flat.base is x, isinstance(x.flat, np.flatiter), np.array(x.flat), next(x.flat)
copy.copy(x), copy.deepcopy(x), [pickle.loads(pickle.dumps(x.copy("K"), p)) for p in (2, 4, 5)]
bool(x[0, :1]), complex(x[0, 0, ...]), x[-1], x[np.int8(1)], x[1][1], x[1, ...], x[None, 0]
x[1].sum(), x[0] + x[1], 2 - x[1], x[0] @ x[1], np.dot(x[0], x[1]), x[1].copy(), x[0] == x[1]
x.squeeze() is x, x.view(type(x)), x.view(x.dtype, type=type(x)), x[:1].squeeze().base is None
x[1:, 1], x[1:, True], x[None:, :], x[None, :], x[:, None]
""".strip().splitlines()
REFUSED_READS = {
    **dict.fromkeys(["bool(x)", "x.__delitem__(0)"], ValueError),
    **dict.fromkeys(["int(x)", "operator.index(x)", "hash(x)", "x[1:], x[1.0:]"], TypeError),
    **dict.fromkeys(["iter(x[0, 0, ...])", "len(x[0, 0, ...])"], TypeError),
    **dict.fromkeys(["x[99]", "x[0, 99]", "x[2**70]", "x[0, 0, 0]", "x[0.5]"], IndexError),
    "x.flat[99]": IndexError,
    "x.nothing": AttributeError,
}
WRITES = """
x.fill(3); x[1, 1] = 7; x[0] = x[1]; x[1] += x[0]; x[0] *= 2; x[:, 0] = 9
x[0][1] = 5; x[1, 1:] = x[1, :-1]; x[0, 0] = x[1, 1, ...]; x[1] = [2]
x.flat[1] = 50; x.flat[::4] = 60; x.flat[1:4] = [7, 8]; x.flat[:2] = x[1, :2]
x.flat = 4
x.flat = [1, 2, 3, 4]
x.real = 2
x.imag = 3
x.put([0, 2], 9); x.sort(0); x.byteswap(inplace=True)
x.setfield(0, "u2")
x = x.copy(); x.shape = -1, 2
x.shape = -1
x = x.copy(); x.dtype = "u4"
x = x.copy(); x.resize(5, 7, refcheck=False); x[4, 6] = 1
x = x.copy("F"); x.resize(x.shape[::-1]); x = x, x.flags.owndata
x.__setstate__(numpy.arange(20).__reduce__()[2])
x.flags.aligned = False; x += 1; x = x, x.flags.aligned
""".strip().splitlines()
# It is the last statement of each that raises.
REFUSED_WRITES = {
    "x = x.copy(); view = x[1:]; x.resize(70)": ValueError,
    "x[1:].resize(70)": ValueError,
    "x[0, 0] = 1; x.flags.writeable = False; x[0, 0] = 2": ValueError,
    "x.setflags(write=False); x[0] += 1": ValueError,
    "x.setflags(write=False); x[0] = x[0]": ValueError,
    "x.setflags(write=False); x.flat[0] = 1": ValueError,
    "x.setflags(write=False); x.sort()": ValueError,
    "x = x.copy(); x.flags.writeable = False; x[1:].flags.writeable = True": ValueError,
    "x[0, 0] = [1, 2]": (TypeError, ValueError),
    "x[0] = np.ones(5)": ValueError,
    "x[0] += np.ones((2, 1))": (TypeError, ValueError),
    "x[0, 0] = 'one'": ValueError,
}
REFUSED_BY_SOME = {
    "x.imag = 3": dict.fromkeys(["small", "large", "transposed"], TypeError),
    "x.shape = -1": dict.fromkeys(["transposed", "strided"], AttributeError),
}
MODULES = {"copy": copy, "operator": operator, "pickle": pickle, "numpy": numpy}


def test_it_has_every_public_member_of_ndarray():
    members = {name for name in dir(numpy.ndarray) if name[0] != "_" or name.endswith("__")}
    usable = {name for name in members if hasattr(numpy.zeros((1, 1)), name)}
    assert not usable - set(dir(duarray.duarray))


@pytest.mark.parametrize("expression", [*READS, *REFUSED_READS])
def test_reading(expression, backend):
    for source in SOURCES.values():
        check(
            lambda np, make=source: eval(expression, {**MODULES, "np": np, "x": make(np)}),
            raises=REFUSED_READS.get(expression),
        )


@pytest.mark.parametrize("computed", [False, True])
@pytest.mark.parametrize("statements", [*WRITES, *REFUSED_WRITES])
def test_writing(statements, computed, backend):
    def program(np, source):
        names = {**MODULES, "np": np, "x": SOURCES[source](np)}
        if computed:
            names["x"].tolist()
            names["x"].data.release()
        earlier = names["x"] + 1
        if computed:
            earlier.tolist()
        error = REFUSED_WRITES.get(statements) or REFUSED_BY_SOME.get(statements, {}).get(source)
        if not error:
            exec(statements, names)
            return names["x"], earlier
        before, _, last = statements.rpartition("; ")
        exec(before, names)
        with pytest.raises(error) as caught:
            exec(last, names)
        return names["x"], earlier, public_class(caught.value)

    for source in SOURCES:
        check(lambda np, source=source: program(np, source))


def test_element_access_follows_a_buffer_that_moves(mode):
    def program(np):
        x, seen = np.arange(40.0), []
        for step in range(4):
            x[step] = -step
            seen.append(x[39 - step])
            x[:] = x[::-1] + 1
            seen.append(x[step])
            x.shape = (40,)
        return x, seen

    check(program)


def test_iteration_sees_writes_made_during_it(mode):
    def program(np):
        x, seen = np.arange(12.0) + 1, []
        x.tolist()
        for place, value in enumerate(x):
            seen.append(value)
            x[:] = x[::-1] * 2
            x[place - 3] = place
        return x, seen

    check(program)


def test_element_write_is_seen_by_the_next_bounds_check(mode):
    def program(np):
        x, index = np.arange(20.0), np.arange(20)
        first = x[index].tolist()
        index.data.release()
        second = x[index].tolist()
        index[3] = 20
        with pytest.raises(IndexError):
            x[index]
        return first, second

    check(program)


@pytest.mark.parametrize("size", [3, 30])
def test_object_array_holds_the_very_arrays(size, mode):
    def program(np):
        first, second = np.arange(size) + 1, np.ones(size + 1)
        made, filled = np.array([first, second], dtype=object), np.empty((2, 2), object)
        filled[0, 1], filled[1, 1], filled[1, 0] = first, second[1:], first[0, ...]
        made[0][0] = 70
        filled[1, 1][0] = 80
        same = made[0] is first, filled[0, 1] is first, copy.deepcopy(made)[0] is first
        return first, second, same, filled[1, 0], (made * 2)[1]

    check(program)


def test_subclasses_share_memory_and_keep_their_type(mode):
    def program(np):
        class Tagged(np.ndarray):
            def __array_finalize__(self, parent):
                self.tag = getattr(parent, "tag", "new")

        x = np.arange(12.0) * 2
        tagged = x.view(Tagged)
        tagged.tag, tagged[0] = "mine", 9
        x += 1
        results = tagged, x + tagged, np.sqrt(tagged), np.asanyarray(tagged), x[:1] * np.matrix(x)
        return x, [(type(r).__name__, getattr(r, "tag", None), r.tolist()) for r in results]

    check(program)


@pytest.mark.parametrize("size", [2, 4])
def test_subclass_on_the_right_has_the_first_turn(size, mode):
    def program(np):
        class Answers(np.ndarray):
            def __gt__(self, other):
                return "answered"

            __rdivmod__ = __rmatmul__ = __gt__

        x = np.arange(size * size).reshape(size, size) + 1.0
        answers, quotient = x.view(Answers), x / np.ma.masked_array(x - 1)
        return x < answers, divmod(x, answers), x @ answers, x * np.matrix(x), quotient.tolist()

    check(program)


def test_masked_arrays_mix_with_ours(mode):
    def program(np):
        x = np.arange(12.0) - 3
        masked = np.ma.masked_array(x, x < 0)
        masked[5] = 40
        results = masked + x, x * masked, np.ma.masked_less(x, 2), np.ma.log(x), np.add(x, masked)
        return x, [r.tolist() for r in results], np.mean(masked), np.ma.filled(masked, 0)

    check(program)


def test_real_numpy_gives_our_type_but_for_functions_of_small_arrays(host):
    small, large = duarray.arange(3.0), duarray.arange(30.0)
    ours = numpy.sin(small), numpy.ones(30) + large, numpy.float64(2) * large, numpy.flip(large)
    assert {type(result) for result in ours} == {duarray.duarray}
    for array in (small, large.reshape(10, 3).sum(0)):  # the second is pending
        assert type(numpy.flip(array)) is type(numpy.atleast_1d(array)) is numpy.ndarray


def test_other_types_may_take_over_an_operation(mode):
    def program(np):
        class Overrides:
            def __array_ufunc__(self, ufunc, method, *inputs, **options):
                return ufunc.__name__, method

        class Refuses:
            __array_ufunc__ = None

            def __radd__(self, other):
                return "reflected"

        x = np.arange(20.0)
        return x + Overrides(), np.add.outer(x, Overrides()), x + Refuses(), x @ Overrides()

    check(program)


@pytest.mark.skipif(sys.version_info < (3, 12), reason="needs the buffer protocol in Python")
@pytest.mark.parametrize("dtype", ["f8", "M8[s]"])
def test_buffer_protocol_aliases(dtype, mode):
    def program(np):
        x = (np.arange(12) + 1).astype(dtype)
        np.ndarray(12, "i8", buffer=x)[2] = 0
        return x.astype("i8")

    check(program)


def test_array_dies_with_its_last_reference(mode):
    x = duarray.arange(20.0) + 1
    x[0], x.flat[1], reference = x[3], 2, weakref.ref(x)
    del x
    assert reference() is None


@pytest.mark.parametrize("shape", [(300_000,), (600, 500), (3, 400, 300)])
def test_printing_downloads_only_the_summary(shape, device):
    def make(np):
        return (np.arange(numpy.prod(shape)).reshape(shape) / 4).T[::-1]

    x = make(duarray)
    with duarray.profile() as profile:
        assert (repr(x), str(x)) == (repr(make(numpy)), str(make(numpy)))
    assert profile.bytes_to_host < 4000
    assert not profile.fallbacks


def test_flat_with_simple_indices_stays_on_the_device(device):
    def program(np):
        x = np.zeros((5, 5))
        x.flat[::6] = 1
        x.flat[1:4] = x[0, :3] + 2
        x.T.flat[3] = 5
        return x, x.flat[2:9], x.T.flat[3]

    check(program)


def test_slice_with_a_step_beyond_32_bits(host):
    view = duarray.empty(2**31 + 9, "u1")[:: 2**31 + 4]  # its pages are never touched
    assert (view.shape, view.strides) == ((2,), (2**31 + 4,))
