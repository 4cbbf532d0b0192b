"""The cores, the memory and the passes over arrays that the host takes."""

import os
import sys

import numpy
import pytest

import duarray
from compiling import PLANNED, patched
from duarray import _cores
from duarray._host import program as host_program
from duarray.backend import Load
from oracle import check, run_python

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="counts by /proc or getrusage")

GROUPS = {
    "no limit": ("0::/\n", {"cpu.max": "max 100000"}, 64),
    "a share of a core": ("0::/\n", {"cpu.max": "50000 100000"}, 1),
    "a parent's": ("0::/a/b\n", {"a/cpu.max": "250000 100000", "a/b/cpu.max": "max 100000"}, 3),
    "version 1": (
        "5:memory:/x\n4:cpu,cpuacct:/x\n",
        {"cpu,cpuacct/cpu.cfs_quota_us": "400000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
        4,
    ),
    "version 1, no limit": (
        "4:cpu:/\n",
        {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"},
        64,
    ),
}


@pytest.fixture
def many_cores(monkeypatch, tmp_path):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(64), raising=False)
    monkeypatch.setattr(_cores, "CGROUPS", str(tmp_path))
    monkeypatch.setattr(_cores, "MEMBERSHIP", str(tmp_path / "membership"))
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)


@pytest.mark.parametrize("name", GROUPS)
def test_a_container_s_quota_counts(many_cores, tmp_path, name):
    membership, files, expected = GROUPS[name]
    for path, text in {"membership": membership, **files}.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)
    assert _cores.usable_cores() == expected


@pytest.mark.parametrize(
    ("text", "expected"), [("3", 3), (" 4,2", 4), ("99", 64), ("0", 64), ("", 64), ("all", 64)]
)
def test_openmp_s_variable_counts(many_cores, monkeypatch, text, expected):
    monkeypatch.setenv("OMP_NUM_THREADS", text)
    assert _cores.usable_cores() == expected


def test_our_own_variable_overrides_it():
    code = "from duarray._settings import settings; print(settings.threads)"
    assert run_python(code, OMP_NUM_THREADS="1").stdout.split() == ["1"]
    assert run_python(code, OMP_NUM_THREADS="1", DUARRAY_NUM_THREADS="7").stdout.split() == ["7"]


@linux_only
def test_the_child_of_a_fork_starts_threads_of_its_own():
    code = """
        import os, numpy, duarray as np

        def work():
            ours, theirs = [each.sin(each.linspace(0, 1, 10**6)).sum() for each in (np, numpy)]
            return ours == theirs

        assert work()
        if not (child := os.fork()):
            before = len(os.listdir("/proc/self/task"))
            os._exit(not (work() and len(os.listdir("/proc/self/task")) == before + 2))
        assert os.waitpid(child, 0)[1] == 0 and work()
    """
    run_python(code, DUARRAY_NUM_THREADS="3", DUARRAY_BACKEND="numpy")


@linux_only
@pytest.mark.skipif("ASAN_OPTIONS" in os.environ, reason="a sanitized core reuses no block")
def test_freed_blocks_are_reused_within_a_bound():
    code = """
        import gc, tracemalloc, numpy, duarray as np

        x = np.array(numpy.ones(5_000_000))
        (x + 1)[0]
        tracemalloc.start()
        for _ in range(5):
            (x + 1)[0]
        assert tracemalloc.get_traced_memory()[1] < 2**22
        assert not np.zeros(5_000_000).any()
        many = [np.empty(5_000_000) for _ in range(30)]
        del many
        assert 2**28 < tracemalloc.get_traced_memory()[0] < 2**29 + 2**22
        gc.collect()
        assert tracemalloc.get_traced_memory()[0] < 2**22
    """
    run_python(code, DUARRAY_BACKEND="numpy")


def long_formula(x, y):
    named = [x, y]
    for turn in range(40):
        a, b = named[-1], named[turn // 2]
        named.append(((a * 0.5 + b) * 0.25 - a * b * 0.125 + 1.5) * 0.5 - b * 0.01)
    return named[-1], named[-2]


def test_a_formula_of_400_ops_is_one_kernel_that_stores_only_its_results(backend):
    values = numpy.random.default_rng(0).random((2, 5000))
    x, y = map(duarray.array, values)
    duarray.synchronize()
    with patched(PLANNED), duarray.profile() as profile:
        got = long_formula(x, y)
    assert profile.kernels == 1
    assert [each.tolist() for each in got] == [each.tolist() for each in long_formula(*values)]


@pytest.fixture
def passes(host, monkeypatch):
    """For each kernel that is launched, the elements that it loads and those that it stores."""
    prepare, seen = host_program.prepare, []

    def counting(kernel):
        launch, numbers = prepare(kernel)
        plain = kernel.with_numbers(map(int, map(str, kernel.numbers)))
        loads = [step for step in plain.steps if type(step) is Load]
        counts = [
            sum([numpy.prod(numpy.where(each.strides, plain.shape, 1)) for each in accesses])
            for accesses in (loads, plain.stores)
        ]
        return lambda *args: (launch(*args), seen.append(counts)), numbers

    monkeypatch.setattr(host_program, "prepare", counting)
    with patched(PLANNED):
        yield seen


def test_the_names_within_a_long_formula_are_not_stored(passes):
    x = duarray.array(numpy.ones(5000))
    results = long_formula(x, x + 0)
    duarray.synchronize()
    assert (len(results), passes) == (2, [[5000, 10_000]])


def test_boundaries_and_corners_take_no_pass_of_their_own(passes):
    def program(np):
        old = np.array(numpy.arange(10_000.0).reshape(100, 100))
        new = old * 0.5
        new[0], new[-1] = new[1], 0
        new[:, 0] = new[:, 1]
        new[0, 0] = (new[0, 1] + new[1, 0]) / 2
        return new

    check(program)
    assert 10_000 <= sum([stored for _, stored in passes]) <= 10_300


def test_channels_that_are_stored_one_at_a_time_take_one_pass(passes):
    def program(np):
        grey, image = np.array(numpy.arange(10_000.0).reshape(100, 100)), np.empty((100, 100, 5))
        for channel in range(5):
            image[:, :, channel] = grey * channel + 1
        return image

    check(program)
    assert passes == [[10_000, 50_000]]
