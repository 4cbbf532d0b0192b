"""The CUDA source of the kernels that programs plan compiles. NVRTC needs no GPU."""

import random

import numpy
import pytest

import duarray
import programs
from conftest import running
from duarray._memory.devices import services
from duarray_cupy._codegen.source import generate
from duarray_numpy import SimBackend
from oracle import forget_plans, run_python
from small_workloads import SIZES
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
    forget_plans()
    with running("sim"):
        yield found


def compile_all(sources):
    assert sources
    for source in sources:
        assert _compiler.build(source, 90, services()).startswith(b"\x7fELF")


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


COMPILE_WITH_A_DEADLINE = """
import resource, sys
from duarray._memory.devices import services
from duarray_cupy import _compiler
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
print(_compiler.build(open(sys.argv[1]).read(), 90, services())[1:4].decode())
"""


@pytest.mark.parametrize("dtype", ["i4", "i8", "f8"])
def test_a_kernel_that_divides_by_several_scalars_compiles(sources, dtype, tmp_path):
    shared = duarray.arange(300, dtype=dtype)
    arrays = [shared + k for k in range(3)]
    duarray.synchronize()
    sources.clear()
    for k, x in enumerate(arrays):
        x += shared % 7
        x[1:] -= x[:-1] // 3
        x[k] = k
    duarray.synchronize()
    (source,) = sources
    (tmp_path / "kernel.cu").write_text(source)
    done = run_python(COMPILE_WITH_A_DEADLINE, str(tmp_path / "kernel.cu"))
    assert done.stdout.strip() == "ELF"


@pytest.mark.parametrize("part", range(2))
def test_random_programs_kernels_compile(sources, part):
    for seed in range(10):
        programs.check_program(*programs.generate(random.Random(f"{part} {seed}")))
    compile_all(sources)


@pytest.mark.parametrize("dtype", "fd")
def test_scipys_special_functions_compile(sources, dtype):
    rows = pytest.importorskip("duarray._scipy.special").OPS
    x = duarray.linspace(0, 1, 99, dtype=dtype)
    sum(op.ufunc(*[x] * op.ufunc.nin) for op in rows).tolist()
    assert any("normcdfinv" in source for source in sources)
    compile_all(sources)
