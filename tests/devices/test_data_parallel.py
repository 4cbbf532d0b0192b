"""`data_parallel` splits a batch over devices, runs the parts at once and joins them in order."""

import collections
import threading

import numpy
import pytest
from numpy.testing import assert_array_equal

import duarray as np
from conftest import running, why_no_gpu

REAL = numpy.arange(70.0).reshape(7, 10)
Pair = collections.namedtuple("Pair", "first second")


@pytest.fixture(params=["sim:0 sim:1", "cuda:0 cuda:1", "cuda:0 sim:0"])
def two(request):
    names = request.param.split()
    if "cuda:0" in names and why_no_gpu():
        pytest.skip(why_no_gpu())
    if "cuda:1" in names and np.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    return names


@pytest.mark.parametrize(("size", "parts"), [(7, [4, 3]), (6, [3, 3]), (1, [1]), (0, [0])])
@pytest.mark.parametrize("home", ["numpy", "auto", "cpu", 0, 1])
def test_the_batch_is_split_evenly_and_gathered_in_order(two, size, parts, home):
    seen, real = {}, REAL[:size]

    def double(x):
        seen[x.device] = len(x), np.ones(3).device
        return 2 * x

    x = real if home == "numpy" else np.array(real, device=two[home] if home in (0, 1) else home)
    result = np.data_parallel(double, two)(x)
    assert seen == {name: (part, name) for name, part in zip(two, parts, strict=False)}
    assert (result.device, result.shape) == (two[0], real.shape)
    assert_array_equal(np.asnumpy(result), 2 * real)


def test_nested_arguments_and_results_keep_their_form(two):
    weights = np.array(REAL[0]) + 1

    def model(pair, scale, *, extra):
        total = pair.first * weights * scale + pair.second[:, None] + extra["bias"]
        return {"rows": Pair(total, None), "sums": [total.sum()]}

    x, run = np.array(REAL), np.data_parallel(model, two)
    result = run(Pair(x + 1, x[:, 0]), 3, extra={"bias": np.array(0.5)})
    expected = (REAL + 1) * (REAL[0] + 1) * 3 + REAL[:, :1] + 0.5
    assert_array_equal(np.asnumpy(result["rows"].first), expected)
    assert result["rows"].second is None
    assert result["sums"][0].tolist() == [expected[:4].sum(), expected[4:].sum()]


def test_the_parts_run_at_the_same_time(two):
    meeting = threading.Barrier(2, timeout=20)

    def meet(x):
        meeting.wait()
        return x

    assert_array_equal(np.asnumpy(np.data_parallel(meet, two)(REAL)), REAL)


@pytest.mark.parametrize("failing", [0, 1])
def test_an_error_reaches_the_caller_after_the_other_parts_have_ended(two, failing):
    ended = []

    def part(x):
        if x.device == two[failing]:
            raise KeyError("lost")
        ended.append(x.sum())

    with pytest.raises(KeyError, match="lost") as caught:
        np.data_parallel(part, two)(REAL)
    assert two[failing] in caught.value.__notes__[0]
    assert len(ended) == 1 and np.ones(1).device == "auto"


def test_every_part_has_the_callers_errstate_and_a_copy_of_its_rows(two):
    def divide(x):
        x -= 69
        return 1 / x

    x = np.array(REAL, device=two[0])
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        np.data_parallel(divide, two)(x)
    assert_array_equal(np.asnumpy(x), REAL)


@pytest.mark.parametrize(("mode", "used"), [("auto-sim", {"sim:0", "sim:1"}), ("host", {"cpu"})])
def test_the_default_is_every_device_or_the_host(mode, used):
    if mode == "host" and not why_no_gpu():
        used = {f"cuda:{index}" for index in range(min(7, np.cuda.device_count()))}
    seen = set()
    with running(mode):
        assert np.data_parallel(lambda x: seen.add(x.device))(REAL) is None
    assert seen == used


def test_mistakes_are_refused(two):
    add = np.data_parallel(np.add, two)
    for args in [(REAL, REAL[0]), (1, 2)]:
        with pytest.raises(ValueError, match="first axis"):
            add(*args)
    with pytest.raises(ValueError, match="different forms"):
        np.data_parallel(lambda x: [x] * len(x), two)(REAL)
    with pytest.raises(ValueError, match="at least one device"):
        np.data_parallel(np.add, [])
    with pytest.raises(TypeError, match="list of devices"):
        np.data_parallel(np.add, two[0])


def test_a_profile_shows_every_parts_work_at_the_users_lines(two):
    with np.profile() as p:
        np.data_parallel(lambda x: x + 1, two)(REAL)
    files = {line.partition(":")[0] for line in str(p).splitlines() if ".py:" in line}
    assert files == {"test_data_parallel.py"}
    assert all(f" on {name}" in str(p) for name in two)
