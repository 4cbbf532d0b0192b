"""Where `auto` work runs. The rules count elements and ops, never seconds or cache hits.

Work is measured in cheap operations on one element, which take the host about as long as moving
one byte to a device and back.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence

from duarray import _events
from duarray._memory import devices
from duarray._memory.buffer import DEVICE, UNINITIALIZED, Buffer
from duarray._memory.devices import AUTO, Accelerator, Device
from duarray._settings import settings

START_COST = 1_000_000_000
"""The work that a program does on the host before a GPU is looked for."""
PATIENCE = 64
"""Small ops in a row that stay with pending or device data, however little of it there is."""
BYTES_PER_SMALL_OP = 200_000
"""The download that takes as long as one small op on a device."""
MAX_CHURN = 64
"""Ops in a row that are planned anew for the same code before the host stops fusing."""
SAMPLED_KERNELS, WORTHWHILE_BYTES = 12, 32 << 20
"""It also stops after so many kernels whose ops handled fewer bytes than this on average."""
MIDDLING, UNFUSED_OPS = 32, 2048
"""Then so many ops run at once. Both count in multiples of the least size that is deferred."""


class _Account:
    host_work = 0  # large work done on the host, in all
    small_streak = 0  # small ops on data that was not on the host, since the last large one
    churn = 0  # ops in a row whose plan was new only because their shapes or offsets were
    kernels = kernel_bytes = 0  # of the sample of host kernels that is being taken
    unfused_ops = 0  # how many more middling host ops go straight to NumPy

    def __init__(self) -> None:
        self.recent_code: deque[tuple[object, ...]] = deque(maxlen=8)


account = _Account()


def is_middling(size: int) -> bool:
    return size < MIDDLING * settings.min_size


def note_new_plan(code: tuple[object, ...]) -> None:
    """Planning costs more than fusion saves in a host loop whose shapes keep changing."""
    if code not in account.recent_code:
        account.recent_code.append(code)
        return
    account.churn += len(code)
    if account.churn >= MAX_CHURN:
        account.churn, account.unfused_ops = 0, MIDDLING * UNFUSED_OPS  # finding out is costly


def note_host_kernel(size: int, nbytes: int) -> None:
    """So does a flush for a few ops on arrays that NumPy would find in the cache anyway."""
    account.kernels += 1
    account.kernel_bytes += nbytes if is_middling(size) else SAMPLED_KERNELS * WORTHWHILE_BYTES
    if account.kernels == SAMPLED_KERNELS:
        if account.kernel_bytes < SAMPLED_KERNELS * WORTHWHILE_BYTES and not _events.listeners:
            account.unfused_ops = UNFUSED_OPS
        account.kernels = account.kernel_bytes = 0


def note_unfused_op(size: int, cost: int) -> None:
    account.host_work += size * cost
    account.unfused_ops = max(account.unfused_ops - max(size // settings.min_size, 1), 0)


def fuse_again() -> None:
    account.churn = account.kernels = account.kernel_bytes = account.unfused_ops = 0


def target_for(device: Device) -> Accelerator | None:
    """The accelerator that work on `device` may use. Starts one if the host work has paid for it.

    It is asked before planning: a plan that changed sides halfway would upload its temporaries.
    """
    if device is not AUTO:
        return device.accelerator
    return devices.offload_target(start=account.host_work >= START_COST)


def choose(
    device: Device, inputs: Sequence[Buffer], size: int, work: int
) -> tuple[Accelerator | None, int]:
    """Where to run work that reads `inputs`, and the host work that its buffers then carry."""
    large = size >= settings.min_size
    if large:
        account.small_streak = 0
    if device is not AUTO:
        return device.accelerator, 0
    target = devices.offload_target(start=False)
    if target is None:
        account.host_work += work if large else 0
        return None, 0
    only_there = there = here = host_work = 0
    for buffer in inputs:
        copy = buffer.copy
        if copy is not None and copy.place is target:
            there += buffer.nbytes
            if not large and buffer.state is DEVICE:
                only_there += buffer.nbytes
        elif buffer.state is not UNINITIALIZED:
            here += buffer.nbytes
            host_work = max(host_work, buffer.host_work)
    if not large:
        return target if only_there and 8 * only_there >= here else None, 0
    if 4 * there < here:
        host_work += work
        account.host_work += work
        if host_work < here or account.host_work < target.backend.compile_cost:
            return None, host_work
    account.kernels = account.kernel_bytes = 0
    return target, 0


def small_op_stays(away: Sequence[Buffer], moved: int = 0) -> bool:
    """Whether one more small op is cheaper than bringing the buffers `away` to the host."""
    account.small_streak += 1 + moved // BYTES_PER_SMALL_OP
    nbytes = sum([buffer.nbytes for buffer in away if buffer.state is DEVICE])
    return account.small_streak <= PATIENCE + nbytes // BYTES_PER_SMALL_OP
