# What Python uses of the core. `make lint` checks that each name exists in the built module.

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from threading import RLock
from typing import Any, ClassVar, Never, Self, TypeVar, final, overload, type_check_only

import numpy
from numpy.typing import NDArray

from duarray._intent import Intent, SyncState
from duarray._layout import Layout
from duarray._memory.devices import Accelerator, Device
from duarray._tape.modes import ErrorModes

_T = TypeVar("_T")

# cache.pxi

caches: dict[str, Cache]

@final
class Cache:
    capacity: int
    @property
    def misses(self) -> int: ...
    def __new__(cls, name: str, capacity: int) -> Self: ...
    def __len__(self) -> int: ...
    def get(self, key: object) -> Any: ...
    def put(self, key: object, value: _T, weight: int = 1) -> _T: ...
    def clear(self) -> None: ...

# guards.pxi. To a type checker a traced integer is an `int`.

def example(number: _T) -> _T: ...
def trace_scratch() -> dict[Any, Any] | None: ...

@final
class Numbers:
    def __len__(self) -> int: ...
    def tolist(self) -> list[int]: ...

@final
class Variants:
    def __new__(cls, capacity: int = 16) -> Self: ...
    def __len__(self) -> int: ...
    def find(self, inputs: Sequence[int]) -> tuple[Any, Numbers] | None: ...
    def add(
        self,
        inputs: list[int],
        function: Callable[[list[int]], tuple[_T, Sequence[int]]],
        traced: bool = True,
    ) -> tuple[_T, Numbers]: ...

# interrupts.pxi

lock: RLock

class AbandonedError(Exception): ...

def check_for_ctrl_c() -> None: ...

# blocks.pxi and buffer.pxi

@final
class Block:
    lender: Any
    def is_ours_alone(self) -> bool: ...

@final
class Account:
    work: float
    gain: float
    era: int
    saving: float
    def note_run(self, work: float) -> None: ...

@final
class Claim:
    def __new__(cls, buffers: Iterable[Buffer | None]) -> Claim: ...
    def __enter__(self) -> None: ...
    def __exit__(self, *exception: object) -> None: ...

@final
class DeviceCopy:
    place: Accelerator
    memory: Any
    nbytes: int
    traffic: Any
    def __new__(cls, place: Accelerator, memory: Any, nbytes: int) -> Self: ...

def allocate(place: Accelerator, nbytes: int, keep: Container[Any] = ()) -> DeviceCopy: ...

@final
class Buffer:
    block: Block | None
    nbytes: int
    leases: int
    writing_leases: int
    is_borrowed: bool
    is_addressed: bool
    is_anchored: bool
    postponed: bool
    device: Device
    copy: DeviceCopy | None
    hook: Any
    finding: Any
    host_work: float
    maker: Account | None
    watch: Any
    shared_at: Any
    repeated_uploads: int
    state: SyncState
    host: NDArray[numpy.uint8] | None
    def __init__(self, nbytes: int, device: Device) -> None: ...
    @property
    def has_aliases(self) -> bool: ...
    def is_shared(self) -> bool: ...
    def is_pending(self, readers_too: bool) -> bool: ...
    def is_current_on(self, place: Accelerator | None) -> bool: ...
    def acquire(
        self, place: Accelerator | None, intent: Intent, keep: Container[Any] = ()
    ) -> Any: ...
    def settle_in(self, copy: DeviceCopy) -> None: ...
    def replace(self, place: Accelerator | None, memory: Any) -> None: ...
    def evict(self) -> None: ...

# array.pxi

@final
class duarray:  # noqa: N801 - named like ndarray
    _buffer: Buffer
    _real: Any
    _base: duarray | None
    _stays_array: bool
    _writeable: bool
    _is_numeric: bool
    _is_at_hand: bool
    _layout: Layout
    __hash__: ClassVar[None]  # type: ignore[assignment]
    def __init__(self, *args: Never, **options: Never) -> None: ...
    def _is_contiguous(self, fortran: bool) -> bool: ...
    def _note_address(self) -> None: ...
    def _become(self, other: duarray) -> None: ...
    @type_check_only
    def __getattr__(self, name: str) -> Any: ...
    @type_check_only
    def __setattr__(self, name: str, value: Any, /) -> None: ...
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[Any]: ...
    def __getitem__(self, key: Any, /) -> Any: ...
    def __setitem__(self, key: Any, value: Any, /) -> None: ...
    def __contains__(self, value: Any, /) -> bool: ...
    def __bool__(self) -> bool: ...
    def __int__(self) -> int: ...
    def __float__(self) -> float: ...
    def __index__(self) -> int: ...
    def __neg__(self) -> Any: ...
    def __pos__(self) -> Any: ...
    def __abs__(self) -> Any: ...
    def __invert__(self) -> Any: ...
    def __eq__(self, other: Any, /) -> Any: ...
    def __ne__(self, other: Any, /) -> Any: ...
    def __lt__(self, other: Any, /) -> Any: ...
    def __le__(self, other: Any, /) -> Any: ...
    def __gt__(self, other: Any, /) -> Any: ...
    def __ge__(self, other: Any, /) -> Any: ...
    def __add__(self, other: Any, /) -> Any: ...
    def __radd__(self, other: Any, /) -> Any: ...
    def __sub__(self, other: Any, /) -> Any: ...
    def __rsub__(self, other: Any, /) -> Any: ...
    def __mul__(self, other: Any, /) -> Any: ...
    def __rmul__(self, other: Any, /) -> Any: ...
    def __truediv__(self, other: Any, /) -> Any: ...
    def __rtruediv__(self, other: Any, /) -> Any: ...
    def __floordiv__(self, other: Any, /) -> Any: ...
    def __rfloordiv__(self, other: Any, /) -> Any: ...
    def __mod__(self, other: Any, /) -> Any: ...
    def __rmod__(self, other: Any, /) -> Any: ...
    def __pow__(self, other: Any, mod: None = None, /) -> Any: ...
    def __rpow__(self, other: Any, mod: None = None, /) -> Any: ...
    def __matmul__(self, other: Any, /) -> Any: ...
    def __rmatmul__(self, other: Any, /) -> Any: ...
    def __and__(self, other: Any, /) -> Any: ...
    def __rand__(self, other: Any, /) -> Any: ...
    def __or__(self, other: Any, /) -> Any: ...
    def __ror__(self, other: Any, /) -> Any: ...
    def __xor__(self, other: Any, /) -> Any: ...
    def __rxor__(self, other: Any, /) -> Any: ...
    def __lshift__(self, other: Any, /) -> Any: ...
    def __rlshift__(self, other: Any, /) -> Any: ...
    def __rshift__(self, other: Any, /) -> Any: ...
    def __rrshift__(self, other: Any, /) -> Any: ...

def printable(array: duarray) -> Any: ...
def managed(buffer: Buffer, layout: Layout) -> duarray: ...
def add_members(members: dict[str, Any], converters: dict[str, Any] | None = None) -> None: ...

# sharing.pxi

@final
class Lease:
    was_viewed: bool

@final
class Span:
    base: NDArray[Any]
    offset: int
    def __new__(cls, real: NDArray[Any]) -> Self: ...

def export(array: duarray, writeable: bool, for_values: bool = False) -> NDArray[Any]: ...
def lease_under(real: object) -> Lease | None: ...
def holding(real: NDArray[Any]) -> duarray: ...
def wrap(real: NDArray[Any], device: Device | None = None) -> duarray: ...

# tape.pxi

listeners: list[Any]
held_warnings: dict[Any, Any]
the_tape: Tape

@final
class Tape:
    entries: list[Entry]
    limit: int
    observations: int
    target: Accelerator | None
    may_start: bool
    host_work: float
    small_streak: int
    max_entries: int
    first_limit: int
    patience: int
    max_retained_bytes: int
    long_pass: int
    function_size: int
    one_pass_size: int
    wake_cost: float
    start_cost: float
    load_cost: float
    kernel_cost: float
    plan_cost: float
    function_cost: float
    thread_work: float
    longest_formula: int
    threads: int
    on_hit: Callable[[Batch, Plan, Numbers], object] | None
    def aim_at(self, target: Accelerator | None, has_devices: bool) -> None: ...

@final
class Form:
    kind: int
    rank: int
    fresh: bool
    op: Any
    axes: Any
    device: Device
    modes: ErrorModes
    line: Any
    loop: tuple[numpy.dtype[Any], ...]
    dtypes: tuple[Any, ...]

@final
class Entry:
    form: Form
    target: Buffer
    operands: tuple[Any, ...]
    size: int

def use_devices(auto: Device, plain: Device, current: ContextVar[Device]) -> None: ...
def is_host_only(device: Device) -> bool: ...
def current_modes() -> ErrorModes: ...
def small_op_stays(away_bytes: int, moved: int = 0) -> bool: ...
def should_defer(
    size: int, device: Device, reads: Iterable[Buffer | None], target: Buffer | None = None
) -> bool: ...
def append(
    kind: int,
    op: object,
    shape: Sequence[int],
    axes: object,
    dtypes: Iterable[numpy.dtype[Any] | None],
    loop: Iterable[numpy.dtype[Any] | None],
    fresh: bool,
    device: Device,
    target: Buffer,
    operands: tuple[Any, ...],
    numbers: list[int],
    unless_shared: bool = False,
) -> bool: ...

# sites.pxi

def is_library(filename: str) -> bool: ...
def warn_of(flags: int, name: str, entry: Entry | None) -> None: ...

# tiles/program.pxi

@final
class TileProgram:
    on_work: Callable[[TileProgram, int], bool] | None
    names_lines: bool
    def __new__(cls, *tables: Any) -> Self: ...
    def __call__(
        self, memories: Sequence[Any], scalars: Sequence[Any], numbers: Sequence[int]
    ) -> None: ...
    def use_compiled(self, place: int, address: int, lanes: int) -> None: ...
    def positions(self, place: int) -> int: ...

# driver.pxi

class DriverLaunch:
    is_direct: bool
    def __init__(
        self,
        entry: int,
        function: int,
        stream: int,
        threads: int,
        arrays: Sequence[int],
        fixed: Sequence[int],
        scalars: Sequence[Any],
        numbers: Sequence[int],
    ) -> None: ...
    def __call__(
        self, memories: Sequence[Any], scalars: Sequence[Any], numbers: Sequence[int] = ()
    ) -> None: ...
    def send(self) -> int: ...

# shortcuts/products.pxi

def total_on_device(first: object, second: object) -> Any: ...

# shortcuts/rearranging.pxi

@overload
def copy_on_host(real: NDArray[Any], into: None = None) -> duarray: ...
@overload
def copy_on_host(real: NDArray[Any], into: NDArray[Any]) -> NDArray[Any]: ...

# shortcuts/reductions.pxi

def order_of_terms(array: duarray, axes: Iterable[int]) -> str | None: ...

# flush.pxi and launch.pxi

def compute(buffers: Iterable[Buffer], call_operands: Iterable[Buffer] = ()) -> None: ...
def release(buffer: Buffer) -> None: ...
def flush_all() -> None: ...
def make_room() -> None: ...
def mind_memory() -> int: ...
def later_steps() -> list[tuple[Step, tuple[int, ...]]]: ...

@final
class Batch:
    entries: list[Entry]
    buffers: list[Buffer]
    scalars: list[Any]
    alias_pattern: Numbers
    numbers: Numbers
    live: bytes
    request: tuple[Any, ...]

@final
class Step:
    task: Any
    arguments: tuple[tuple[int, Intent, bool], ...]
    launches: dict[Any, Variants]
    account: Account
    def __new__(
        cls, task: Any, start: int, stop: int, launches: dict[Any, Variants], account: Account
    ) -> Self: ...

@final
class Plan:
    steps: tuple[Step, ...]
    kept: tuple[int, ...]
    touched: tuple[int | None, ...]
    def __new__(
        cls,
        steps: tuple[Step, ...],
        kept: tuple[int, ...],
        touched: tuple[int | None, ...],
    ) -> Self: ...

def launch_kernel(
    step: Step,
    place: Accelerator | None,
    buffers: list[Buffer],
    scalars: list[Any],
    launch: Callable[..., Any],
    numbers: Numbers,
) -> Any: ...

# ufuncs.pxi, indexing.pxi, host_calls.pxi, replay.pxi and functions.pxi

class Ufunc:
    _real: numpy.ufunc
    def __new__(cls, real: numpy.ufunc, *details: Any) -> Self: ...
    def __call__(self, /, *args: Any, **options: Any) -> Any: ...

def fits(nbytes: int) -> bool: ...
def power_call(
    dtype: numpy.dtype[Any], exponent: Any, in_place: bool
) -> tuple[numpy.ufunc, numpy.dtype[Any]]: ...
def selects_element(array: duarray, key: Any) -> bool: ...

@final
class Rule:
    def __new__(
        cls,
        sizing: str = "largest",
        readers: int = 0,
        heavy: bool = False,
        for_devices: bool = False,
        stops_early: bool = False,
        converts: bool = False,
        gives_values: bool = False,
        falls_back: bool = False,
        cost: float = 4,
        one_pass: bool = False,
    ) -> Self: ...

def exported_from(real: object) -> duarray | None: ...
def wrapped(result: Any, given: Iterable[Any], reals: Iterable[Any], device: Device) -> Any: ...

@final
class Replayed:
    __wrapped__: Callable[..., Any]
    def __new__(
        cls, function: Callable[..., Any], most_args: int = ..., takes_numbers: bool = False
    ) -> Self: ...
    def __call__(self, *args: Any, **options: Any) -> Any: ...
    def again(
        self, args: Sequence[Any], options: Mapping[str, Any], learning: bool = False
    ) -> Any: ...

class Function:
    __qualname__: str
    _real: Any
    _path: str
    _rule: Rule
    _replayed: Replayed | None
    def __new__(cls, real: Any, path: str, rule: Rule, on_twin: bool = False) -> Self: ...
    def __call__(self, /, *args: Any, **options: Any) -> Any: ...

def make_callable(kind: type, is_method: bool = False) -> None: ...
