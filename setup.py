"""Builds the compiled core. Everything else about the package is in pyproject.toml."""

import hashlib
import importlib.util
import os
import shutil
import sys
import sysconfig
from pathlib import Path

TOOLS = "Building duarray needs its tools: pip install 'Cython>=3.1' 'numpy>=2.2' setuptools"

try:
    import numpy
    import setuptools
    from setuptools.command.build_ext import build_ext
except ModuleNotFoundError:
    sys.exit(TOOLS)

FOLDER = Path("duarray", "_native")
SOURCES = sorted(path for path in FOLDER.rglob("*") if path.suffix in (".pyx", ".pxi", ".h", ".c"))


def release(name):
    version = importlib.import_module(name).__version__ if importlib.util.find_spec(name) else "0"
    return tuple(map(int, version.split(".")[:2]))


class BuildCore(build_ext):
    def run(self):
        # By content, since a checkout or a copy changes times, and an edit may come during a build.
        contents = b"".join(path.read_bytes() for path in [Path("setup.py"), *SOURCES])
        digest = hashlib.sha256(contents + os.environ.get("CFLAGS", "").encode()).hexdigest()
        built = Path(self.get_ext_fullpath(core.name))
        stamp = Path("build", f"{built.name}.sha256")
        if self.inplace and not self.force and built.exists() and stamp.exists():
            if stamp.read_text() == digest:
                return
        self.force = True
        super().run()
        if self.inplace:
            stamp.write_text(digest)

    def build_extension(self, extension):
        if self.compiler.compiler_type == "unix":
            if not shutil.which(self.compiler.compiler_so[0]):
                sys.exit("duarray needs a C compiler: install gcc, or run xcode-select --install.")
            extension.extra_compile_args = [] if "CFLAGS" in os.environ else ["-O2", "-g0"]
            # The library's memset clears a new object sooner than the compiler's own.
            extension.extra_compile_args += [
                "-fno-builtin-memset",
                "-fno-plt",
                "-fvisibility=hidden",
                "-ffp-contract=off",  # NumPy rounds each product
            ]
        if not Path(sysconfig.get_path("include"), "Python.h").exists():
            sys.exit("duarray needs Python's headers: install python3-dev (or python3-devel).")
        if release("Cython") < (3, 1) or release("numpy") < (2, 0):
            sys.exit(TOOLS)
        from Cython.Build import cythonize

        print("Compiling duarray's core ...", flush=True)
        (translated,) = cythonize([extension], build_dir="build", force=True, quiet=True)
        extension.sources = translated.sources
        super().build_extension(extension)


class Distribution(setuptools.Distribution):
    def parse_config_files(self, *args, **options):
        # An older setuptools refuses our metadata, which a build in place can do without.
        if release("setuptools") >= (77, 0) or "build_ext" not in sys.argv:
            super().parse_config_files(*args, **options)


core = setuptools.Extension(
    "duarray._native.core",
    [path.as_posix() for path in SOURCES if path.suffix in (".pyx", ".c")],
    include_dirs=[numpy.get_include(), str(FOLDER)],
    define_macros=[
        ("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION"),
        ("NPY_TARGET_VERSION", "NPY_2_0_API_VERSION"),  # so one wheel serves every NumPy 2
    ],
)
setuptools.setup(ext_modules=[core], cmdclass={"build_ext": BuildCore}, distclass=Distribution)
