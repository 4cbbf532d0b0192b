"""A simulated device whose kernels are the real CUDA source, built by the host's C++ compiler."""

import ctypes
import shutil
import subprocess
import types
from pathlib import Path

import numpy

import duarray_cupy
from duarray_cupy._codegen.geometry import BLOCK
from duarray_cupy._codegen.source import generate
from duarray_numpy import SimBackend

HERE = Path(__file__).parent
HEADERS = Path(duarray_cupy.__file__).parent / "include"
COMPILER = shutil.which("g++") or shutil.which("c++")
OPTIONS = ["-std=c++17", "-ffp-contract=off", "-fno-strict-aliasing", "-shared", "-fPIC", "-pipe"]
ENTRY = 'extern "C" void entry(const char* packed) {{ Arguments(packed).pass_to(duarray::{}); }}'

RESIDENT_THREADS = 4 * BLOCK  # a tiny GPU, so that small arrays are split over several blocks
WORKSPACE_BYTES = 16 << 20
ALIGNMENT = 256  # as from cudaMalloc


def why_unavailable():
    if COMPILER is None:
        return "needs a C++ compiler"
    command = [COMPILER, "-std=c++17", "-fsyntax-only", "-xc++", "-"]
    probe = b"#include <ucontext.h>\n_Float16 x = __builtin_bit_cast(_Float16, short(0));"
    if subprocess.run(command, input=probe, capture_output=True).returncode:
        return "needs a C++ compiler with _Float16 and ucontext.h, such as GCC 12 on Linux"
    return None


class CudaOnHost(SimBackend):
    kind = "cuda_on_host"

    def __init__(self, services, folder):
        super().__init__(services)
        self._folder, self._libraries = folder, {}
        self._workspace = numpy.zeros(WORKSPACE_BYTES, numpy.uint8)
        blocks = self._build((HERE / "blocks.cpp").read_text(), "-O1", mode=ctypes.RTLD_GLOBAL)
        self._run_grid = blocks.run_grid
        self._run_grid.restype = ctypes.c_bool

    def _build(self, text, *options, mode=ctypes.RTLD_LOCAL):
        if text not in self._libraries:
            path = self._folder / f"{len(self._libraries)}.so"
            command = [COMPILER, *OPTIONS, *options, "-xc++", "-", "-o", path]
            done = subprocess.run(command, input=text, capture_output=True, text=True)
            assert done.returncode == 0, f"{done.stderr[:4000]}\n{text}"
            self._libraries[text] = ctypes.CDLL(str(path), mode)
        return self._libraries[text]

    def allocate(self, device, nbytes):
        block = super().allocate(device, nbytes + 2 * ALIGNMENT)
        return block[-block.ctypes.data % ALIGNMENT :][:nbytes]

    def prepare(self, device, kernel):
        source = generate(kernel, RESIDENT_THREADS)
        text = source.text + ENTRY.format(source.name)
        entry = self._build(text, "-I", HEADERS, "-include", HERE / "cuda.h").entry
        packed, pack = source.parameters.packer(self._workspace.ctypes.data)

        def launch(memories, scalars):
            self._devices[device].selected.run()  # copies that were queued come first
            pack([types.SimpleNamespace(ptr=memory.ctypes.data) for memory in memories], scalars)
            finished = self._run_grid(entry, packed.raw, *source.grid, BLOCK)
            assert finished, f"Threads wait for each other for ever in:\n{source.text}"

        return launch
