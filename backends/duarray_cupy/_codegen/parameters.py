"""A kernel's parameter list: arrays, scalars, and the numbers that the source leaves open."""

from __future__ import annotations

from typing import Any

import numpy

from duarray.backend import Kernel, Scalar

DType = numpy.dtype[Any]

_INTEGERS = {1: "char", 2: "short", 4: "int", 8: "long long"}
_FLOATS = {2: "float", 4: "float", 8: "double"}  # float16 is held as an already rounded float


def value_type(dtype: DType) -> str:
    """The C++ type that holds an element in registers."""
    if dtype.kind in "iu":
        sign = "unsigned " if dtype.kind == "u" else "signed " * (dtype.itemsize == 1)
        return sign + _INTEGERS[dtype.itemsize]
    if dtype.kind == "c":
        return f"complex<{_FLOATS[dtype.itemsize // 2]}>"
    return "bool" if dtype.kind == "b" else _FLOATS[dtype.itemsize]


def stored_type(dtype: DType) -> str:
    """The C++ type of an element in memory."""
    return {"?": "boolean", "e": "half"}.get(dtype.char) or value_type(dtype)


class Parameters:
    def __init__(self, kernel: Kernel, index_format: str) -> None:
        self.needs_workspace = False
        self._written = {store.array for store in kernel.stores}
        self._index_format = index_format
        self._numbers: list[tuple[str, str, int]] = []  # declaration, struct format and value
        self._counts: dict[str, int] = {}
        self._pointers: dict[tuple[int, int, str], str] = {}  # by array, byte offset and type
        self.scalars = [step for step in kernel.steps if type(step) is Scalar]

    def number(self, stem: str, value: int, unsigned: bool = False) -> str:
        """A new parameter, whose value follows from the kernel's numbers."""
        self._counts[stem] = self._counts.get(stem, -1) + 1
        name = f"{stem}{self._counts[stem]}"
        kind, code = ("unsigned", "I") if unsigned else ("index_t", self._index_format)
        self._numbers.append((f"{kind} {name}", code, value))
        return name

    def pointer(self, array: int, offset: int, dtype: DType) -> str:
        """Each access has a pointer of its own, which saves an addition for every element."""
        key = array, offset * dtype.itemsize, stored_type(dtype)
        return self._pointers.setdefault(key, f"p{len(self._pointers)}")

    def scalar(self, step: Scalar) -> str:
        name = f"s{step.slot}"
        if step.dtype.kind == "c":
            return f"{value_type(step.dtype)}({name}_re, {name}_im)"
        return f"value_of({name})" if step.dtype.char in "?e" else name

    def declarations(self) -> list[str]:
        declared = [
            f"{kind}* {name}" if array in self._written else f"const {kind}* __restrict__ {name}"
            for (array, _, kind), name in self._pointers.items()
        ]
        declared += ["unsigned* workspace"] * self.needs_workspace
        for dtype, slot, _ in self.scalars:
            if dtype.kind == "c":
                declared += [f"{_FLOATS[dtype.itemsize // 2]} s{slot}_{p}" for p in ("re", "im")]
            else:
                declared.append(f"{stored_type(dtype)} s{slot}")
        return declared + [declaration for declaration, _, _ in self._numbers]

    def formats(self) -> str:
        """One `struct` code for each parameter."""
        scalars = [{"F": "ff", "D": "dd"}.get(s.dtype.char, s.dtype.char) for s in self.scalars]
        pointers = "P" * (len(self._pointers) + self.needs_workspace)
        return "".join([pointers, *scalars, *[code for _, code, _ in self._numbers]])

    def numbers(self) -> list[int]:
        """Each pointer's offset in bytes, and then the value of each open number."""
        return [offset for _, offset, _ in self._pointers] + [value for *_, value in self._numbers]

    def arrays(self) -> list[int]:
        """That of each pointer."""
        return [array for array, _, _ in self._pointers]
