"""Settings and fixtures for all tests."""

import contextlib
import functools
import os
import sys
from pathlib import Path

# Low enough that small test arrays are deferred, while tiny ones still take the short path.
os.environ.setdefault("DUARRAY_MIN_SIZE", "8")

import hypothesis
import pytest

import duarray
import kernel_rules
from compiling import compiling_at_once
from duarray._array.array import current_device
from duarray._host import program as host_program
from duarray._memory import devices
from duarray._native.core import example, the_tape
from duarray._settings import settings
from duarray._tape import placement
from duarray.backend import BackendUnavailableError
from duarray_numpy import NumpyBackend

duarray.synchronize()
the_tape.load_cost = 0  # or a test's kernels would depend on the work of those before it

hypothesis.settings.register_profile(
    "quick",
    max_examples=25,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("quick")

# Each way of running, as the backend that `auto` offloads to and the device for new arrays.
MODES = {
    "host": ("numpy", "auto"),
    "sim": ("numpy", "sim"),
    "auto-sim": ("sim", "auto"),
    "cuda": ("numpy", "cuda"),
    "auto-cuda": ("cupy", "auto"),
}


@functools.cache
def why_no_gpu():
    try:
        devices.accelerators("cupy")
    except BackendUnavailableError as error:
        return f"needs a GPU: {error}"
    return None


@contextlib.contextmanager
def running(mode):
    if "cuda" in mode and why_no_gpu():
        pytest.skip(why_no_gpu())
    backend, device = MODES[mode]
    duarray.synchronize()
    before, settings.backend = settings.backend, backend
    devices.offload_target(start=True)
    placement.forgive_losses()
    token = current_device.set(duarray.Device(device))
    try:
        yield mode
    finally:
        current_device.reset(token)
        duarray.synchronize()
        settings.backend = before
        devices.offload_target(start=True)


def accelerator_in_use():
    return current_device.get().accelerator or devices.offload_target(start=False)


@pytest.fixture(autouse=True)
def kernels_follow_the_rules(monkeypatch):
    """Check each kernel of the host and of `sim`. A failure counts even if something catches it."""
    prepare, on_host, broken = NumpyBackend.prepare, host_program.prepare, []

    def checked(kernel):
        try:
            # Reading a traced number would pin the launch to it.
            kernel_rules.check_kernel(kernel.with_numbers(map(example, kernel.numbers)))
        except kernel_rules.BrokenKernelError as error:
            broken.append(error)
            raise
        return kernel

    monkeypatch.setattr(NumpyBackend, "prepare", lambda *a: prepare(*a[:2], checked(a[2])))
    monkeypatch.setattr(host_program, "prepare", lambda kernel: on_host(checked(kernel)))
    yield
    if broken:
        raise broken[0]


@pytest.fixture
def memory_cap():
    """A runaway test gets `MemoryError`, not the whole machine. CUDA maps too much for it."""
    if sys.platform != "linux" or not why_no_gpu():
        yield
        return
    import resource

    before = resource.getrlimit(resource.RLIMIT_DATA)
    in_use = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
    limits = [in_use + (4 << 30), *set(before) - {resource.RLIM_INFINITY}]
    resource.setrlimit(resource.RLIMIT_DATA, (min(limits), before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_DATA, before)


@pytest.fixture(params=list(MODES))
def mode(request):
    """Every way of running."""
    with running(request.param):
        yield request.param


@pytest.fixture(params=["host", "sim", "cuda"])
def backend(request):
    """Each backend once."""
    with running(request.param):
        yield request.param


@pytest.fixture
def compiled(host):
    """On the host, where all work is planned and each formula is compiled before it first runs."""
    with compiling_at_once():
        yield


@pytest.fixture(params=["sim", "cuda"])
def device(request, monkeypatch):
    """New arrays go to this named device, and a fallback is an error."""
    monkeypatch.setattr(settings, "fallback", "raise")
    with running(request.param):
        yield request.param


@pytest.fixture(params=["auto-sim", "auto-cuda"])
def offloading(request):
    """`auto` arrays, with a started device to move to."""
    with running(request.param):
        yield request.param


@pytest.fixture
def host():
    with running("host"):
        yield
