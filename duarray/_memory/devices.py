"""Device names, and the backends behind them. A backend is loaded when it is first needed."""

from __future__ import annotations

import contextvars
import functools
import importlib
import math
import os
import sys
import weakref
from collections import OrderedDict, deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, final

from duarray._backends import BACKEND_OF_KIND, BUILT_IN, plug_ins
from duarray._errors import BackendUnavailableError
from duarray._native import core
from duarray._settings import settings

if TYPE_CHECKING:
    from duarray.backend import Backend, DeviceInfo, Marker, Queue, Services

on_loss: list[Callable[[Backend, str], Exception]] = []
"""`faults` puts its handler here, since it knows the buffers and they know this module."""


@functools.cache
def services() -> Services:
    from duarray import _events, _threads  # a program with only small arrays needs none of these
    from duarray.backend import Services

    return Services(
        settings.threads,
        _threads.run_together,
        _events.report,
        _events.warn_later,
        _events.show_source,
        core.check_for_ctrl_c,
        lose=lambda backend, cause: on_loss[0](backend, cause),
    )


@final
class Accelerator:
    """One device of one backend, and the buffers on it from least to most recently used."""

    def __init__(self, backend: Backend, index: int, info: DeviceInfo) -> None:
        self.backend, self.index, self.info = backend, index, info
        self.name = f"{backend.kind}:{index}"
        self.float64_rate = backend.float64_rate(index)
        limit = settings.memory_limit
        self.limit = limit.of(info.total_memory) if limit else None
        self.used = 0
        self.residents: OrderedDict[int, weakref.ref[Any]] = OrderedDict()
        self.is_lost = False
        self.default_queue = self.queue = backend.default_queue(index)  # the latter is in use
        self.idle_queues: list[Queue] = []
        self.held: deque[tuple[tuple[Marker, ...], object, int]] = deque()
        """Dropped memory that queued work still uses, and how much of it `used` counts."""


@final
class Device(str):
    """Where an array lives: `auto`, `cpu`, `cuda:N` or `sim:N`. Equal to its name.

    Within `with device:`, this thread's new arrays go to it.
    """

    accelerator: Accelerator | None

    def __new__(cls, name: str) -> Device:
        if not isinstance(name, str):
            raise TypeError(f"a device is a name such as 'cpu' or 'cuda:0', not {name!r}")
        return _devices.get(name) or _find(name)

    def __repr__(self) -> str:
        return f"Device({str(self)!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Device, (str(self),)

    def __enter__(self) -> Device:
        _outer_devices.set((*_outer_devices.get(), current_device.get()))
        current_device.set(self)
        return self

    def __exit__(self, *exception: object) -> None:
        *rest, previous = _outer_devices.get()
        _outer_devices.set(tuple(rest))
        current_device.set(previous)


Device.__module__ = "duarray"
_devices: dict[str, Device] = {}
current_streams = contextvars.ContextVar[Any]("duarray.streams", default=())  # see `streams`
inherited: list[object] = []  # a parent process's allocations, which a child must never free
_backends: dict[str, list[Accelerator] | BackendUnavailableError] = {}


def _register(name: str, accelerator: Accelerator | None) -> Device:
    device = str.__new__(Device, name)
    device.accelerator = accelerator
    return _devices.setdefault(name, device)


AUTO, CPU = _register("auto", None), _register("cpu", None)


def _find(name: str) -> Device:
    kind, colon, number = name.strip().lower().partition(":")
    if kind in ("auto", "cpu") and not colon:
        return _devices[kind]
    backend = BACKEND_OF_KIND.get(kind, kind)
    if (colon and not number.isdecimal()) or kind == "cupy" or not is_backend(backend):
        raise ValueError(
            f"Device not understood: {name!r}. Use 'auto', 'cpu', 'cuda', 'cuda:N' or 'sim:N'."
        )
    found, index = accelerators(backend), int(number or 0)
    if index >= len(found):
        names = ", ".join(accelerator.name for accelerator in found)
        raise BackendUnavailableError(f"There is no device {name!r}. This machine has {names}.")
    return _register(found[index].name, found[index])


def is_backend(name: str) -> bool:
    return name in BUILT_IN or name in plug_ins()


def accelerators(name: str) -> list[Accelerator]:
    """The devices of a backend. If it fails to start, every call raises the same error."""
    if name not in _backends:
        _backends[name] = _start(name)
        _publish()
    found = _backends[name]
    if isinstance(found, BackendUnavailableError):
        raise BackendUnavailableError(*found.args) from found.__cause__
    return found


def _start(name: str) -> list[Accelerator] | BackendUnavailableError:
    try:
        if name in BUILT_IN:
            module, _, attribute = BUILT_IN[name].partition(":")
            backend = getattr(importlib.import_module(module), attribute)(services())
        else:
            backend = plug_ins()[name].load()(services())
        for guard in ("faults", "forking"):  # each installs its handlers
            importlib.import_module(f"duarray._memory.{guard}")
        return [Accelerator(backend, *entry) for entry in enumerate(backend.devices())]
    except BackendUnavailableError as error:
        return error
    except (Exception, SystemExit) as cause:
        failure = BackendUnavailableError(f"The {name} backend failed to load: {cause!r}.")
        failure.__cause__ = cause
        return failure


def started() -> list[Accelerator]:
    """The devices of every backend that is running."""
    return [one for found in _backends.values() if isinstance(found, list) for one in found]


def offload_target(*, start: bool) -> Accelerator | None:
    """The device that `auto` work may go to. Without `start`, only if it is already running."""
    if start:
        start_device()
    return core.the_tape.target


def wake_unasked() -> None:
    """Without a driver, importing CuPy would cost a tenth of a second to learn nothing."""
    from importlib.util import find_spec

    core.the_tape.wake_cost = math.inf
    if settings.backend:
        return
    cuda = importlib.import_module("duarray_cupy")
    if not (cuda.has_driver() and ("cupy" in sys.modules or find_spec("cupy"))):
        core.the_tape.may_start = False
        return
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=cuda.wait_until_awake, after_in_child=_abandon_if_only_woken)
    cuda.wake()


def _abandon_if_only_woken() -> None:
    if not started():  # otherwise `forking` does, once it has seen to the buffers
        abandon_after_fork()


def start_device() -> None:
    name = settings.backend or "cupy"
    with core.lock:
        if name not in _backends and name != "numpy":
            _backends[name] = _start(name)
        _publish()


def _publish() -> None:
    """Tell the core where `auto` work may go."""
    name = settings.backend or "cupy"
    found = None if name == "numpy" else _backends.get(name)
    core.the_tape.aim_at(found[0] if type(found) is list and found else None, bool(started()))
    core.the_tape.may_start = found is None and name != "numpy"


def retire(backend: Backend, reason: str) -> list[Accelerator]:
    """Stop using a backend, whose devices this gives. Work for them now runs on the host."""
    places = [place for place in started() if place.backend is backend]
    for name, found in list(_backends.items()):
        if found == places:
            _backends[name] = BackendUnavailableError(reason)
    for device in _devices.values():
        if device.accelerator in places:
            device.accelerator = None
    _publish()
    return places


def abandon_after_fork() -> None:
    """Make this child process a host-only one: a device context does not survive a fork."""
    places = started()
    for place in places:
        for reference in list(place.residents.values()):
            if (buffer := reference()) is not None:
                inherited.append(buffer.copy)
                buffer.evict()
    inherited.append(places)
    for name in {*_backends, "cupy"}:
        _backends[name] = BackendUnavailableError(
            f"Process {os.getpid()} was forked after its parent had started a device, so it runs "
            "on the host. Use multiprocessing's 'spawn' start method to give it the device."
        )
    for device in _devices.values():
        device.accelerator = None
    _publish()


def check_settings() -> Device:
    """Start what the variables name, so that a mistake shows at import. Gives the device."""
    name = settings.backend
    if name and name != "numpy":
        if not is_backend(name):
            choices = ", ".join(["numpy", *BUILT_IN, *plug_ins()])
            raise ValueError(f"DUARRAY_BACKEND={name!r} is not valid: it accepts {choices}.")
        try:
            accelerators(name)
        except BackendUnavailableError as error:
            raise BackendUnavailableError(
                f"DUARRAY_BACKEND={name} cannot be used. {error} "
                "Set DUARRAY_BACKEND=numpy to run on the CPU."
            ) from error.__cause__
    try:
        return Device(settings.device)
    except (ValueError, BackendUnavailableError) as error:
        raise type(error)(f"DUARRAY_DEVICE={settings.device} cannot be used. {error}") from None


DEFAULT_DEVICE = check_settings()
current_device = contextvars.ContextVar("duarray.device", default=DEFAULT_DEVICE)
PLAIN_DEVICE = CPU if DEFAULT_DEVICE is CPU else AUTO
"""That of the arrays that name none."""
core.use_devices(AUTO, PLAIN_DEVICE, current_device)
_publish()
_outer_devices = contextvars.ContextVar[tuple[Device, ...]]("duarray.outer_devices", default=())
