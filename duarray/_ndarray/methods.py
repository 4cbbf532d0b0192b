"""The methods that change an array's description or its place."""

from __future__ import annotations

import sys
from typing import Any

import numpy

from duarray._array import host_access
from duarray._array.array import change_layout, duarray, export_to_keep, holding, wrap
from duarray._devices import transfers


def setflags(self: duarray, write: Any = None, align: Any = None, uic: Any = None) -> None:
    if not self._is_numeric:
        self._real.setflags(write=write, align=align, uic=uic)
    elif uic:
        raise ValueError("cannot set WRITEBACKIFCOPY flag to True")
    else:
        if write is not None:
            self.flags.writeable = write
        if align is not None and not align:  # kernels take only aligned arrays
            self._become(holding(export_to_keep(self)))
            self.setflags(align=False)


def _holders(self: duarray) -> int:
    return sys.getrefcount(self._buffer if self._is_numeric else self._real)


def resize(self: duarray, *shape: Any, refcheck: bool = True) -> None:
    transfers.synchronize()  # so that the tape holds no reference
    if not self._is_numeric:
        self._become(holding(self._real))  # its fields' buffer now lives only in their views
    if not self.flags.forc:
        raise ValueError("resize only works on single-segment arrays")
    real = host_access.values(self).copy("A")
    real.resize(*shape, refcheck=False)
    if real.nbytes == self.nbytes:
        if self._is_numeric:
            change_layout(self, self._layout.view(real.shape, real.strides))
        else:
            self._real.resize(real.shape, refcheck=False)
        return
    if self.base is not None:
        raise ValueError("cannot resize this array: it does not own its data")
    is_lent = self._is_numeric and self._buffer.is_shared() and self._buffer.is_borrowed
    if refcheck and (is_lent or _holders(self) > _holders(wrap(numpy.empty(0)))):
        raise ValueError(
            "cannot resize an array that references or is referenced\nby another array in this "
            "way.\nUse the np.resize function or refcheck=False"
        )
    self._become(wrap(real, self.device))


MEMBERS = {
    "setflags": setflags,
    "resize": resize,
    "to_device": transfers.to_device,
    "to": transfers.to,
    "cpu": transfers.cpu,
    "cuda": transfers.cuda,
    "pin_memory": transfers.pin_memory,
    "is_pinned": transfers.is_pinned,
    "sync_state": property(transfers.sync_state),
}
