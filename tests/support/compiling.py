"""Settings under which the host plans all work, and compiles each formula before it first runs."""

import contextlib

import pytest

import duarray
from duarray._host import ledger, segments
from duarray._native.core import the_tape
from oracle import forget_plans

PLANNED = [(the_tape, "kernel_cost", 0), (the_tape, "plan_cost", 0)]
COSTS = ("START_COST", "LOAD_COST", "COMPILE_COST", "STEP_COST")
AT_ONCE = [*PLANNED, *[(ledger, name, 0) for name in COSTS], (segments, "MIN_OPERATIONS", 1)]


@contextlib.contextmanager
def patched(settings):
    with pytest.MonkeyPatch.context() as patch:
        for setting in settings:
            patch.setattr(*setting)
        patch.setattr(ledger, "_loaded", {})
        forget_plans()
        try:
            yield
        finally:
            duarray.synchronize()
            forget_plans()


def compiling_at_once():
    return patched(AT_ONCE)
