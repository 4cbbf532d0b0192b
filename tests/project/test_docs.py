"""The documentation is true: its code runs, its links lead somewhere, its tables are current."""

import json
import re

import pytest

import duarray
import function_table
from oracle import ROOT, run_python

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# A page's blocks share one namespace. In `pycon` blocks the output is checked too.
RUNNER = """
    import doctest, json, sys
    names, runner = {"__name__": "__main__"}, doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
    for language, code in json.loads(sys.argv[1]):
        if language == "python":
            exec(compile(code, "example.py", "exec"), names)
        else:
            test = doctest.DocTestParser().get_doctest(code, names, "example", None, 0)
            failed = runner.run(test, out=sys.stderr.write, clear_globs=False).failed
            names = test.globs
            assert not failed
"""


def code_blocks(page):
    return re.findall(r"^```(python|pycon)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@pytest.mark.parametrize("page", [p for p in PAGES if code_blocks(p)], ids=lambda page: page.name)
def test_the_code_on_a_page_runs(page, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    done = run_python(RUNNER, json.dumps(code_blocks(page)), check=False)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.S)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_the_reference_has_every_name_and_variable():
    reference = (ROOT / "docs" / "reference.md").read_text("utf-8")
    variables = re.findall(r'"(DUARRAY_\w+)"', (ROOT / "duarray" / "_settings.py").read_text())
    assert set(re.findall(r"DUARRAY_\w+", reference)) == set(variables)
    assert [name for name in duarray._OWN_NAMES if f"`{name}" not in reference] == []


def test_the_table_of_functions_is_current():
    """Names come and go between NumPy's versions, so only those of this one are compared."""
    text = function_table.PAGE.read_text("utf-8")
    assert text.startswith(function_table.INTRODUCTION)
    lines = set(text.splitlines())
    stale = [
        name
        for rows in function_table.sections().values()
        for name, how, note in rows
        if function_table.line(name, how, note) not in lines
        and (how != function_table.FALLS_BACK or f"| `{name}` |" in text)
    ]
    assert stale == [], "run `make docs`"
