"""Decides when a formula is compiled: once running without that has cost as much as it would.

Work counts cheap operations on one element, so a program compiles at the same points on each run.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, final

from duarray import _events
from duarray._host.segments import Formula
from duarray._native import core

START_COST = 1.2e8  # importing llvmlite
LOAD_COST = 4e6  # looking for a formula on disk, and loading it
COMPILE_COST, STEP_COST = 2e7, 5e5
MAX_COMPILED = 8192  # their code is never freed


@final
class Account:
    def __init__(self) -> None:
        self.work = 0.0
        self.was_sought = False


accounts = core.Cache("formulas", 4 * MAX_COMPILED)
_in_all = Account()
_loaded: dict[Formula, Any] = {}  # None for one that cannot be compiled


def credit(
    formulas: Sequence[tuple[int, Formula]], program: core.TileProgram, launches: int
) -> bool:
    """Count so many launches like the coming one. False once the program has no more to gain."""
    has_more = False
    for place, formula in formulas:
        if formula not in _loaded and len(_loaded) < MAX_COMPILED:
            account = accounts.get(formula) or accounts.put(formula, Account())
            saved = launches * program.positions(place) * (len(formula.steps) - 1)
            account.work += saved
            _in_all.work += saved
            if _in_all.work >= START_COST:
                _settle(formula, account)
            has_more |= formula not in _loaded
        if compiled := _loaded.get(formula):
            program.use_compiled(place, *compiled)
    return has_more


def _settle(formula: Formula, account: Account) -> None:
    has_paid = account.work >= COMPILE_COST + STEP_COST * len(formula.steps)
    if not has_paid and (account.was_sought or account.work < LOAD_COST):
        return
    from duarray._host.compiler import compiler

    account.was_sought, found = True, compiler()
    try:
        built = None if isinstance(found, str) else found.build(formula, may_compile=has_paid)
    except RuntimeError as error:
        cause = " ".join(str(error).split())
        _events.warn_later(f"A kernel failed to compile, so NumPy's loops run it: {cause}")
        built = None
    if built or has_paid:
        _loaded[formula] = built
