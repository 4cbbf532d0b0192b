"""The cases in `cases/`, in every way of running."""

import warnings

import pytest

import duarray
from cases import run
from oracle import ROOT, run_python

FOLDER = ROOT / "tests" / "cases"
CASES = run.load_cases(str(FOLDER / "numpy_behaviour.py"))


@pytest.mark.parametrize("name", CASES)
def test_case_agrees_with_numpy(name, mode):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        warnings.filterwarnings("error", "A kernel failed to compile")
        assert not run.compare(CASES[name], duarray)


@pytest.mark.parametrize(
    ("case", "raises"),
    [(lambda np: np.nothing, None), (lambda np: np.nothing, TypeError), (lambda np: 1, TypeError)],
    ids=["unmarked", "another class", "no error"],
)
def test_a_case_must_end_as_it_is_marked(case, raises):
    case.raises = raises
    assert [kind for kind, _ in run.compare(case, duarray)] == ["broken case"]


@pytest.mark.parametrize(
    "variables", [{}, {"DUARRAY_MIN_SIZE": "0"}, {"DUARRAY_DEVICE": "sim"}], ids=str
)
def test_cases_agree_in_a_new_process(variables):
    arguments = FOLDER / "run.py", "duarray", FOLDER / "numpy_behaviour.py"
    output = run_python(None, *arguments, check=False, **variables).stdout
    assert f"{len(CASES)} of {len(CASES)} cases match NumPy" in output, output


@pytest.mark.parametrize(
    "variables", [{}, {"DUARRAY_MIN_SIZE": "0"}, {"DUARRAY_DEVICE": "sim"}], ids=str
)
def test_easy_wrong_answers_are_not_given(variables):
    pytest.importorskip("joblib")
    arguments = FOLDER / "run.py", "duarray", FOLDER / "wrong_answers.py"
    output = run_python(None, *arguments, check=False, **variables).stdout
    assert "14 of 14 cases match NumPy" in output, output
