"""Run the tests with the core under AddressSanitizer and UBSan. The arguments go to pytest.

The checkout is copied to build/sanitize, so that the processes that tests start get that core too.
It needs Linux and GCC.
"""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from prepare import ROOT

COPY = ROOT / "build" / "sanitize"
REPORTS = COPY / "reports"
FOLDERS = ("backends", "benchmarks", "docs", "duarray", "tests", "tools")
FILES = ("LICENSE", "Makefile", "README.md", "pyproject.toml", "setup.py")
SANITIZERS = "-fsanitize=address,undefined"
ADDRESS_OPTIONS = (
    "detect_leaks=0",  # Python frees little at exit
    "allocator_may_return_null=1",  # tests ask for more memory than there is
    "quarantine_size_mb=32",  # the usual 256 would fill the tests' small Dask workers
)


def copy_checkout():
    for stale in [*COPY.rglob("*.py"), *REPORTS.glob("*")]:
        stale.unlink()
    built = shutil.ignore_patterns("*.so", "__pycache__")
    for name in FOLDERS:
        shutil.copytree(ROOT / name, COPY / name, ignore=built, dirs_exist_ok=True)
    for name in FILES:
        shutil.copy(ROOT / name, COPY)
    REPORTS.mkdir(exist_ok=True)


def library(name):
    return subprocess.check_output(["gcc", f"-print-file-name={name}"], text=True).strip()


def python(*arguments, **variables):
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=COPY, env=os.environ | variables).returncode


def main(arguments):
    if sys.platform != "linux" or not shutil.which("gcc") or library("libasan.so") == "libasan.so":
        sys.exit("This needs Linux, and gcc with its sanitizers: install gcc and libasan.")
    copy_checkout()
    # Python's own flags may make signed overflow wrap, which would hide it from UBSan.
    flags = f"-O1 -g -fno-omit-frame-pointer -fno-wrapv {SANITIZERS}"
    build = ("setup.py", "--quiet", "build_ext", "--inplace")
    if status := python(*build, CC="gcc", CFLAGS=flags, LDFLAGS=f"{SANITIZERS} -static-libubsan"):
        return status
    # Under AddressSanitizer, NVRTC no longer finds the libraries that lie beside it.
    folders = [*Path(sysconfig.get_path("platlib")).glob("nvidia/*/lib")]
    folders += filter(None, [os.environ.get("LD_LIBRARY_PATH")])
    status = python(
        *("-m", "pytest", "--timeout=1200", *(arguments or ["--numprocesses=auto"])),
        PYTHONMALLOC="malloc",
        LD_LIBRARY_PATH=os.pathsep.join(map(str, folders)),
        # Without the C++ library, the first exception in any extension would abort.
        LD_PRELOAD=f"{library('libasan.so')} {library('libstdc++.so')}",
        ASAN_OPTIONS=":".join([*ADDRESS_OPTIONS, f"log_path='{REPORTS}/address'"]),
        UBSAN_OPTIONS=f"print_stacktrace=1:log_path='{REPORTS}/undefined'",
    )
    # From files, since pytest hides what a passing test prints and loses what a crash does.
    reports = [path.read_text(errors="replace") for path in sorted(REPORTS.iterdir())]
    findings = [text for text in reports if "ERROR:" in text or "runtime error:" in text]
    print(*findings, f"Processes in which a sanitizer found a fault: {len(findings)}", sep="\n")
    return status or int(bool(findings))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
