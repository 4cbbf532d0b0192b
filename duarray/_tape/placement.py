"""Where `auto` work runs. The rules count elements and ops, never seconds or cache hits.

Work is measured in cheap operations on one element, which take the host about as long as moving
one byte to a device and back.
"""

from __future__ import annotations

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


class _Account:
    host_work = 0  # large work done on the host, in all
    small_streak = 0  # small ops on data that was not on the host, since the last large one


account = _Account()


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
        if buffer.is_current_on(target):
            there += buffer.nbytes
            only_there += buffer.nbytes * (buffer.state is DEVICE)
        elif buffer.state is not UNINITIALIZED:
            here += buffer.nbytes
            rent = max(rent, buffer.rent)
    if not large:
        return target if only_there and 8 * only_there >= here else None, 0
    if 4 * there >= here:
        return target, 0
    rent += work
    account.host_work += work
    if rent >= here and account.host_work >= target.backend.compile_cost:
        return target, 0
    return None, rent


def small_op_stays(away: Sequence[Buffer], moved: int = 0) -> bool:
    """Whether one more small op is cheaper than bringing the buffers `away` to the host."""
    account.small_streak += 1 + moved // BYTES_PER_SMALL_OP
    nbytes = sum([buffer.nbytes for buffer in away if buffer.state is DEVICE])
    return account.small_streak <= PATIENCE + nbytes // BYTES_PER_SMALL_OP
