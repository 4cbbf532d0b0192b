"""Registers our arrays with each part of Dask, once both it and duarray are imported.

A worker may first hear of duarray in a chunk that another sent it, and must know at once how to
read that. So no process can be left waiting for an explicit `import duarray.dask`.
"""

from __future__ import annotations

import importlib
import importlib.machinery
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any

_REGISTRATIONS = {"dask": "tasks", "dask.array": "chunks", "distributed": "serializers"}


def _register(name: str) -> None:
    try:
        importlib.import_module(f"{__name__}.{_REGISTRATIONS[name]}")
    except (ImportError, AttributeError) as error:
        from duarray import _events

        _events.warn(f"duarray does not work with this version of {name}: {error}")


class _Watcher:
    """An import hook that finds nothing new, but sees Dask's imports finish."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: Any = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name not in _REGISTRATIONS:
            return None
        others = (finder for finder in sys.meta_path if not isinstance(finder, _Watcher))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is not None and isinstance(spec.loader, importlib.machinery.SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path)
        return spec


class _Loader(importlib.machinery.SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _register(self.name)


def watch() -> None:
    sys.meta_path.insert(0, _Watcher())
    for name in _REGISTRATIONS:
        if sys.modules.get(name) is not None:
            _register(name)
