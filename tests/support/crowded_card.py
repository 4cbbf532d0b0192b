"""A pytest plug-in that takes all but 2 GB of each GPU for the whole run: `-p crowded_card`."""

import pytest

MAX_BLOCK, MIN_BLOCK = 1 << 30, 2 << 20  # the driver rounds up to the latter

taken = []


def pytest_addoption(parser):
    parser.addoption("--leave-free", type=float, default=2, help="GB of each GPU (default: 2)")


def take(cuda, left):
    """Plain allocations, outside CuPy's pool, which freeing the pool does not give back."""
    blocks = []
    while (size := min(cuda.runtime.memGetInfo()[0] - left, MAX_BLOCK)) >= MIN_BLOCK:
        blocks.append(cuda.Memory(size))
    return blocks


def pytest_sessionstart(session):
    if hasattr(session.config, "workerinput"):
        return  # the process that started this one holds the memory
    from conftest import why_no_gpu

    if why_no_gpu():
        raise pytest.UsageError(f"crowded_card {why_no_gpu()}")
    from cupy import cuda

    for index in range(cuda.runtime.getDeviceCount()):
        with cuda.Device(index):
            taken.extend(take(cuda, int(session.config.option.leave_free * 1e9)))


def pytest_runtest_setup():
    """What earlier tests left in the pool would leave a child process no room for its context."""
    from duarray._memory import devices

    for place in devices.accelerators("cupy"):
        place.backend.release_cache(place.index)


def pytest_report_header():
    return f"crowded_card: took {sum(block.size for block in taken) / 1e9:.1f} GB"
