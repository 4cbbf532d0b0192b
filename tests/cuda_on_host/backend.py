"""A simulated device whose kernels are the real CUDA source, built by the host's C++ compiler."""

import ctypes
import shutil
import subprocess
import types
from pathlib import Path

import numpy

import duarray_cupy
from duarray_cupy import _launch
from duarray_cupy._codegen.geometry import BLOCK
from duarray_numpy import SimBackend

HERE = Path(__file__).parent
HEADERS = Path(duarray_cupy.__file__).parent / "include"
COMPILER = shutil.which("g++") or shutil.which("c++")
OPTIONS = ["-std=c++17", "-ffp-contract=off", "-fno-strict-aliasing", "-shared", "-fPIC", "-pipe"]
ENTRY = 'extern "C" void entry(void** places) {{ Arguments(places).pass_to(duarray::{}); }}'

LAUNCH_KERNEL = ctypes.CFUNCTYPE(
    ctypes.c_int, ctypes.c_size_t, *[ctypes.c_uint] * 7, *[ctypes.c_size_t] * 3
)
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


class EmulatedGpu:
    """What `_launch.py` uses of a `Gpu`."""

    stream, is_alone = 0, True
    _run_grid = None  # kernels link to the first that a process loads

    def __init__(self, folder):
        self.resident_threads = RESIDENT_THREADS
        self._folder, self._libraries = folder, {}
        self._handles, self._failure = [], None
        self._callback = LAUNCH_KERNEL(self._launch_from_core)
        self.launch_entry = ctypes.cast(self._callback, ctypes.c_void_p).value
        self._workspace = numpy.zeros(WORKSPACE_BYTES, numpy.uint8)
        self.workspace = with_pointer(self._workspace)
        if EmulatedGpu._run_grid is None:
            blocks = self._build((HERE / "blocks.cpp").read_text(), "-O1", mode=ctypes.RTLD_GLOBAL)
            EmulatedGpu._run_grid = blocks.run_grid
            EmulatedGpu._run_grid.restype = ctypes.c_bool

    def _build(self, text, *options, mode=ctypes.RTLD_LOCAL):
        if text not in self._libraries:
            path = self._folder / f"{len(self._libraries)}.so"
            command = [COMPILER, *OPTIONS, *options, "-xc++", "-", "-o", path]
            done = subprocess.run(command, input=text, capture_output=True, text=True)
            assert done.returncode == 0, f"{done.stderr[:4000]}\n{text}"
            self._libraries[text] = ctypes.CDLL(str(path), mode)
        return self._libraries[text]

    def function(self, source, name):
        text = source + ENTRY.format(name)
        entry = self._build(text, "-I", HEADERS, "-include", HERE / "cuda.h").entry
        self._handles.append((entry, source))
        return types.SimpleNamespace(handle=len(self._handles))

    def __enter__(self):
        raise self._failure

    def __exit__(self, *exception):
        pass

    def _launch_from_core(self, handle, *arguments):
        try:
            self.launch_kernel(handle, *arguments)
        except Exception as failure:
            self._failure = failure
            return 1
        return 0

    def launch_kernel(self, handle, columns, rows, depth, threads, *rest):
        """Has the arguments of `cuLaunchKernel`."""
        (entry, source), (*unused, table, extra) = self._handles[handle - 1], rest
        assert (depth, *unused, extra) == (1, 1, 1, 0, self.stream, 0)
        assert type(columns) is type(rows) is int and columns > 0 and 0 < rows < 1 << 16
        finished = self._run_grid(entry, ctypes.c_void_p(table), columns, rows, threads)
        assert finished, f"Threads wait for each other for ever in:\n{source}"


def with_pointer(memory):
    return types.SimpleNamespace(ptr=memory.ctypes.data)


class CudaOnHost(SimBackend):
    kind = "cuda_on_host"
    takes_numbers = True

    def __init__(self, services, folder):
        super().__init__(services)
        self.gpu = EmulatedGpu(folder)

    def allocate(self, device, nbytes):
        block = super().allocate(device, nbytes + 2 * ALIGNMENT)
        return block[-block.ctypes.data % ALIGNMENT :][:nbytes]

    def prepare_open(self, device, kernel):
        real, numbers = _launch.prepare(self.gpu, kernel)

        def launch(memories, *rest):
            self._devices[device].selected.run()  # copies that were queued come first
            real(list(map(with_pointer, memories)), *rest)

        return launch, numbers
