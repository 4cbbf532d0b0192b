"""Build the distributions, and try them as users get them, outside the checkout.

Two fresh environments are made. The oldest Python that we claim gets one wheel, first with the
oldest NumPy and CuPy for CUDA 12, and then with the newest NumPy. The newest Python that can be had
gets the repository by its git URL, and then the sdist.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from prepare import ROOT, driver_and_card

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
OLDEST_PYTHON = tuple(map(int, PROJECT["requires-python"].removeprefix(">=").split(".")))
OLDEST_NUMPY = PROJECT["dependencies"][0].replace(">=", "==") + ".0"
TEST_TOOLS = ["pytest", "pytest-timeout", "hypothesis"]
CORE_TESTS = "array_type behaviour buffer counts fallback namespace programs reductions sharing"
PROBE = """
import importlib.metadata, pathlib, sys, duarray
package = pathlib.Path(duarray.__file__).parent
assert package.is_relative_to(sys.prefix), package
for name in "py.typed __init__.pyi lib/npyio.pyi ../duarray_cupy/include/reduce.cuh".split():
    assert (package / name).exists(), name
assert (package / "_native" / "core.pyi").exists() and not [*package.rglob("*.pxi")]
(entry,) = importlib.metadata.entry_points(group="dask.sizeof", name="duarray")
assert callable(entry.load())
"""


def run(*command, folder, **variables):
    environment = {
        k: v for k, v in os.environ.items() if not k.startswith(("DUARRAY_", "PYTHONPATH"))
    }
    environment |= variables
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{done.stdout}{done.stderr}\nThis failed: {' '.join(map(str, command))}")
    return done.stdout


def pythons():
    """The interpreters on the path or kept by pyenv, by version, of those that we support."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    candidates = [*pyenv.glob("versions/3.*/bin/python3")]
    candidates += filter(None, [shutil.which(f"python3.{minor}") for minor in range(11, 30)])
    found = {}
    for python in [*candidates, sys.executable]:
        said = subprocess.run([python, "--version"], capture_output=True, text=True).stdout
        if release := re.fullmatch(r"Python (\d+)\.(\d+)\.\d+\s*", said):
            found[int(release[1]), int(release[2])] = python
    return {version: python for version, python in found.items() if version >= OLDEST_PYTHON}


class Environment:
    def __init__(self, python, folder):
        self.folder, self.python = folder, folder / "venv" / "bin" / "python"
        folder.mkdir()
        run(python, "-m", "venv", "--without-pip", "venv", folder=folder)
        shutil.copy(ROOT / "docs" / "examples" / "diffusion.py", folder)
        # Beside the checkout's own package, the tests would import that and not what is installed.
        shutil.copy(ROOT / "pyproject.toml", folder)
        for name in ("benchmarks", "tests", "tools"):
            shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("*.pyc"))

    def pip(self, *arguments, **variables):
        pip = sys.executable, "-m", "pip", "--python", self.python
        run(*pip, *arguments, folder=self.folder, **variables)

    def run(self, *arguments):
        return run(self.python, *arguments, folder=self.folder)

    def try_install(self, label, url, *others, **variables):
        self.pip("uninstall", "--yes", "duarray")
        demo = PROJECT["optional-dependencies"]["demo"]
        self.pip("install", "--no-compile", url, *demo, *others, **variables)
        self.run("-c", PROBE)
        (self.folder / "diffusion.png").unlink(missing_ok=True)
        self.run("diffusion.py", "--steps=4")
        assert (self.folder / "diffusion.png").exists()
        info = self.run("-m", "duarray", "--info")
        print(f"From {label}, the demo runs:\n{info}", flush=True)
        return info

    def test(self, names=CORE_TESTS):
        patterns = [f"tests/*/test_{name}.py" for name in names.split()]
        files = [path for pattern in patterns for path in self.folder.glob(pattern)]
        outcome = self.run("-m", "pytest", "-q", *files).splitlines()[-1]
        numpy = self.run("-c", "import numpy; print(numpy.__version__, end='')")
        print(f"Core tests, {self.folder.name} Python, NumPy {numpy}: {outcome}", flush=True)


def check_oldest(python, work, sdist):
    environment = Environment(python, work / "oldest")
    environment.pip("wheel", "--no-deps", "--no-cache-dir", "--wheel-dir", work, sdist)
    (wheel,) = work.glob("*.whl")
    others = [OLDEST_NUMPY, "cupy-cuda12x", *TEST_TOOLS]
    info = environment.try_install("the wheel, with CuPy", wheel.as_uri(), *others)
    if driver_and_card() is None:
        assert "\nCuPy " in info and "All work runs on the host" in info
    environment.test()
    environment.pip("install", "--no-compile", "--upgrade", "numpy")
    environment.test("array_type behaviour")


def check_newest(python, work, sdist):
    environment = Environment(python, work / "newest")
    # The sdist's build has the usual flags, and takes several times as long.
    environment.try_install("the last commit's git URL", f"git+{ROOT.as_uri()}", CFLAGS="-O0 -g0")
    environment.try_install("the sdist", sdist.as_uri(), *TEST_TOOLS)
    environment.test()


def main():
    found = pythons()
    if OLDEST_PYTHON not in found:
        sys.exit("This needs Python {}.{}, on the path or in pyenv.".format(*OLDEST_PYTHON))
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor() as pool:
        work = Path(name)
        run(sys.executable, "-m", "build", "--sdist", "--outdir", work, ROOT, folder=work)
        (sdist,) = work.glob("*.tar.gz")
        checks = [
            pool.submit(check_oldest, found[OLDEST_PYTHON], work, sdist),
            pool.submit(check_newest, found[max(found)], work, sdist),
        ]
        for check in checks:
            check.result()


if __name__ == "__main__":
    main()
