"""Where `auto` work runs. The rules count elements and ops, never seconds or cache hits.

Work is measured in cheap operations on one element, which take the host about as long as moving
one byte to a device and back.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence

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
MAX_CHURN, UNFUSED_OPS, UNFUSED_SIZE_FACTOR = 64, 4096, 32
"""After so many ops planned anew for the same code, so many run at once if they are this small."""


class _Account:
    host_work = 0  # large work done on the host, in all
    small_streak = 0  # small ops on data that was not on the host, since the last large one
    churn = 0  # ops in a row whose plan was new only because their shapes or offsets were
    unfused_ops = 0  # how many more middling host ops go straight to NumPy

    def __init__(self) -> None:
        self.recent_code: deque[tuple[object, ...]] = deque(maxlen=8)


account = _Account()


def note_new_plan(code: tuple[object, ...]) -> None:
    """Planning costs more than fusion saves in a host loop whose shapes change at every turn."""
    if code not in account.recent_code:
        account.recent_code.append(code)
        return
    account.churn += len(code)
    if account.churn >= MAX_CHURN:
        account.churn, account.unfused_ops = 0, UNFUSED_OPS


def forget_churn() -> None:
    account.churn = account.unfused_ops = 0


def is_large(size: int, buffers: Sequence[Buffer]) -> bool:
    """Whether an op is worth deferring for its size alone."""
    if size < settings.min_size:
        return False
    if not account.unfused_ops or size >= UNFUSED_SIZE_FACTOR * settings.min_size:
        return True
    account.unfused_ops -= 1
    return any(buffer.copy for buffer in buffers)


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
    """Where to run work that reads `inputs`, and the rent that its buffers carry afterwards."""
    large = size >= settings.min_size
    if large:
        account.small_streak = 0
    if device is not AUTO:
        return device.accelerator, 0
    target = devices.offload_target(start=False)
    if target is None:
        account.host_work += work if large else 0
        return None, 0
    only_there = there = here = rent = 0
    for buffer in inputs:
        copy = buffer.copy
        if copy is not None and copy.place is target:
            there += buffer.nbytes
            if not large and buffer.state is DEVICE:
                only_there += buffer.nbytes
        elif buffer.state is not UNINITIALIZED:
            here += buffer.nbytes
            rent = max(rent, buffer.rent)
    if not large:
        return target if only_there and 8 * only_there >= here else None, 0
    if 4 * there < here:
        rent += work
        account.host_work += work
        if rent < here or account.host_work < target.backend.compile_cost:
            return None, rent
    account.unfused_ops = 0  # or the next op would fetch the result straight back
    return target, 0


def small_op_stays(away: Sequence[Buffer], moved: int = 0) -> bool:
    """Whether one more small op is cheaper than bringing the buffers `away` to the host."""
    account.small_streak += 1 + moved // BYTES_PER_SMALL_OP
    nbytes = sum([buffer.nbytes for buffer in away if buffer.state is DEVICE])
    return account.small_streak <= PATIENCE + nbytes // BYTES_PER_SMALL_OP
