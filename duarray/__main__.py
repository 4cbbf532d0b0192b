"""`python -m duarray`: run an unchanged program, or say why a GPU is or is not used."""

from __future__ import annotations

import argparse
import importlib.metadata
import os
import platform
import sys

import numpy

from duarray._backends import plug_ins
from duarray._host.compiler import compiler
from duarray._interop import runner
from duarray._memory import devices
from duarray._settings import settings
from duarray.backend import BackendUnavailableError


def _version(distribution: str) -> str:
    try:
        return importlib.metadata.version(distribution)
    except importlib.metadata.PackageNotFoundError:
        return "(not installed; running from a checkout)"


def _host_compiler() -> str:
    found = compiler()
    if isinstance(found, str):
        return f"The host's kernels are not compiled, and NumPy's loops run them. llvmlite: {found}"
    return f"The host's kernels are compiled for {found.processor} by llvmlite {found.version}."


def info() -> list[str]:
    lines = [
        f"duarray {_version('duarray')}",
        f"Python {platform.python_version()}, NumPy {numpy.__version__}",
        f"Host threads: {settings.threads}. "
        f"Work under {settings.fused_size:,} elements runs at once.",
        _host_compiler(),
    ]
    lines += [
        f"{name}={text}" for name, text in sorted(os.environ.items()) if name.startswith("DUARRAY_")
    ]
    for name in dict.fromkeys(["cupy", settings.backend or "cupy", *plug_ins()]):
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
    parser = argparse.ArgumentParser(
        prog="python -m duarray",
        usage="%(prog)s [--profile] [--scipy] (script | -m module) [argument ...]\n"
        "       %(prog)s --info",
        description="Run an unchanged program, so that its own `import numpy` gives duarray.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "--info", action="store_true", help="say what was found, and why a GPU is or is not used"
    )
    parser.add_argument(
        "--profile", action="store_true", help="print the work done by each line, at exit"
    )
    parser.add_argument(
        "--scipy", action="store_true", help="also make its own `import scipy` give duarray.scipy"
    )
    parser.add_argument("-m", dest="module", metavar="module", help="run a module as a script")
    own, rest = _split(sys.argv[1:])
    options = parser.parse_args(own)
    if options.info == bool(rest or options.module):
        parser.error("give a script, -m and a module, or --info alone")
    if options.info:
        print("\n".join(info()))
        return
    if options.profile:
        runner.profile_until_exit()
    libraries = ("numpy", "scipy") if options.scipy else ("numpy",)
    if options.module:
        runner.run_module(options.module, rest, libraries)
    else:
        runner.run_script(rest[0], rest[1:], libraries)


def _split(arguments: list[str]) -> tuple[list[str], list[str]]:
    """Our options, and the program's arguments, which argparse must not see."""
    for place, argument in enumerate(arguments):
        if argument == "--":
            return arguments[:place], arguments[place + 1 :]
        if argument.startswith("-m") or not argument.startswith("-"):
            end = place + (2 if argument == "-m" else argument.startswith("-m"))
            return arguments[:end], arguments[end:]
    return arguments, []


if __name__ == "__main__":
    main()
