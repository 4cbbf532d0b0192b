"""Where `auto` work runs. The rules count elements and ops, never seconds or cache hits.

Work is measured in cheap operations on one element, which take the host about as long as moving
one byte to a device and back.
"""

from __future__ import annotations

from collections.abc import Sequence

from duarray._intent import DEVICE, UNINITIALIZED
from duarray._memory.devices import AUTO, Accelerator, Device
from duarray._native.core import Account, Buffer
from duarray._native.core import the_tape as tape
from duarray._settings import settings

THREAD_RATE = 1.25e9  # cheap operations in a second, on one of the host's threads
PATIENCE = 16  # work that has lost on a device tries again after so many times its loss
MAX_LOST_RUNS = 8  # a loss counts up to the work of so many
SMALL_TRIPS = 8  # that small work makes to the host, before it is worth a compile
TRIP_BYTES = 16 * settings.min_size  # that take about as long as the wait for them

_era = 0


def forgive_losses() -> None:
    global _era
    _era += 1


def choose(
    device: Device,
    inputs: Sequence[Buffer],
    size: int,
    work: int,
    account: Account | None = None,
    float64_share: float = 0,
    outputs: Sequence[Buffer] = (),
) -> Accelerator | None:
    """Where to run some work. Its buffers are told what they have cost the host.

    `float64_share` is how many operations on float64 a device does for each cheap one.
    """
    large = size >= settings.min_size
    if large:
        tape.small_streak = 0
    if device is not AUTO:
        return device.accelerator
    target = tape.target
    if target is None:
        tape.host_work += work if large else 0
        return None
    only_there = there = here = shared = 0
    host_work = 0.0
    for buffer in inputs:
        copy = buffer.copy
        if copy is not None and copy.place is target:
            there += buffer.nbytes
            if buffer.state is DEVICE:
                only_there += buffer.nbytes
        elif buffer.state is not UNINITIALIZED:
            here += buffer.nbytes
            shared += buffer.nbytes if buffer.is_shared() else 0
            host_work = max(host_work, buffer.host_work)
    account = account or Account()
    if not large:
        if not only_there or 8 * only_there < here:
            return None
        if there <= TRIP_BYTES and account.work < target.backend.compile_cost:
            account.work += target.backend.compile_cost / SMALL_TRIPS
            return None
        return target

    account.saving = 1 - float64_share * THREAD_RATE * settings.threads / target.float64_rate
    saved = work * account.saving - shared / 2  # shared memory is uploaded at every use
    limit = MAX_LOST_RUNS * work + only_there if account.era == _era else 0
    account.gain, account.era = max(account.gain, -limit), _era
    if account.gain + saved < -only_there / 2:  # what leaving the device would download
        account.gain = min(account.gain + only_there / 2 + work / PATIENCE, 0)
        stays, host_work = True, 0
    elif 4 * there < here:
        host_work += saved
        account.work += saved
        stays = host_work < here or max(host_work, account.work) < target.backend.compile_cost
    else:
        stays = False
    for buffer in (*inputs, *outputs):
        buffer.host_work = max(host_work, 0) if stays else 0
    if stays:
        return None
    account.gain -= shared / 2
    account.note_run(work)
    return target
