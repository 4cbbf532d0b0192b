"""Compiled kernels on disk. The cache is disposable: any fault in it costs only a compile."""

from __future__ import annotations

import contextlib
import hashlib
import os
import tempfile
from pathlib import Path

MAGIC = b"duarray kernel 1\n"
SUFFIX = ".kernel"
MAX_BYTES = 512 << 20
WRITES_BETWEEN_TRIMS = 64


def folder() -> Path:
    """Our own folder inside CuPy's, so that CuPy's files are never touched."""
    root = os.environ.get("CUPY_CACHE_DIR", "").strip() or "~/.cupy/kernel_cache"
    return Path(os.path.expanduser(root), "duarray")


def key_for(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()


def _header(key: str, binary: bytes) -> bytes:
    # The key is in the checksum, so a sound entry under another's name is refused too.
    return MAGIC + hashlib.sha256(key.encode() + binary).digest()


def load(key: str) -> bytes | None:
    path = folder() / (key + SUFFIX)
    try:
        entry = path.read_bytes()
    except (OSError, ValueError):
        return None
    binary = entry[len(MAGIC) + hashlib.sha256().digest_size :]
    if entry != _header(key, binary) + binary:
        return None
    with contextlib.suppress(OSError):
        path.touch()  # trimming drops the entries that have gone unused the longest
    return binary


def store(key: str, binary: bytes) -> None:
    with contextlib.suppress(OSError, ValueError):
        directory = folder()
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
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
            path.unlink(missing_ok=True)
