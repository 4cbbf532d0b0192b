"""Memory that real NumPy arrays can reach too stays coherent, in both directions."""

import ctypes
import pickle
import weakref

import numpy
import pytest

import duarray
from oracle import check


class Interface:
    """Shows NumPy nothing of an array but `__array_interface__`, as Python 3.11 does."""

    def __init__(self, array):
        self.__array_interface__ = array.__array_interface__


EXPORTS = {
    "asarray": numpy.asarray,
    "__array__": lambda x: x.__array__(),
    "interface": lambda x: numpy.asarray(Interface(x)),
    "data": lambda x: numpy.asarray(x.data),
    "subclass": lambda x: x.view(numpy.recarray),
}


def is_shared(array):
    return array._buffer.is_shared()


@pytest.mark.parametrize("size", [6, 40])
@pytest.mark.parametrize("name", EXPORTS)
def test_slice_of_an_export_stays_coherent(name, size, mode):
    def program(np):
        x = np.arange(float(size)) * 2
        alias, seen = EXPORTS[name](x[::-1])[1:], []
        for step in range(3):
            seen.append(x + np.ones((9, 1)))
            alias[step] = -5
            x *= 2
            seen.append(alias.tolist())
        return x, seen

    check(program)


@pytest.mark.parametrize("name", sorted(set(EXPORTS) - {"interface"}))  # which gives an address
def test_buffer_is_ordinary_again_when_the_last_alias_dies(name, mode):
    x = duarray.arange(40.0) * 2
    alias = EXPORTS[name](x)[1:]
    assert is_shared(x)
    del alias
    assert not is_shared(x)


def test_export_outlives_the_array(mode):
    alias = numpy.asarray(duarray.arange(40.0) * 2)
    (duarray.ones(40) * 7).tolist()
    assert alias.tolist() == list(range(0, 80, 2))


def test_export_comes_back_as_a_view_of_the_same_buffer(mode):
    x = duarray.arange(40.0) * 2
    back = duarray.asarray(numpy.asarray(x)[5:])
    back += 1
    assert not is_shared(x)
    assert x[4:6].tolist() == [8, 11]


@pytest.mark.parametrize("size", [4, 40])
@pytest.mark.parametrize(
    "address", [lambda x: x.ctypes.data, lambda x: x.__array_interface__["data"][0]]
)
def test_address_stays_valid_for_the_arrays_life(address, size, mode):
    def program(np):
        x = np.arange(float(size)) * 2
        cells = (ctypes.c_double * (size - 1)).from_address(address(x[1:]))
        x[:] = x[::-1] + (np.ones((9, size)) * 2).sum(0)
        cells[0] = -1
        return x + 1, cells[:]

    check(program)


def test_borrowed_array_stays_coherent(mode):
    def program(np):
        real = numpy.arange(60.0).reshape(6, 10)
        x, other, seen = np.asarray(real[1:, ::-2]), np.asarray(real.T), []
        for step in range(3):
            seen += [x * 2, other.sum(0)]
            real[step] = -step
            x += other.T[1:, :5]
            seen.append(real.tolist())
        return seen, x.base is real.base, x[1:].base is real.base

    check(program)


def test_borrowed_array_is_adopted_once_its_whole_chain_is_ours(mode):
    real = numpy.arange(40.0)
    x = duarray.asarray(real[2:])
    assert is_shared(x)
    del real
    assert not is_shared(x)
    assert x.base is None


def weakly_held(np, link):
    real = numpy.ones(40)
    given = {"array": real, "base": real[:], "memoryview": numpy.asarray(memoryview(real))}[link]
    return np.asarray(given), weakref.ref(given.base if link == "memoryview" else real)


@pytest.mark.parametrize("link", ["array", "base", "memoryview"])
def test_a_weak_reference_keeps_memory_shared(host, link):
    def program(np):
        x, reference = weakly_held(np, link)
        y = x * 2
        numpy.asarray(reference())[:] = 0
        x[:] = x[::-1] + y
        return y, x, reference().tolist()

    check(program)


def test_a_weak_reference_to_records_keeps_their_fields_shared(host):
    def program(np):
        real = numpy.ones(40, [("a", float), ("b", float)])
        records, reference = np.asarray(real), weakref.ref(real)
        del real
        y = records["a"] * 2
        reference()["a"] = 0
        return y

    check(program)


@pytest.mark.parametrize("keep", [lambda view: view.obj, lambda view: view[8:]])
def test_bytes_are_adopted_only_when_nothing_else_reaches_them(host, keep):
    real = numpy.frombuffer(bytearray(320))
    x, kept = duarray.asarray(real), keep(memoryview(real.base))
    del real
    assert is_shared(x)
    del kept
    assert not is_shared(x)


def test_loaded_and_created_arrays_are_not_shared(mode, tmp_path):
    real = numpy.arange(4000.0).reshape(40, 100)
    numpy.save(tmp_path / "x.npy", real)
    made = [duarray.load(tmp_path / "x.npy"), duarray.array(real), duarray.fromiter(range(99), int)]
    made += [pickle.loads(pickle.dumps(made[0], protocol)) for protocol in (4, 5)]
    assert not any(map(is_shared, made))


def test_asnumpy_is_independent(mode):
    x = duarray.arange(40.0)
    duarray.asnumpy(x)[:] = 0
    assert x[3] == 3


@pytest.mark.parametrize("size", [4, 40])
def test_read_only_is_kept_in_both_directions(size, mode):
    x = duarray.frombuffer(bytes(8 * size))
    assert (x + 1).tolist() == [1] * size
    y = x + 1
    y.flags.writeable = False
    for array in (x, y, *[export(y) for export in EXPORTS.values()]):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 1
    with pytest.raises(ValueError, match="WRITEABLE"):
        x.flags.writeable = True


def test_a_real_view_of_a_read_only_owner_stays_so(mode):
    def program(np):
        x = np.arange(40.0) * 2
        x.flags.writeable = False
        numpy.asarray(x)[:].flags.writeable = True

    check(program, raises=ValueError)


@pytest.mark.parametrize("size", [4, 40])
@pytest.mark.parametrize("frozen", ["view", "both"])
@pytest.mark.parametrize("export", [lambda x: x.__array__(), lambda x: numpy.asarray(x)])
def test_a_read_only_export_becomes_writeable_if_its_owner_is(size, frozen, export, mode):
    def program(np):
        x = np.arange(float(size)) * 2
        view = x[:]
        view.flags.writeable, x.flags.writeable = False, frozen == "view"
        real = export(view)
        before = x + np.ones((9, 1))
        real.flags.writeable = True
        real[0] = 5
        return before, x + np.ones((9, 1))

    check(program, raises=ValueError if frozen == "both" else None)


def test_writes_to_a_memory_map_reach_the_file(mode, tmp_path):
    def program(np):
        path = tmp_path / np.__name__
        mapped = np.memmap(path, float, "w+", shape=40)
        mapped[:] = np.arange(40.0) * 2
        np.add(mapped, np.ones(40), out=mapped)
        x = np.asarray(mapped)
        del mapped
        x[::2] *= np.arange(20)
        x[:] = x[::-1] + 1
        return numpy.fromfile(path)

    check(program)


def test_writes_reach_a_borrowed_bytearray(mode):
    def program(np):
        memory = bytearray(40)
        x = np.frombuffer(memory, "u1")
        x += np.arange(40, dtype="u1")
        memory[0] = 9
        return x * 2, bytes(memory)

    check(program)


def test_repeated_uploads_warn_once_and_name_the_line_that_shared(device):
    real = numpy.ones((1 << 20) // 8)
    x, ones = duarray.asarray(real), duarray.ones(real.size)
    with pytest.warns(RuntimeWarning, match=r"test_sharing\.py:\d+.*array\(x\)") as caught:
        totals = [(x + ones).max() for _ in range(8)]
    assert (len(caught), totals) == (1, [2] * 8)
