"""Finds out which code is using one of our arrays, since some must be answered differently."""

from __future__ import annotations

import dis
from types import CodeType, FrameType
from typing import Any

from duarray import _installed
from duarray._interop.libraries import CONVERTERS, KEEP_OURS, NEVER_READ_THE_STRUCT
from duarray._native import core

PROGRAM, LIBRARY, KEEPER = "program", "library", "keeper"

_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR")
_NAME_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FAST", "LOAD_DEREF", "LOAD_CLASSDEREF")
_CALLS = ("PRECALL", "CALL", "CALL_KW", "CALL_FUNCTION_EX")
_LEAVING = ("JUMP_FORWARD", "JUMP_BACKWARD", "RETURN_", "RAISE_", "RERAISE")
# Python's own ways to ask for a class. Whoever uses them is written in Python.
_TESTS = ("isinstance", "__instancecheck__")
_ASKING = {*_TESTS, *"__class__ getattr __getattribute__ _abc_instancecheck super dir".split()}

_names = core.Cache("callers", 4096)


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def role_of(frame: FrameType | None) -> str:
    """Of the code that has called real NumPy."""
    while frame is not None and _package(frame) == "numpy":
        frame = frame.f_back
    if frame is None:
        return PROGRAM
    package, filename = _package(frame), frame.f_code.co_filename
    if package in KEEP_OURS:
        return KEEPER
    is_ours = package.partition("_")[0] == "duarray"
    return LIBRARY if not is_ours and _installed.is_installed(filename) else PROGRAM


def wants_real_from_ufunc(frame: FrameType) -> bool | None:
    """For the instruction that the frame is at. None if that depends on who called the frame."""
    if _package(frame) == "numpy":
        return None
    is_call = dis.opname[frame.f_code.co_code[frame.f_lasti]] in (*_CALLS, "CACHE")
    return is_call and role_of(frame) == LIBRARY


def name_in_use(frame: FrameType | None) -> str | None:
    """Of the function that the frame is calling, or the attribute that it is reading."""
    if frame is None:
        return None
    code = frame.f_code
    _, names = _names.get(id(code)) or _names.put(id(code), (code, _names_by_offset(code)))
    return names.get(frame.f_lasti)  # type: ignore[no-any-return]


def _names_by_offset(code: CodeType) -> dict[int, str | None]:
    """Follows the names on the interpreter's stack through the bytecode."""
    found: dict[int, str | None] = {}
    stack: list[str | None] = []
    at_target: dict[int, list[str | None]] = {}
    for step in dis.get_instructions(code):
        stack = at_target.pop(step.offset, stack)
        if step.opcode in dis.hasjrel:
            effect = dis.stack_effect(step.opcode, step.arg, jump=True)
            at_target.setdefault(step.argval, _moved(stack, effect))
        effect = dis.stack_effect(step.opcode, step.arg, jump=False)
        if step.opname in ("PRECALL", "CALL"):  # in Python 3.11 either may make the call
            effect = -step.argval - 1
        before, stack = stack, _moved(stack, effect)
        if step.opname in _CALLS:
            # Before the arguments lie two slots, of which either may be the function.
            start = max(len(stack) - 1, 0)
            passed = next(filter(_TESTS.__contains__, before[start + 2 :]), None)  # as to `map`
            found[step.offset] = passed or next(filter(None, before[start:][:2][::-1]), None)
            stack = before if step.opname == "PRECALL" else [*stack[:start], passed]
        elif step.opname in _ATTRIBUTE_LOADS:
            found[step.offset], count = step.argval, max(effect, 0) + 1
            stack[-count:] = [step.argval] * count
        elif step.opname.startswith(_NAME_LOADS) or step.opname == "STORE_FAST_LOAD_FAST":
            names = step.argval if type(step.argval) is tuple else (step.argval,) * 2
            stack[-max(effect, 1) :] = names[-max(effect, 1) :]
        elif step.opname == "MATCH_CLASS":
            found[step.offset] = "isinstance"
        elif step.opname.startswith(_LEAVING):
            stack = []
    return found


def _moved(stack: list[str | None], effect: int) -> list[str | None]:
    return stack[:effect] if effect < 0 else stack + [None] * effect


def claims_ndarray(frame: FrameType) -> bool | None:
    """For the instruction that the frame is at. None if `claims_ndarray_now` must say each time.

    Compiled code that is told so goes on to read a struct that is not there.
    """
    name = name_in_use(frame)
    if (frame.f_globals.get("__name__"), frame.f_code.co_name) in CONVERTERS:
        return None
    if name in _ASKING or _package(frame) in NEVER_READ_THE_STRUCT:
        return True
    return None if name else False


def claims_ndarray_now(frame: FrameType, array: Any) -> bool:
    code, name = frame.f_code, name_in_use(frame)
    if name in _ASKING:
        return not array.ndim  # a converter takes a 0-d array for a number, only by its class
    is_local = name in code.co_varnames or name in code.co_freevars or name in code.co_cellvars
    function = (frame.f_locals if is_local else frame.f_globals).get(name or "")
    return function is isinstance or getattr(function, "func", None) is isinstance  # an alias
