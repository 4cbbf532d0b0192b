"""The benchmark's programs give NumPy's results."""

import numpy
import pytest

import duarray
from small_workloads import SIZES
from workloads import WORKLOADS


@pytest.mark.parametrize("name", WORKLOADS)
def test_workload_agrees_with_numpy(name, mode):
    workload = WORKLOADS[name]
    inputs = workload.setup(numpy.random.default_rng(1), SIZES.get(name, 5001))

    def run(np):
        state = tuple(np.array(value) for value in inputs)
        if np is duarray:
            for value in state:
                duarray.prefetch(value)
        for _ in range(min(workload.steps, 40)):
            state = workload.step(np, *state)
        return [duarray.asnumpy(value) for value in state]

    with duarray.profile() as profile:
        results = run(duarray)
    assert profile.fallbacks == {}
    for got, want in zip(results, run(numpy), strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        distance = numpy.linalg.norm(got.astype(float) - want)
        assert distance <= workload.rtol * numpy.linalg.norm(want)
