"""Compiled kernels on disk. The cache is disposable: any fault in it costs only a compile."""

from __future__ import annotations

import contextlib
import hashlib
import os
import stat
import tempfile
from pathlib import Path

MAGIC = b"duarray kernel 1\n"
SUFFIX = ".kernel"
MAX_BYTES = 512 << 20
WRITES_BETWEEN_TRIMS = 64


def folder() -> Path:
    """Our own folder inside CuPy's, so that CuPy's files are never touched."""
    root = os.environ.get("CUPY_CACHE_DIR", "").strip() or "~/.cupy/kernel_cache"
    expanded = os.path.expanduser(root)
    if expanded.startswith("~/"):
        raise FileNotFoundError("this user has no home folder")
    return Path(expanded, "duarray")


def make_private(directory: Path) -> None:
    """Create the folder. `mkdir` alone would leave the parents that it makes open to others."""
    for path in (*reversed(directory.parents), directory):
        if not path.is_dir():
            path.mkdir(mode=0o700, exist_ok=True)


def key_for(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()


def _header(key: str, binary: bytes) -> bytes:
    # The key is in the checksum, so a sound entry under another's name is refused too.
    return MAGIC + hashlib.sha256(key.encode() + binary).digest()


def _is_trusted(status: os.stat_result) -> bool:
    """Anyone can compute a checksum, so another user's entry is not taken for our code."""
    if not stat.S_ISREG(status.st_mode) or status.st_size > MAX_BYTES:
        return False
    return not hasattr(os, "geteuid") or status.st_uid in (0, os.geteuid())


def _open_at_once(path: str, flags: int) -> int:
    return os.open(path, flags | getattr(os, "O_NONBLOCK", 0))  # a pipe would wait for a writer


def load(key: str) -> bytes | None:
    try:
        path = folder() / (key + SUFFIX)
        with open(path, "rb", opener=_open_at_once) as file:
            entry = file.read() if _is_trusted(os.fstat(file.fileno())) else b""
    except (OSError, ValueError):
        return None
    binary = entry[len(MAGIC) + hashlib.sha256().digest_size :]
    if entry != _header(key, binary) + binary:
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # trimming drops the entries that have gone unused the longest
    return binary


def store(key: str, binary: bytes) -> None:
    with contextlib.suppress(OSError, ValueError):
        directory = folder()
        make_private(directory)
        descriptor, temporary = tempfile.mkstemp(SUFFIX, "partial-", directory)
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(_header(key, binary) + binary)
            os.replace(temporary, directory / (key + SUFFIX))
        except BaseException:
            os.unlink(temporary)
            raise
        if int(key, 16) % WRITES_BETWEEN_TRIMS == 0:  # needs no counter shared among processes
            trim(MAX_BYTES)


def trim(limit: int) -> None:
    entries = []
    for path in folder().glob(f"*{SUFFIX}"):
        with contextlib.suppress(OSError):  # another process may be trimming too
            status = path.stat()
            entries.append((status.st_mtime, status.st_size, path))
    total = 0
    for _, size, path in sorted(entries, reverse=True):
        total += size
        if total > limit:
            with contextlib.suppress(OSError):
                path.unlink()
