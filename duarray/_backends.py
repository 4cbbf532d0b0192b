"""Where each backend's code is, which can be told without loading the engine."""

from __future__ import annotations

import sys
from types import FrameType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

BUILT_IN = {
    "cupy": "duarray_cupy:start",
    "sim": "duarray_numpy:SimBackend",
    "null": "duarray_numpy:NullBackend",
}
BACKEND_OF_KIND = {"cuda": "cupy"}


def plug_ins() -> dict[str, EntryPoint]:
    from importlib.metadata import entry_points  # slow to import, and rarely needed

    return {entry.name.lower(): entry for entry in entry_points(group="duarray.backends")}


def is_being_imported(backend: str | None, device: str) -> bool:
    """Whether this thread is importing the package of this backend, or of this device's."""
    kind = device.partition(":")[0]
    packages = set()
    for name in {backend or "numpy", BACKEND_OF_KIND.get(kind, kind)} - {"numpy", "auto", "cpu"}:
        if path := BUILT_IN.get(name) or getattr(plug_ins().get(name), "module", None):
            packages.add(path.partition(":")[0].partition(".")[0])
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if frame.f_code.co_name == "<module>" and package in packages:
            return True
        frame = frame.f_back
    return False
