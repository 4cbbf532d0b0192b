"""`x.flags` for a numeric array."""

from __future__ import annotations

from typing import Any

from duarray._array.array import change_layout, duarray, owner_of
from duarray._memory import sharing

_SHORT = {
    "C": "c_contiguous",
    "F": "f_contiguous",
    "O": "owndata",
    "W": "writeable",
    "A": "aligned",
}
_SHORT |= {"X": "writebackifcopy", "B": "behaved", "CA": "carray", "FA": "farray"}
_BITS = {"c_contiguous": 1, "f_contiguous": 2, "owndata": 4, "aligned": 0x100, "writeable": 0x400}


def may_become_writeable(array: duarray) -> bool:
    if array._writeable:
        return True
    lent, owner = sharing.lender(array._buffer), owner_of(array)
    if lent is not None and lent.base is not None and not lent.flags.writeable:
        try:
            lent.view().flags.writeable = True  # NumPy knows whether that memory allows it
        except ValueError:
            return False
    return owner is array or owner.flags.writeable


def export_may_become_writeable(array: duarray) -> bool:
    """A real view of it follows the owner's flag, as any view does."""
    return (array._writeable or owner_of(array) is not array) and may_become_writeable(array)


class Flags:
    __slots__ = ("_array",)
    writebackifcopy = False

    def __init__(self, array: duarray) -> None:
        self._array = array

    @property
    def aligned(self) -> bool:
        return self._array._is_numeric or self._array._real.flags.aligned

    @aligned.setter
    def aligned(self, value: Any) -> None:
        self._array.setflags(align=value)

    @property
    def c_contiguous(self) -> bool:
        return self._array._is_contiguous(fortran=False)

    @property
    def f_contiguous(self) -> bool:
        return self._array._is_contiguous(fortran=True)

    @property
    def owndata(self) -> bool:
        return self._array.base is None

    @property
    def writeable(self) -> bool:
        return self._array._writeable

    @writeable.setter
    def writeable(self, value: Any) -> None:
        array = self._array
        if value and not may_become_writeable(array):
            raise ValueError("cannot set WRITEABLE flag to True of this array")
        change_layout(array, array._layout.with_writeable(bool(value)))

    contiguous, fortran, behaved = c_contiguous, f_contiguous, writeable

    @property
    def forc(self) -> bool:
        return self.c_contiguous or self.f_contiguous

    @property
    def fnc(self) -> bool:
        return self.f_contiguous and not self.c_contiguous

    @property
    def carray(self) -> bool:
        return self.writeable and self.c_contiguous

    @property
    def farray(self) -> bool:
        return not self.c_contiguous

    @property
    def num(self) -> int:
        return sum([bit for name, bit in _BITS.items() if getattr(self, name)])

    def _name(self, key: Any) -> str:
        name = _SHORT.get(key) or (key.lower() if isinstance(key, str) and key.isupper() else "_")
        if name.startswith("_") or name == "num" or not hasattr(self, name):
            raise KeyError("Unknown flag")
        return name

    def __getitem__(self, key: Any) -> bool:
        return bool(getattr(self, self._name(key)))

    def __setitem__(self, key: Any, value: Any) -> None:
        if self._name(key) not in ("writeable", "aligned"):
            raise KeyError("Unknown flag")
        setattr(self, self._name(key), value)

    def __eq__(self, other: Any) -> bool:
        return bool(self.num == getattr(other, "num", None))

    __hash__ = None  # type: ignore[assignment]

    def __repr__(self) -> str:
        names = (
            "c_contiguous",
            "f_contiguous",
            "owndata",
            "writeable",
            "aligned",
            "writebackifcopy",
        )
        return "".join([f"  {name.upper()} : {getattr(self, name)}\n" for name in names])
