"""The oracle fails where the modules differ, and where a test has compared nothing."""

import numpy
import pytest

import duarray
from oracle import assert_same_outcome, check, error_of, may_raise, outcome, refused


def either(ours, theirs):
    return lambda np: (ours if np is duarray else theirs)(np)


def valid(np):
    return np.arange(20.0)


def invalid(np):
    return np.arange(20.0)[20]


def typo(np):
    return undefined_name  # noqa: F821


@pytest.mark.parametrize("program", [typo, lambda np: np.ones(20).summ(), invalid])
def test_an_exception_under_both_modules_fails(program):
    with pytest.raises(AssertionError, match="does not expect"):
        check(program)
    with pytest.raises(AssertionError, match="does not expect"):
        assert_same_outcome(outcome(program, duarray), outcome(program, numpy))


@pytest.mark.parametrize("raises", [IndexError, (TypeError, IndexError)])
def test_an_expected_exception_passes(raises):
    check(invalid, raises=raises)


@pytest.mark.parametrize(
    ("program", "raises"),
    [
        (valid, IndexError),
        (invalid, ValueError),
        (either(valid, invalid), IndexError),
        (either(invalid, valid), IndexError),
        (either(invalid, valid), None),
        (either(lambda np: np.ones(-1), invalid), (IndexError, ValueError)),
        (typo, NameError),
        (typo, Exception),
    ],
)
def test_both_modules_must_raise_just_what_is_expected(program, raises):
    with pytest.raises(AssertionError):
        check(program, raises=raises)


def test_a_mark_leaves_the_function_itself_unmarked():
    row = refused(IndexError, invalid)
    check(row, raises=error_of(row))
    assert error_of(invalid) is None


def check_table(programs):
    with may_raise(IndexError, at_most=0.5) as errors:
        for program in programs:
            check(program, raises=errors)


def test_some_programs_may_raise():
    check_table([valid, invalid])


@pytest.mark.parametrize(
    "programs",
    [
        [],
        [invalid],
        [valid, invalid, invalid],
        [valid, valid, lambda np: np.ones(-1)],
        [valid, valid, either(valid, invalid)],
        [valid, valid, either(invalid, valid)],
    ],
    ids=["none", "all", "too many", "another class", "only NumPy", "only duarray"],
)
def test_a_table_cannot_hide_behind_its_errors(programs):
    with pytest.raises(AssertionError):
        check_table(programs)


@pytest.mark.parametrize(
    "ours",
    [
        lambda np: np.full((4, 5), 5e-324),
        lambda np: -np.zeros((4, 5)),
        lambda np: np.zeros((4, 5), "f"),
        lambda np: np.zeros((1, 4, 5)),
        lambda np: np.zeros((4, 5), order="F"),
        lambda np: [np.zeros((4, 5))],
    ],
    ids=["one ulp", "sign of zero", "dtype", "shape", "strides", "type"],
)
def test_a_small_difference_fails(ours):
    with pytest.raises(AssertionError):
        check(either(ours, lambda np: np.zeros((4, 5))))
