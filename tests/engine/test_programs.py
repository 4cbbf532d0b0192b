"""Random whole programs agree with NumPy bit for bit, and notice a missing hazard check."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kernel_rules
import programs
from duarray._planner import dataflow, schedule
from duarray._tape import record, structure, tape

COUNT = 120


@pytest.fixture(autouse=True)
def tiny_tiles(monkeypatch):
    for setting in programs.TINY_THRESHOLDS:
        monkeypatch.setattr(*setting)
    monkeypatch.setattr(structure, "_forms", {})


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("part", range(4))
def test_random_programs_agree_with_numpy(mode, part):
    @settings(max_examples=COUNT // 4)
    @given(st.integers(0, 2**48))
    def run(seed):
        programs.check_program(*programs.generate(random.Random(f"{mode} {part} {seed}")))

    run()


def test_a_program_that_raises_under_both_modules_fails():
    with pytest.raises(AssertionError, match="does not expect"):
        programs.check_program(["x = np.ones(20)", "x[20] = 1"], ["x"])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "action", "create compute reduce multiply join store slide observe alias".split()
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


HAZARD_CHECKS = {
    "a write overtakes a pending read": (schedule.Schedule, "_is_safe", lambda *args: True),
    "a kernel overwrites what it reads elsewhere": (schedule, "_same_cell", lambda *args: True),
    "overlapping views pass for disjoint": (dataflow, "overlap", lambda a, b: a.cells == b.cells),
    "a host write overtakes a pending read": (tape, "release", lambda b: tape.compute([b])),
    "shared operands are read late": (record.sharing, "is_shared", lambda buffer: False),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("fault", HAZARD_CHECKS)
def test_random_programs_notice_a_missing_hazard_check(host, monkeypatch, fault):
    monkeypatch.setattr(*HAZARD_CHECKS[fault])
    monkeypatch.setattr(kernel_rules, "check_kernel", lambda kernel: None)  # values must show it
    with pytest.raises(AssertionError) as caught:
        for seed in range(1500):
            programs.check_program(*programs.generate(random.Random(seed)))
    assert "does not expect" not in str(caught.value)
