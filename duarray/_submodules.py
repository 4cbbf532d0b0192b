"""Makes NumPy's and SciPy's modules importable under `duarray`, and those that old pickles name."""

from __future__ import annotations

import importlib
import importlib.machinery
import types
from collections.abc import Sequence
from typing import Any

# Format 1 pickled a public function or an exception by the module that defined it.
_MOVED = {
    "duarray._namespace.placement": ("duarray._devices.transfers", "duarray._devices.streams"),
    "duarray._namespace.gpus": ("duarray._devices.properties",),
    "duarray._namespace.fallback": ("duarray._dispatch.fallback",),
    "duarray._namespace.operands": ("duarray._recording.operands",),
    "duarray._dask": (),
    "duarray._dask.chunks": ("duarray._interop.dask.chunks",),
}


def _is_scipys(name: str) -> bool:
    return name.startswith("duarray.scipy.")


def _without_importing(name: str) -> importlib.machinery.ModuleSpec | None:
    """The spec of one of SciPy's modules. Its parents are slow to import, and may not be needed."""
    parent = name.rpartition(".")[0]
    spec = (
        importlib.import_module(parent).__spec__
        if parent == "scipy"
        else _without_importing(parent)
    )
    folders = spec and spec.submodule_search_locations
    return importlib.machinery.PathFinder.find_spec(name, folders) if folders else None


class Finder:
    """Answers `import duarray.x` for a public `numpy.x`, and `duarray.scipy.x` for a `scipy.x`."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: Any = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name in _MOVED:
            return importlib.machinery.ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        if not name.startswith("duarray.") or "._" in name:
            return None
        from importlib.util import find_spec

        try:
            real = (
                _without_importing(name[8:]) if _is_scipys(name) else find_spec(f"numpy.{name[8:]}")
            )
        except (ImportError, AttributeError):
            return None
        if real is None:
            return None
        is_package = real.submodule_search_locations is not None
        return importlib.machinery.ModuleSpec(name, self, is_package=is_package)  # type: ignore[arg-type]

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> None:
        return None

    def exec_module(self, module: types.ModuleType) -> None:
        importlib.import_module("duarray._namespace")
        if module.__name__ in _MOVED:
            for path in reversed(_MOVED[module.__name__]):
                names = vars(importlib.import_module(path))
                vars(module).update({k: v for k, v in names.items() if not k.startswith("_")})
            return
        if _is_scipys(module.__name__):
            mirror = importlib.import_module("duarray._scipy.mirror")
            mirror.populate(vars(module), module.__name__[8:])
            return
        modules = importlib.import_module("duarray._dispatch.modules")
        modules.populate(vars(module), importlib.import_module(f"numpy.{module.__name__[8:]}"))
