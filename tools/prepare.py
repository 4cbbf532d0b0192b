"""Make a virtual environment, build the core, and install this checkout with the CUDA that fits.

Usage: prepare.py FOLDER EXTRA. The Makefile runs it; it does nothing when nothing has changed.
"""

import ctypes
import platform
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CUPY_BUILDS = {"cuda12": "cupy-cuda12x", "cuda13": "cupy-cuda13x"}
OLDEST_CARD_FOR_CUDA_13 = (7, 5)
CAPABILITY_ATTRIBUTES = (75, 76)  # the driver's numbers for a card's major and minor version


def driver_and_card():
    """The driver's CUDA version and the first card's compute capability, or None."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    version, major, minor = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    if driver.cuInit(0) or driver.cuDriverGetVersion(ctypes.byref(version)):
        return None
    for value, attribute in zip((major, minor), CAPABILITY_ATTRIBUTES, strict=True):
        if driver.cuDeviceGetAttribute(ctypes.byref(value), attribute, 0):
            return None
    return version.value // 1000, (major.value, minor.value)


def cuda_extra(version, capability):
    if version >= 13 and capability >= OLDEST_CARD_FOR_CUDA_13:
        return "cuda13"
    return "cuda12" if version >= 12 else None


def extras_for(purpose, gpu):
    cuda = gpu and cuda_extra(*gpu)
    if cuda:
        return [purpose, cuda]
    has_wheels = sys.platform == "linux" and platform.machine() in ("x86_64", "aarch64")
    return [purpose, "nvrtc"] if purpose == "test" and has_wheels else [purpose]


def run(command, failure):
    if subprocess.run(command).returncode:
        sys.exit(f"{failure} To use this Python's own packages instead, add VENV= to the command.")


def build_core(python):
    command = [python, "setup.py", "--quiet", "build_ext", "--inplace"]
    if status := subprocess.run(command, cwd=ROOT).returncode:
        sys.exit(status)


def main(folder, purpose):
    if sys.version_info < (3, 11):  # noqa: UP036 - any Python may run this
        sys.exit("duarray needs Python 3.11 or newer. Name one: make PYTHON=python3.12 ...")
    if sys.platform == "win32":
        sys.exit("On Windows this needs WSL. To do without it, see docs/installing.md.")
    import tomllib

    gpu = driver_and_card()
    extras = extras_for(purpose, gpu)
    python, stamp = Path(folder, "bin", "python").absolute(), Path(folder, f"installed-{purpose}")
    project = (ROOT / "pyproject.toml").read_text("utf-8")
    wanted = f"{ROOT}\n{extras}\n{project}"
    if python.exists() and stamp.exists() and stamp.read_text("utf-8") == wanted:
        build_core(python)
        return
    if gpu and not cuda_extra(*gpu):
        print(f"The driver is for CUDA {gpu[0]}, and the GPU needs 12 or newer: using the host.")
    print(f"Installing duarray[{','.join(extras)}] into {folder} ...", flush=True)
    if not python.exists() or not Path(folder, "bin", "pip").exists():
        run([sys.executable, "-m", "venv", folder], f"Could not create {folder}.")
    pip = [python, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    build = CUPY_BUILDS.get(extras[-1].replace("nvrtc", "cuda13"))
    for other in set(CUPY_BUILDS.values()) - {build} if build else ():
        # Two builds of CuPy would share one folder, and neither would work.
        if any(Path(folder).glob(f"lib/*/site-packages/{other.replace('-', '_')}-*")):
            run([*pip, "uninstall", "--yes", other], f"Could not remove {other}.")
    # The build tools stay in the environment, so that an edit to the core needs no network.
    tools = tomllib.loads(project)["build-system"]["requires"]
    run([*pip, "install", *tools], "The install failed.")
    build_core(python)
    checkout = f"{ROOT}[{','.join(extras)}]"
    run([*pip, "install", "--no-build-isolation", "--editable", checkout], "The install failed.")
    stamp.write_text(wanted, "utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
