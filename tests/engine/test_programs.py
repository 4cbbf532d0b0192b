"""Random whole programs agree with NumPy bit for bit, and notice a missing hazard check."""

import random
from functools import partial

import numpy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import duarray
import kernel_rules
import programs
from conftest import MODES, running
from duarray import _layout
from duarray._intent import WRITE
from duarray._native import core
from duarray._planner import dataflow, footprint, schedule
from duarray._tape import tape
from fresh_plans import checking_every_hit
from oracle import forget_plans

COUNT, LOOP_COUNT = 120, 40
WAYS = [
    *[("host", path) for path in programs.HOST_PATHS],
    *[(m, "mixed") for m in MODES if m != "host"],
]


@pytest.fixture(autouse=True)
def tiny_tiles(monkeypatch):
    for setting in programs.TINY_THRESHOLDS:
        monkeypatch.setattr(*setting)
    forget_plans()
    yield
    forget_plans()  # some were made with a check removed


@pytest.fixture(params=WAYS, ids="-".join)
def way(request, monkeypatch):
    """Every mode and, on the host, each way in which a batch can run."""
    mode, path = request.param
    for setting in programs.HOST_PATHS[path]:
        monkeypatch.setattr(*setting)
    with running(mode):
        yield f"{mode} {path}"


@pytest.fixture
def planned_on_host(host, monkeypatch):
    for setting in programs.HOST_PATHS["planned"]:
        monkeypatch.setattr(*setting)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("part", range(4))
def test_random_programs_agree_with_numpy(way, part):
    @settings(max_examples=COUNT // 4)
    @given(st.integers(0, 2**48))
    def run(seed):
        programs.check_program(*programs.generate(random.Random(f"{way} {part} {seed}")))

    with checking_every_hit():
        run()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_plan_may_be_fenced_anywhere(backend, monkeypatch):
    for setting in programs.HOST_PATHS["planned"]:
        monkeypatch.setattr(*setting)
    coin = random.Random(0)
    monkeypatch.setattr(footprint, "is_excessive", lambda *args: coin.random() < 0.6)
    for seed in range(25):
        programs.check_program(*programs.generate(random.Random(seed)))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_loops_whose_slices_shrink_grow_and_cross_agree_with_numpy(way):
    with checking_every_hit() as hits:
        for seed in range(LOOP_COUNT):
            programs.check_program(*programs.generate_loops(random.Random(f"{way} {seed}")))
    if way == "host direct":
        assert not hits
    elif way != "host mixed":
        assert hits.total() > 4 * LOOP_COUNT


def test_a_program_that_raises_under_both_modules_fails():
    with pytest.raises(AssertionError, match="does not expect"):
        programs.check_program(["x = np.ones(20)", "x[20] = 1"], ["x"])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "action", "create compute reduce multiply join store slide drift observe alias".split()
)
def test_numpy_accepts_each_kind_of_statement(action):
    """The writer drops a line that raises, so a slip could silently remove a whole kind."""
    kept = 0
    for seed in range(100):
        writer = programs.Writer(random.Random(seed))
        writer.define("np.arange(48).reshape(6, 8)")
        getattr(writer, action)()
        kept += len(writer.lines) > 1
    assert kept >= 60


def alias_before_pending_reads(leases, x):
    """The core's checks cannot be patched out, so this and the next reach memory without one."""
    if type(x) is not duarray.duarray or not x._is_numeric:
        return numpy.asarray(x)
    leases.append(core.export(x, False))
    return x._layout.over(x._buffer.acquire(None, WRITE))


def alias_that_nothing_knows_of(x):
    if type(x) is not duarray.duarray or not x._is_numeric:
        return numpy.asarray(x)
    return tape.host_view(x._buffer, x._layout, WRITE)


HAZARD_CHECKS = {
    "a write overtakes a pending read": (schedule.Schedule, "_is_safe", lambda *args: True),
    "a kernel overwrites what it reads elsewhere": (schedule, "_same_cell", lambda *args: True),
    "overlapping views pass for disjoint": (dataflow, "overlap", lambda a, b: a.cells == b.cells),
    "a host write overtakes a pending read": (
        programs,
        "alias",
        partial(alias_before_pending_reads, []),
    ),
    "shared operands are read late": (programs, "alias", alias_that_nothing_knows_of),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("fault", HAZARD_CHECKS)
def test_random_programs_notice_a_missing_hazard_check(planned_on_host, monkeypatch, fault):
    monkeypatch.setattr(*HAZARD_CHECKS[fault])
    monkeypatch.setattr(kernel_rules, "check_kernel", lambda kernel: None)  # values must show it
    with pytest.raises(AssertionError) as caught:
        for seed in range(1500):
            programs.check_program(*programs.generate(random.Random(seed)))
    assert "does not expect" not in str(caught.value)


def overlap_with_no_guard(*layouts):
    def plain(layout):
        shape, strides = (tuple(map(core.example, each)) for each in (layout.shape, layout.strides))
        place = map(core.example, (layout.offset, layout.capacity))
        return _layout.Layout(layout.dtype, shape, strides, *place, layout.writeable)

    return _layout.overlap(*map(plain, layouts))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("module", [dataflow, schedule], ids=["dataflow", "schedule"])
def test_the_loops_notice_a_missing_overlap_guard(planned_on_host, monkeypatch, module):
    monkeypatch.setattr(module, "overlap", overlap_with_no_guard)
    monkeypatch.setattr(kernel_rules, "check_kernel", lambda kernel: None)  # values must show it
    with (
        pytest.raises(AssertionError, match="A known plan gives"),
        checking_every_hit(),
        pytest.raises(AssertionError, match=r"NumPy gives|not equal"),
    ):
        for seed in range(300):
            programs.check_program(*programs.generate_loops(random.Random(seed)))
