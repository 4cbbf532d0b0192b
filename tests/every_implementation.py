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
    from duarray._namespace import registry

    return registry


def in_this_numpy(name):
    try:
        functools.reduce(getattr, name.removesuffix("_in_place").split("."), numpy)
    except AttributeError:
        return False
    return True


def _recording(name, row):
    # The trigger is watched, since a frame around the function would change how errors are read.
    def when(args, kwargs):
        taken = row.when(args, kwargs)
        if taken or row.how == _registry().HOST:
            reached.add(name)
        return taken

    return row._replace(when=when)


def pytest_sessionstart():
    rows = _registry().IMPLEMENTATIONS
    rows.update({name: _recording(name, row) for name, row in rows.items()})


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
