"""A pytest plug-in that fails a whole run if no test reached some registered implementation.

`make test` loads it with `-p every_implementation`.
"""

import functools

import numpy
import pytest

reached = set()
missing = []


def _registry():
    # Not imported at the top: conftest.py must set its variables before duarray reads them.
    import duarray._namespace  # noqa: F401 - it completes the array type
    from duarray._dispatch import registry

    return registry


def in_this_numpy(name):
    try:
        functools.reduce(getattr, name.removesuffix("_in_place").split("."), numpy)
    except AttributeError:
        return False
    return True


class Watched:
    """A row that notes its use. Wrapping its function would put our frame in users' warnings."""

    def __init__(self, name, row):
        self._name, self._row = name, row

    def __getattr__(self, field):
        if field == ("when" if self._row.how == _registry().HOST else "function"):
            reached.add(self._name)
        return getattr(self._row, field)


def pytest_sessionstart():
    rows = _registry().load_all()
    rows.update({name: Watched(name, row) for name, row in rows.items()})


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node):
    reached.update(getattr(node, "workeroutput", {}).get("reached", ()))


def pytest_sessionfinish(session):
    if hasattr(session.config, "workeroutput"):
        session.config.workeroutput["reached"] = sorted(reached)
    elif session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
        missing.extend(sorted(filter(in_this_numpy, _registry().IMPLEMENTATIONS.keys() - reached)))
        if missing:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED


def pytest_terminal_summary(terminalreporter):
    if missing:
        terminalreporter.section("FAILED: implementations that no test reaches", red=True)
        terminalreporter.line(" ".join(missing))
