"""What one tape entry does, apart from which buffers and scalar values it does it to."""

from __future__ import annotations

import enum
import math
from typing import TYPE_CHECKING, Any, NamedTuple, final

from duarray._events import Line
from duarray._layout import DType, Layout, Shape
from duarray.backend import Op

if TYPE_CHECKING:
    from duarray._memory.devices import Device
    from duarray._memory.streams import Choice


class Kind(enum.Enum):
    MAP = "map"  # an elementwise op
    REDUCE = "reduce"  # detail: the axes, which `out` keeps with extent 1
    PRODUCT = "product"  # of two matrices, summed over the last of three axes; it never fuses
    GATHER = "gather"  # detail: (extent, byte stride) for each index operand after the source
    POSITION = "position"  # detail: the stride of the count along each axis
    EMPTY = "empty"
    MASKED_STORE = "masked store"  # made by the planner; detail: (start, stop) on each axis

    __hash__ = object.__hash__  # Enum's own is written in Python


MAP, REDUCE, PRODUCT, GATHER, POSITION, EMPTY, MASKED_STORE = Kind


class Work(NamedTuple):
    """A computation over `shape`. Operands are broadcast to it; None stands for a scalar."""

    kind: Kind
    op: Op | None
    shape: Shape
    operands: tuple[Layout | None, ...]
    loop: tuple[DType, ...]  # what each operand is cast to
    result: DType
    detail: tuple[Any, ...] = ()


@final
class Signature:
    """An entry is `(signature, output buffer, *operand buffers or scalars)`.

    The tape interns signatures, so a tuple of them identifies its structure cheaply.
    """

    __slots__ = ("device", "fresh", "line", "nbytes", "out", "size", "streams", "warns", "work")

    def __init__(
        self,
        work: Work,
        out: Layout,
        fresh: bool,
        device: Device,
        warns: frozenset[str],
        line: Line | None,
        streams: Choice = (),
    ) -> None:
        self.work, self.out, self.device, self.warns, self.line = work, out, device, warns, line
        self.streams = streams
        self.fresh = fresh  # whether the entry creates its output buffer
        self.size, self.nbytes = math.prod(work.shape), out.capacity

    @property
    def context(self) -> tuple[bool, Device, frozenset[str], Line | None, Choice]:
        """The constructor's arguments after `work` and `out`."""
        return self.fresh, self.device, self.warns, self.line, self.streams
