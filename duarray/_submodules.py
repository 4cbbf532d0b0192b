"""Makes NumPy's public submodules importable under `duarray`."""

from __future__ import annotations

import importlib
import importlib.machinery
import types
from collections.abc import Sequence
from typing import Any


class Finder:
    """Answers `import duarray.x` where `numpy.x` is public and we have no module of that name."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: Any = None
    ) -> importlib.machinery.ModuleSpec | None:
        if not name.startswith("duarray.") or "._" in name:
            return None
        import importlib.util

        try:
            real = importlib.util.find_spec(f"numpy.{name[8:]}")
        except (ImportError, AttributeError):
            return None
        if real is None:
            return None
        is_package = real.submodule_search_locations is not None
        return importlib.machinery.ModuleSpec(name, self, is_package=is_package)  # type: ignore[arg-type]

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> None:
        return None

    def exec_module(self, module: types.ModuleType) -> None:
        modules = importlib.import_module("duarray._dispatch.modules")
        modules.populate(vars(module), importlib.import_module(f"numpy.{module.__name__[8:]}"))
