"""Files hold exactly what NumPy would write, and pickles open anywhere and in any later version."""

import contextlib
import pickle
import pickletools
from pathlib import Path

import numpy
import pytest

import duarray
from oracle import DTYPES, assert_same_values, check, run_python

pytestmark = pytest.mark.usefixtures("memory_cap")

FIXTURE = Path(__file__).parents[1] / "stored" / "first_release.pickle"
VALUES = numpy.arange(60).reshape(6, 10)


def pending(np, dtype=float):
    x = np.array(VALUES)
    if np is duarray:
        duarray.prefetch(x)
    return (x * 3 % 7).astype(dtype)


WRITERS = {
    "save": lambda np, path, x: np.save(path, x),
    "save transposed": lambda np, path, x: np.save(path, x.T),
    "save strided": lambda np, path, x: np.save(path, x[::-2, 1:]),
    "save in a dict": lambda np, path, x: np.save(path, {"x": x, "views": [x.T, x[::2], x]}),
    "savetxt": lambda np, path, x: np.savetxt(path, x),
    "tofile": lambda np, path, x: x.T.tofile(path),
    "tofile as text": lambda np, path, x: x.tofile(path, sep=","),
}


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("dtype", "?efD")
def test_written_bytes_are_numpys(mode, tmp_path, writer, dtype):
    for np in (numpy, duarray):
        WRITERS[writer](np, tmp_path / f"{np.__name__} é.npy", pending(np, dtype))
    assert (tmp_path / "duarray é.npy").read_bytes() == (tmp_path / "numpy é.npy").read_bytes()


def test_archives_go_both_ways(mode, tmp_path):
    def program(np):
        path = tmp_path / f"{np.__name__}.npz"
        np.savez_compressed(path, pending(np), other=pending(np, "i2").T)
        with np.load(path) as ours, numpy.load(path) as theirs:
            return [archive[name] + 1 for archive in (ours, theirs) for name in archive.files]

    check(program)


TEXTS = {
    "plain": b"1,2,3,4\n5,6,7,8\n9,10,11,12\n",
    "windows": b"1,2,3,4\r\n5,6,7,8\r\n9,10,11,12",
    "byte order mark": b"\xef\xbb\xbf1,2,3,4\n5,6,7,8\n",
    "comments and spaces": b"# a\n 1, 2 ,3,4\n\n5,6,7,8e0 # b\n",
    "a gap": b"1,,3,4\n5,6,7,8\n",
    "ragged": b"1,2,3\n5,6,7,8\n",
    "empty": b"",
}
REFUSED_TEXTS = {
    "loadtxt": dict.fromkeys(["byte order mark", "a gap", "ragged"], ValueError),
    "genfromtxt": {"ragged": ValueError},
    "load": dict.fromkeys(TEXTS, ValueError) | {"empty": EOFError},
}


@pytest.mark.parametrize("text", TEXTS)
@pytest.mark.parametrize("reader", ["loadtxt", "genfromtxt", "fromfile", "load"])
def test_readers_accept_and_refuse_what_numpy_does(backend, tmp_path, reader, text):
    path = tmp_path / "table.csv"
    path.write_bytes(TEXTS[text])
    options = {"fromfile": {"dtype": "u1"}, "load": {}}.get(reader, {"delimiter": ","})
    error = REFUSED_TEXTS.get(reader, {}).get(text)
    check(lambda np: getattr(np, reader)(path, **options) * 2, raises=error)


def test_writes_to_a_memory_map_reach_the_file(mode, tmp_path):
    path = tmp_path / "map.npy"
    numpy.save(path, numpy.zeros(VALUES.shape))
    mapped = duarray.load(path, mmap_mode="r+")
    mapped[:] = pending(duarray)
    ours = duarray.asarray(mapped)
    del mapped
    ours[1:] += ours[:-1] * 2
    ours *= pending(duarray)
    want = pending(numpy)
    want[1:] += want[:-1] * 2
    assert_same_values(numpy.load(path), want * pending(numpy))


# Each is a series of writes.
MAP_USES = {
    "out": [lambda np, m, x: np.add(x, 1, out=m), lambda np, m, x: np.cumsum(x[1:], 0, out=m[1:])],
    "copyto and put": [
        lambda np, m, x: np.copyto(m, x),
        lambda np, m, x: np.put(m, np.arange(10), x[1]),
    ],
    "mask": [lambda np, m, x: m.__setitem__(x > 3, 4)],
    "sort": [lambda np, m, x: np.copyto(np.asarray(m), x), lambda np, m, x: np.asarray(m).sort()],
    "frombuffer": [lambda np, m, x: np.frombuffer(m).__iadd__(x.ravel())],
    "fill": [lambda np, m, x: m.fill(5)],
}


@pytest.mark.parametrize("use", MAP_USES.values(), ids=MAP_USES)
@pytest.mark.parametrize("access", ["r", "r+", "c"])
def test_a_memory_map_and_its_file_are_as_in_numpy(backend, tmp_path, use, access):
    def program(np):
        path = tmp_path / np.__name__
        path.write_bytes(bytes(8 * VALUES.size))
        mapped = np.memmap(path, float, access, shape=VALUES.shape)
        x = pending(np)
        results = [np.asarray(mapped) + x]
        for write in use:
            with pytest.raises(ValueError) if access == "r" else contextlib.nullcontext():
                results.append(write(np, mapped, x))
        return results, path.read_bytes(), mapped

    check(program)


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_a_pickled_view_has_numpys_layout(backend, protocol):
    def program(np):
        x = pending(np)
        views = x.T, x[::2].T, x[::-1].T, x.reshape(2, 3, 10).swapaxes(0, 1), x[0, 0, ...], x[:0]
        return pickle.loads(pickle.dumps((*views, np.broadcast_to(x[0], (4, 10))), protocol))

    check(program)


def names_in(blob):
    """The modules and attributes that a pickle imports."""
    texts = [arg for op, arg, _ in pickletools.genops(blob) if op.name == "GLOBAL"]
    return {text.replace(" ", ".") for text in texts}


def test_a_pickle_names_only_public_parts_of_duarray(mode):
    things = pending(duarray), duarray.add, duarray.sum, duarray.linalg.norm, duarray.Device("cpu")
    blob = pickle.dumps((*things, duarray.random.default_rng(1)), protocol=2)
    ours = {name for name in names_in(blob) if name.startswith("duarray")}
    assert "duarray.asanyarray" in ours
    assert not any("._" in name for name in ours), ours


def test_a_pickle_from_a_device_loads_without_one(device, tmp_path):
    path = tmp_path / "array.pickle"
    path.write_bytes(pickle.dumps(pending(duarray).T))
    code = "import pickle, sys; x = pickle.load(open(sys.argv[1], 'rb')); print(x.device, x.sum())"
    done = run_python(code, path, CUDA_VISIBLE_DEVICES="")
    assert done.stdout == f"auto {pending(numpy).sum()}\n"


def test_the_first_releases_pickle_opens():
    """The file must never be made again: users hold ones like it."""
    stored = pickle.loads(FIXTURE.read_bytes())
    for dtype, array in zip(DTYPES, stored["arrays"], strict=True):
        assert type(array) is duarray.duarray
        assert array.flags.f_contiguous and array.flags.writeable
        assert_same_values(duarray.asnumpy(array), pending(numpy, dtype).T)
    assert stored["words"].tolist() == ["oak", "birch"]
    assert stored["functions"] == [duarray.add, duarray.sum, duarray.linalg.norm]
    assert stored["device"] is duarray.Device("cpu")
    assert (
        stored["generator"].random(20).tolist() == numpy.random.default_rng(7).random(20).tolist()
    )
    assert stored["legacy"].rand(20).tolist() == numpy.random.RandomState(7).rand(20).tolist()


@pytest.mark.parametrize(
    ("module", "name", "current"),
    [
        ("placement", "asnumpy", "duarray.asnumpy"),
        ("placement", "prefetch", "duarray.prefetch"),
        ("gpus", "is_available", "duarray.cuda.is_available"),
        ("fallback", "FallbackError", "duarray._dispatch.fallback.FallbackError"),
    ],
)
def test_a_pickle_that_names_a_module_of_the_first_release_opens(module, name, current):
    stored = f"cduarray._namespace.{module}\n{name}\n.".encode()
    code = f"""
        import pickle
        loaded = pickle.loads({stored!r})
        import duarray
        assert loaded is {current}
    """
    run_python(code)


@pytest.mark.parametrize("size", [4, 60])
@pytest.mark.parametrize("access", ["r", "r+", "c"])
def test_joblib_maps_a_pickle_as_it_does_numpys(backend, tmp_path, access, size):
    joblib = pytest.importorskip("joblib")

    def program(np):
        joblib.dump({"x": pending(np).ravel()[:size].copy()}, path := tmp_path / np.__name__)
        mapped = joblib.load(path, mmap_mode=access)["x"]
        with pytest.raises(ValueError) if access == "r" else contextlib.nullcontext():
            mapped[1:] += np.ones(size - 1)
        return isinstance(mapped, numpy.memmap), mapped.tolist(), joblib.load(path)["x"]

    check(program)


@pytest.mark.parametrize("protocol", [2, 5])
@pytest.mark.parametrize("dtype", [object, [("cell", object), ("count", int)]], ids=str)
def test_an_array_that_contains_itself_pickles(backend, dtype, protocol):
    def program(np):
        grid = np.zeros((2, 3), dtype, order="F")
        (grid if dtype is object else grid["cell"])[1, 2] = grid, pending(np)
        loaded = pickle.loads(pickle.dumps(grid, protocol))
        cell = (loaded if dtype is object else loaded["cell"])[1, 2]
        return cell[0] is loaded, type(loaded) is type(grid), loaded.strides, cell[1]

    check(program)


@pytest.mark.parametrize("protocol", [4, 5])
def test_a_read_only_array_is_unpickled_as_numpys_is(host, protocol):
    def program(np):
        x = pending(np)
        x.flags.writeable = False
        loaded = pickle.loads(pickle.dumps(x, protocol))
        return loaded.flags.writeable, loaded + 1

    check(program)
