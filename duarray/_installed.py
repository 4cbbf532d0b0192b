"""Tells the files of installed libraries from those of the user's own program."""

from __future__ import annotations

import functools
import os
import sys
from pathlib import Path

_PYTHONS_FOLDERS = tuple(  # the standard library, and the commands of installed packages
    [os.path.dirname(path) + os.sep for path in (functools.__file__, sys.executable) if path]
)


@functools.lru_cache(1024)
def is_installed(filename: str) -> bool:
    if filename.startswith(("<frozen ", *_PYTHONS_FOLDERS)):
        return True
    path = Path(filename)
    return any(holds(folder, path) for folder in path.parents)


def holds(folder: Path, path: Path) -> bool:
    """Whether `folder` is one that packages are installed in, and `path` belongs to one."""
    return folder.name in ("site-packages", "dist-packages") or is_recorded(folder, path)


def is_recorded(folder: Path, path: Path) -> bool:
    return path.relative_to(folder).parts[0] in _recorded_in(folder)


@functools.cache
def _recorded_in(folder: Path) -> set[str]:
    """The files and folders that an installer put there, as `pip install --target` does."""
    records = [record.read_text("utf-8") for record in folder.glob("*.dist-info/RECORD")]
    return {line.split(",")[0].split("/")[0] for text in records for line in text.splitlines()}
