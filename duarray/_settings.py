"""The DUARRAY_* environment variables, read and checked once at import."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from duarray._cores import usable_cores

T = TypeVar("T")
MAX_THREADS = 1024

_SWITCH = {
    **dict.fromkeys(("1", "true", "on", "yes"), True),
    **dict.fromkeys(("0", "false", "off", "no"), False),
}
_SWITCHES = "1, 0, true, false, on or off"
_UNITS = {"": 1, "b": 1}
for _power, _prefix in enumerate("kmgt", 1):
    _UNITS |= dict.fromkeys((_prefix, f"{_prefix}i", f"{_prefix}ib"), 1024**_power)
    _UNITS[f"{_prefix}b"] = 1000**_power


class MemoryLimit(NamedTuple):
    """A number of bytes, or a share of the device's memory."""

    amount: float
    is_share: bool

    def of(self, total: int) -> int:
        return int(self.amount * total if self.is_share else self.amount)


def _read(name: str, default: T, parse: Callable[[str], T], accepts: str) -> T:
    text = os.environ.get(name, "")
    if not text.strip():
        return default
    try:
        return parse(text.strip().lower())
    except (ValueError, KeyError, OverflowError):
        raise ValueError(f"{name}={text!r} is not valid: it accepts {accepts}.") from None


def _matching(pattern: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(text)
        return text

    return parse


def _whole_number(least: int, most: float = math.inf) -> Callable[[str], int]:
    def parse(text: str) -> int:
        number = float(text)
        if number != int(number) or not least <= number <= most:
            raise ValueError(text)
        return int(number)

    return parse


def parse_memory(text: str) -> MemoryLimit:
    number = text.rstrip("kmgtib% ")
    unit, amount = text[len(number) :].strip(), float(number)
    if unit == "%" and 0 < amount <= 100:
        return MemoryLimit(amount / 100, is_share=True)
    if not 1 <= amount * _UNITS[unit] < math.inf:  # a bare 0.5 is meant as a share
        raise ValueError(text)
    return MemoryLimit(amount * _UNITS[unit], is_share=False)


def _debug_level(text: str) -> int:
    return int(_SWITCH[text]) if text in _SWITCH else _whole_number(0, 3)(text)


class Settings:
    def __init__(self) -> None:
        self.device = _read(
            "DUARRAY_DEVICE",
            "auto",
            _matching(r"auto|cpu|[a-z_]\w*(:\d+)?"),
            "auto, cpu, cuda, cuda:N, sim or sim:N",
        )
        self.backend: str | None = _read(
            "DUARRAY_BACKEND", None, _matching(r"[\w.-]+"), "cupy, numpy, sim or a plug-in's name"
        )
        self.min_size = _read(
            "DUARRAY_MIN_SIZE", 65_536, _whole_number(0), "a number of elements, such as 0 or 1e6"
        )
        is_given = os.environ.get("DUARRAY_MIN_SIZE", "").strip()
        self.fused_size = self.min_size if is_given else 8192  # while no device is running
        self.fallback = _read(
            "DUARRAY_FALLBACK", "allow", _matching("allow|warn|raise"), "allow, warn or raise"
        )
        self.fuse = _read("DUARRAY_FUSE", True, _SWITCH.__getitem__, _SWITCHES)
        self.adapt = _read("DUARRAY_ADAPT", True, _SWITCH.__getitem__, _SWITCHES)
        self.threads: int = _read(
            "DUARRAY_NUM_THREADS", 0, _whole_number(1, MAX_THREADS), "a whole number from 1 to 1024"
        ) or min(usable_cores(), MAX_THREADS)
        self.memory_limit: MemoryLimit | None = _read(
            "DUARRAY_MEMORY_LIMIT", None, parse_memory, "a size such as 1e9, 500MB, 2GiB or 50%"
        )
        self.debug = _read("DUARRAY_DEBUG", 0, _debug_level, "0, 1, 2, 3, on or off")


settings = Settings()
