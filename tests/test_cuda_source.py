"""The CUDA source of the kernels that programs plan compiles. NVRTC needs no GPU."""

import random

import numpy
import pytest

import duarray
import programs
from conftest import running
from duarray._memory.devices import services
from duarray._tape import structure
from duarray_cupy._source import generate
from duarray_numpy import SimBackend
from test_workloads import SIZES
from workloads import WORKLOADS

pytest.importorskip("cupy", reason="needs CuPy and NVRTC, which `make test` installs on Linux")
from duarray_cupy import _compiler

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture
def sources(monkeypatch, tmp_path):
    """The source of each kernel that the simulated device is given."""
    found, prepare = {}, SimBackend.prepare

    def spy(self, device, kernel):
        found[generate(kernel, resident_threads=132 * 2048).text] = None
        return prepare(self, device, kernel)

    monkeypatch.setenv("CUPY_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(SimBackend, "prepare", spy)
    monkeypatch.setattr(structure, "_forms", {})
    with running("sim"):
        yield found


def compile_all(sources):
    assert sources
    for source in sources:
        assert _compiler.build(source, 90, services).startswith(b"\x7fELF")


@pytest.mark.parametrize("name", WORKLOADS)
def test_workload_kernels_compile(sources, name):
    workload = WORKLOADS[name]
    inputs = workload.setup(numpy.random.default_rng(1), SIZES.get(name, 5001))
    state = workload.step(duarray, *map(duarray.array, inputs))
    duarray.synchronize()
    del state
    compile_all(sources)


def test_a_value_that_nested_windows_share_is_not_written_out_ever_more_often(sources):
    x = duarray.arange(90) * 7
    for _ in range(14):
        x = duarray.concatenate([x[45:], x[:45] + x[45:]])
    duarray.synchronize()
    assert max(source.count("\n") for source in sources) < 500


@pytest.mark.parametrize("part", range(2))
def test_random_programs_kernels_compile(sources, part):
    for seed in range(10):
        programs.check_program(*programs.generate(random.Random(f"{part} {seed}")))
    compile_all(sources)
