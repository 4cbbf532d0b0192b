"""Compiled kernels are kept on disk, and any fault there costs only a compile."""

import errno
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from conftest import why_no_gpu
from duarray._memory.devices import services
from duarray._settings import settings
from duarray.backend import _cache
from oracle import run_python

pytest.importorskip("cupy", reason="needs CuPy and NVRTC, which `make test` installs on Linux")
from duarray_cupy import _compiler, _importing

SOURCE = 'extern "C" __global__ void fill(float* x) { x[threadIdx.x] = 1; }'
OTHER = SOURCE.replace("1", "2")


@pytest.fixture(autouse=True)
def folder(monkeypatch, tmp_path):
    monkeypatch.setenv("CUPY_CACHE_DIR", str(tmp_path))
    return tmp_path / "duarray"


def build(source=SOURCE, architecture=90):
    """Whether this was a compile or a cache hit, and the binary."""
    events = []
    binary = _compiler.build(source, architecture, services()._replace(report=events.append))
    assert binary.startswith(b"\x7fELF")
    return *events, binary


def test_the_second_build_is_a_hit(folder):
    first, binary = build()
    assert (first, build()) == ("compile", ("cache_hit", binary))
    assert [path.suffix for path in folder.iterdir()] == [".kernel"]


def test_later_kernels_are_compiled_beside_a_missing_one(folder):
    events, broken = [], SOURCE.replace("1", "undeclared_name")
    given = services()._replace(report=events.append, threads=2)
    _compiler.build(SOURCE, 90, given, lambda: [OTHER, broken, SOURCE])
    assert len(list(folder.iterdir())) == 2
    _compiler.build(OTHER, 90, given)
    with pytest.raises(_compiler.CompileError, match="undeclared_name"):
        _compiler.build(broken, 90, given)
    _compiler.build(OTHER, 90, given, pytest.fail)
    assert events == ["compile", "compile", "cache_hit"]


def test_everything_that_shapes_the_binary_is_in_the_key(monkeypatch):
    build()
    assert build(OTHER)[0] == build(architecture=80)[0] == "compile"
    monkeypatch.setattr(_compiler, "OPTIONS", (*_compiler.OPTIONS, "-DCHANGED"))
    assert build()[0] == "compile"
    headers = _compiler.headers() | {"more.cuh": "// new"}
    monkeypatch.setattr(_compiler, "headers", lambda: headers)
    assert build()[0] == "compile"
    monkeypatch.setattr(_compiler.nvrtc, "getVersion", lambda: (99, 0))
    assert (build()[0], build()[0]) == ("compile", "cache_hit")


@pytest.mark.parametrize(
    "damage",
    [
        lambda entry: b"",
        lambda entry: entry[:20],
        lambda entry: entry[:-1],
        lambda entry: entry[:500] + bytes([entry[500] ^ 1]) + entry[501:],
        lambda entry: entry[entry.index(b"\x7fELF") :],
    ],
    ids=["empty", "cut header", "cut binary", "flipped bit", "bare binary"],
)
def test_a_damaged_entry_is_replaced(folder, damage):
    _, binary = build()
    (path,) = folder.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert (build(), build()) == (("compile", binary), ("cache_hit", binary))


def test_another_kernels_entry_is_refused(folder):
    _, binary = build()
    (path,) = folder.iterdir()
    build(OTHER)
    (other,) = set(folder.iterdir()) - {path}
    other.replace(path)
    assert build() == ("compile", binary)


def test_another_users_entry_is_refused(folder, monkeypatch):
    build()
    (path,) = folder.iterdir()
    if os.geteuid() == 0:
        os.chown(path, 54321, -1)
    else:
        monkeypatch.setattr(os, "geteuid", lambda: 54321)
    assert build()[0] == "compile"


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir, lambda path: path.symlink_to(path)])
def test_an_entry_that_is_no_file_is_passed_over(folder, make):
    _, binary = build()
    (path,) = folder.iterdir()
    path.unlink()
    make(path)
    assert build() == ("compile", binary)


def test_a_missing_folder_is_made_private_whatever_its_name(tmp_path, monkeypatch):
    monkeypatch.setenv("CUPY_CACHE_DIR", str(tmp_path / "my caché [1]" / 'a "b"; $c'))
    assert (build()[0], build()[0]) == ("compile", "cache_hit")
    assert [path.stat().st_mode & 0o077 for path in tmp_path.rglob("*")] == [0] * 4


def test_a_user_without_a_home_gets_no_folder_named_tilde(tmp_path, monkeypatch):
    monkeypatch.delenv("CUPY_CACHE_DIR")
    monkeypatch.setattr(os.path, "expanduser", lambda path: path)
    monkeypatch.chdir(tmp_path)
    assert build()[0] == "compile"
    assert not list(tmp_path.iterdir())


def test_many_processes_fill_and_trim_it_at_once(folder):
    code = """
        from duarray.backend import _cache

        _cache.MAX_BYTES, _cache.WRITES_BETWEEN_TRIMS = 500_000, 1
        for turn in range(200):
            key, binary = _cache.key_for(str(turn % 9)), bytes([turn % 9]) * 90_000
            assert _cache.load(key) in (None, binary)
            _cache.store(key, binary)
    """
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run_python, [code] * 4))
    sizes = [path.stat().st_size for path in folder.iterdir()]
    assert sizes and min(sizes) > 90_000 and sum(sizes) <= 500_000


CUPYS_OWN_COMPILE = """
    import os, shutil, sys
    from duarray_cupy._importing import import_cupy

    before = os.environ["CUPY_CACHE_DIR"]
    compiler = import_cupy().cuda.compiler
    assert os.environ["CUPY_CACHE_DIR"] == before
    if os.environ.get("CUPY_CACHE_IN_MEMORY"):
        print("in memory")
    else:
        store = compiler._kernel_cache_backend
        store.save("entry", b"binary", "source")
        assert store.load("entry") == b"binary"
        shutil.rmtree(os.path.expanduser("~/.cupy"))
        store.save("entry", b"binary", "source")
        print(store.load("entry"))
"""


@pytest.mark.parametrize(("root", "output"), [("", "None\n"), ("/dev/null/a", "in memory\n")])
def test_cupy_itself_survives_a_folder_that_is_unnamed_deleted_or_impossible(
    tmp_path, root, output
):
    assert run_python(CUPYS_OWN_COMPILE, CUPY_CACHE_DIR=root, HOME=str(tmp_path)).stdout == output


def test_without_its_private_store_cupy_keeps_kernels_in_memory(monkeypatch):
    monkeypatch.delattr("cupy.cuda.compiler._kernel_cache_backend")
    monkeypatch.setenv("CUPY_CACHE_IN_MEMORY", "0")
    _importing.import_cupy()
    assert os.environ["CUPY_CACHE_IN_MEMORY"] == "1"


def test_a_gpu_works_without_a_folder():
    if why_no_gpu():
        pytest.skip(why_no_gpu())
    code = """
        import duarray as np
        double = np.ElementwiseKernel("T x", "T y", "y = 2 * x", "twice")
        print(double(np.arange(1000, device="cuda") + 1).sum())
    """
    assert run_python(code, CUPY_CACHE_DIR="/dev/null/a").stdout == "1001000\n"


def test_a_folder_that_cannot_be_made(folder):
    folder.write_text("a file is in the way")
    assert build()[0] == build()[0] == "compile"


@pytest.mark.parametrize("call", ["tempfile.mkstemp", "os.fdopen", "os.replace"])
@pytest.mark.parametrize("number", [errno.EROFS, errno.ENOSPC])
def test_a_read_only_or_full_folder_still_serves_its_entries(folder, monkeypatch, call, number):
    def refuse(*args, **kwargs):
        raise OSError(number, os.strerror(number))  # permission bits would not stop root

    build()
    with monkeypatch.context() as patch:
        patch.setattr(call, refuse)
        patch.setattr(os, "utime", refuse)
        assert [build()[0], build(OTHER)[0], build(OTHER)[0]] == ["cache_hit", "compile", "compile"]
    assert len(list(folder.iterdir())) == 1


def test_trimming_drops_the_longest_unused_and_only_our_files(folder, monkeypatch):
    keys = [_cache.key_for(str(number)) for number in range(4)]
    for age, key in enumerate(keys[:3]):
        _cache.store(key, bytes(1000))
        os.utime(folder / f"{key}.kernel", (age, age))
    theirs = folder.parent / "cupy.cubin"
    theirs.write_bytes(bytes(9000))
    _cache.load(keys[0])
    monkeypatch.setattr(_cache, "MAX_BYTES", 2500)
    monkeypatch.setattr(_cache, "WRITES_BETWEEN_TRIMS", 1)
    _cache.store(keys[3], bytes(1000))
    assert [_cache.load(key) is not None for key in keys] == [True, False, False, True]
    assert theirs.exists()


def test_a_compile_error_carries_the_log_and_stores_nothing(folder):
    with pytest.raises(_compiler.CompileError, match="undeclared_name"):
        build(SOURCE.replace("1", "undeclared_name"))
    assert not folder.exists()


def test_debug_level_three_prints_the_source(monkeypatch, capsys):
    monkeypatch.setattr(settings, "debug", 3)
    build()
    assert SOURCE in capsys.readouterr().err


def test_a_second_process_generates_the_same_source_and_compiles_nothing():
    code = """
        import duarray as np
        from duarray._memory.devices import services
        from duarray_cupy import _compiler
        from duarray_cupy._codegen import source as _source
        from duarray_numpy import SimBackend

        def prepare(self, device, kernel, prepare=SimBackend.prepare):
            source = _source.generate(kernel, resident_threads=132 * 2048).text
            _compiler.build(source, 90, services()._replace(report=print))
            return prepare(self, device, kernel)

        SimBackend.prepare = prepare
        x = np.array([[1.0, 2.0]] * 500, device="sim")
        np.asnumpy(np.exp(x - x.max(axis=1, keepdims=True)) * x[::-1])
    """
    first, second = (run_python(code, PYTHONHASHSEED=seed).stdout.split() for seed in "12")
    assert set(first) == {"compile"}
    assert second == ["cache_hit"] * len(first)


def test_a_second_process_compiles_nothing_on_a_gpu():
    if why_no_gpu():
        pytest.skip(why_no_gpu())
    code = """
        import duarray as np
        x = np.array([1.0, 2.0] * 500, device="cuda")
        with np.profile() as p:
            y = x * x + 1
        print(p.compiles, p.cache_hits, np.asnumpy(y).sum())
    """
    assert [run_python(code).stdout for _ in range(2)] == ["1 0 3500.0\n", "0 1 3500.0\n"]
