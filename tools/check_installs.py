"""Build the distributions, and try them as users get them, outside the checkout.

Two fresh environments are made. The oldest Python and NumPy that we claim get the wheel, and CuPy
for CUDA 12. The newest that can be had get the sdist, and then the repository by its git URL.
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
(entry,) = importlib.metadata.entry_points(group="dask.sizeof", name="duarray")
assert callable(entry.load())
"""


def run(*command, folder):
    environment = {
        k: v for k, v in os.environ.items() if not k.startswith(("DUARRAY_", "PYTHONPATH"))
    }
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

    def pip(self, *arguments):
        run(sys.executable, "-m", "pip", "--python", self.python, *arguments, folder=self.folder)

    def run(self, *arguments):
        return run(self.python, *arguments, folder=self.folder)

    def try_install(self, label, url, *others):
        self.pip("uninstall", "--yes", "duarray")
        self.pip("install", "--no-compile", url, *PROJECT["optional-dependencies"]["demo"], *others)
        self.run("-c", PROBE)
        (self.folder / "diffusion.png").unlink(missing_ok=True)
        self.run("diffusion.py", "--steps=4")
        assert (self.folder / "diffusion.png").exists()
        info = self.run("-m", "duarray", "--info")
        print(f"From {label}, the demo runs:\n{info}", flush=True)
        return info

    def test(self):
        files = [
            path for name in CORE_TESTS.split() for path in ROOT.glob(f"tests/*/test_{name}.py")
        ]
        report = run(self.python, "-m", "pytest", "-q", "-pno:cacheprovider", *files, folder=ROOT)
        print(f"Core tests, {self.folder.name}: {report.splitlines()[-1]}", flush=True)


def check_oldest(python, work):
    environment, (wheel,) = Environment(python, work / "oldest"), work.glob("*.whl")
    others = [OLDEST_NUMPY, "cupy-cuda12x", *TEST_TOOLS]
    info = environment.try_install("the wheel, with CuPy", wheel.as_uri(), *others)
    if driver_and_card() is None:
        assert "\nCuPy " in info and "All work runs on the host" in info
    environment.test()


def check_newest(python, work):
    environment, (sdist,) = Environment(python, work / "newest"), work.glob("*.tar.gz")
    environment.try_install("the sdist", sdist.as_uri(), *TEST_TOOLS)
    environment.try_install("the last commit's git URL", f"git+{ROOT.as_uri()}")
    environment.test()


def main():
    found = pythons()
    if OLDEST_PYTHON not in found:
        sys.exit("This needs Python {}.{}, on the path or in pyenv.".format(*OLDEST_PYTHON))
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor() as pool:
        work = Path(name)
        run(sys.executable, "-m", "build", "--outdir", work, ROOT, folder=work)
        checks = [
            pool.submit(check_oldest, found[OLDEST_PYTHON], work),
            pool.submit(check_newest, found[max(found)], work),
        ]
        for check in checks:
            check.result()


if __name__ == "__main__":
    main()
