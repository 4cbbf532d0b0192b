"""`python -m duarray --info`: what was found, and why a GPU is or is not used."""

from __future__ import annotations

import argparse
import importlib.metadata
import os
import platform
import sys

import numpy

from duarray._memory import devices
from duarray._settings import settings
from duarray.backend import BackendUnavailableError


def _version(distribution: str) -> str:
    try:
        return importlib.metadata.version(distribution)
    except importlib.metadata.PackageNotFoundError:
        return "(not installed; running from a checkout)"


def info() -> list[str]:
    lines = [
        f"duarray {_version('duarray')}",
        f"Python {platform.python_version()}, NumPy {numpy.__version__}",
        f"Host threads: {settings.threads}. Work under {settings.min_size:,} elements runs at once.",
    ]
    lines += [
        f"{name}={text}" for name, text in sorted(os.environ.items()) if name.startswith("DUARRAY_")
    ]
    for name in dict.fromkeys(["cupy", settings.backend or "cupy", *devices.plug_ins()]):
        try:
            found = [] if name == "numpy" else devices.accelerators(name)
        except BackendUnavailableError as error:
            lines.append(f"Backend {name} is not usable: {error}")
            continue
        lines += [f"{p.name}: {p.info.name}, {p.info.total_memory / 2**30:.1f} GiB" for p in found]
    if "cupy" in sys.modules:
        lines.append(f"CuPy {getattr(sys.modules['cupy'], '__version__', '(unknown version)')}")
    target = devices.offload_target(start=False)
    if settings.device != "auto":
        lines.append(f"New arrays go to {settings.device}, because DUARRAY_DEVICE says so.")
    elif target is not None:
        lines.append(f"Large work moves to {target.name} once that pays for the transfer.")
    else:
        why = "DUARRAY_BACKEND says so" if settings.backend == "numpy" else "no GPU is usable"
        lines.append(f"All work runs on the host, because {why}.")
    return lines


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m duarray")
    parser.add_argument(
        "--info", action="store_true", required=True, help=__doc__.partition(": ")[2]
    )
    parser.parse_args()
    print("\n".join(info()))


if __name__ == "__main__":
    main()
