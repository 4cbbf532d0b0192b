"""Runs a library's entry once both it and duarray are imported, in either order.

Nothing can wait for an explicit call: a Dask worker may first hear of duarray in a chunk that
another sent it, and must know at once how to read that.
"""

from __future__ import annotations

import contextlib
import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from types import ModuleType
from typing import Any

from duarray import _patches
from duarray._interop.libraries import COMPILED, ENTRIES, NOT_WRAPPED
from duarray._settings import settings

_imported_first: dict[str, ModuleType] = {}


def _may_be_wrapped(name: str) -> bool:
    is_listed = name.partition(".")[0] in COMPILED and not name.startswith(NOT_WRAPPED)
    return is_listed and settings.adapt


def _is_compiled(spec: Any) -> bool:
    return isinstance(getattr(spec, "loader", None), ExtensionFileLoader)


def _load(path: str) -> Any:
    importlib.import_module("duarray._namespace")  # first, since it may call `catch_up`
    return importlib.import_module(f"duarray._interop.{path}")


def _run_entry(name: str) -> None:
    path, _, function = ENTRIES[name].partition(":")
    try:
        entry = _load(path)
    except (ImportError, AttributeError) as error:
        from duarray import _events

        _events.warn(f"duarray does not work with this version of {name}: {error}")
        return
    if function:
        # Where a library has moved its internals, it refuses our arrays as an unknown one would.
        with contextlib.suppress(ImportError, AttributeError, TypeError):
            getattr(entry, function)(sys.modules[name])


class _Watcher:
    """An import hook that finds nothing new, but sees some imports finish."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: Any = None
    ) -> ModuleSpec | None:
        is_wanted = name in ENTRIES or (name.startswith("duarray") and _patches.in_force())
        if not is_wanted and not _may_be_wrapped(name):
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]  # an earlier one may be calling us
        searches = [finder.find_spec for finder in later if hasattr(finder, "find_spec")]
        spec = next(filter(None, (search(name, path, target) for search in searches)), None)
        if spec is not None and hasattr(spec.loader, "exec_module"):
            if is_wanted or _is_compiled(spec):
                spec.loader = _Loader(spec)  # type: ignore[assignment]
        return spec


class _Loader:
    """Stands for the module's own loader, until the module begins to run."""

    def __init__(self, spec: Any) -> None:
        self._spec, self._loader = spec, spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_loader"), name)

    def exec_module(self, module: ModuleType) -> None:
        name, self._spec.loader, module.__loader__ = self._spec.name, self._loader, self._loader
        with _patches.lifted() if name.startswith("duarray") else contextlib.nullcontext():
            self._loader.exec_module(module)
        if _is_compiled(self._spec) and _may_be_wrapped(name):
            _load("adapting").wrap_compiled(module, name)
        if name in ENTRIES and name in sys.modules:
            _run_entry(name)


def watch() -> None:
    sys.meta_path.insert(0, _Watcher())
    for name, module in sys.modules.copy().items():
        is_wrapped = _may_be_wrapped(name) and _is_compiled(getattr(module, "__spec__", None))
        if module is not None and (is_wrapped or name in ENTRIES):
            _imported_first[name] = module


def catch_up() -> None:
    """Meet the libraries that were imported before duarray. That loads the engine."""
    modules = _imported_first.copy()
    _imported_first.clear()
    replaced: dict[int, Any] = {}
    for name in modules.keys() - ENTRIES.keys():
        replaced |= _load("adapting").wrap_compiled(modules[name], name)
    if replaced:
        _load("adapting").rebind(replaced)
    for name in filter(modules.__contains__, ENTRIES):
        _run_entry(name)
