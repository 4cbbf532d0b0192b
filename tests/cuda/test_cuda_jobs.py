"""The hand-written kernels for scans, counts, sorts and convolution compile, with no GPU."""

import numpy
import pytest

from duarray._memory.devices import services
from duarray.backend._ops import ROWS

pytest.importorskip("cupy", reason="needs CuPy and NVRTC, which `make test` installs on Linux")
from duarray_cupy import _compiler
from duarray_cupy._routines.handwritten import Job, source
from duarray_cupy._routines.random import LAWS, STREAMS, TWISTER
from duarray_cupy._routines.scans import job_for

SCANS = [
    (numpy.add, "?", "l"),
    (numpy.add, "e", "e"),
    (numpy.add, "F", "F"),
    (numpy.maximum, "e", "e"),
    (numpy.logical_or, "?", "?"),
    (numpy.multiply, "f", "D"),
    (numpy.hypot, "f", "f"),
]
JOBS = [
    *[
        job_for(name, ROWS[ufunc][0], numpy.dtype(given), numpy.dtype(result), in_order)[0]
        for name, in_order in (
            ("scan_rows", False),
            ("scan_columns", False),
            ("scan_short_rows", True),
        )
        for ufunc, given, result in SCANS
    ],
    *[Job("count", "count_values", (kind,), 1024) for kind in ("boolean", "long long")],
    *[Job("sort", "sort_rows", (kind, "4096"), 512) for kind in ("signed char", "long long")],
    *[Job("count", name, ("unsigned short",)) for name in ("sum_runs", "sum_in_warps")],
    Job("count", "sum_rows", ("double",)),
    *[Job("search", "search_sorted", (kind,)) for kind in ("boolean", "half", "complex<float>")],
    Job("search", "interpolate", ("double",)),
    *[
        Job("convolve", "convolve", (kind, "256"))
        for kind in ("boolean", "half", "complex<double>")
    ],
    Job("convolve", "convolve", ("signed char", "1")),
    Job("matrices", "pack_array", ("complex<double>", "boolean")),
    Job("matrices", "pack_array", ("half", "float")),
    Job("matrices", "pack_array", ("boolean", "unsigned long long")),
    *[Job("matrices", "exact_product", (kind,)) for kind in ("boolean", "signed char")],
    *[
        Job("matrices", name, (kind,))
        for name in ("check_pivots", "read_pivots", "householder")
        for kind in ("double", "complex<double>")
    ],
    *[Job("spectra", "make_hermitian", (f"complex<{kind}>",)) for kind in ("float", "double")],
    *[Job("pcg64", "unit_draws", (kind,)) for kind in ("float", "double")],
    *[
        Job("sparse", name, (kind, *indices))
        for name, indices in (("csr_product", ("int", "long long")), ("substitute_bands", ()))
        for kind in ("float", "complex<double>")
    ],
    *[
        Job("neighbours", name, (kind, kind, "3"))
        for name in ("weigh_neighbours", "extreme_neighbour", "ranked_neighbour")
        for kind in ("boolean", "unsigned short", "float")
    ],
    Job("neighbours", "add_term", ("float",)),
    *[Job("neighbours", "sample_spline", ("double", "float", n, n)) for n in "135"],
    Job("regions", "find_regions", ("2",)),
    TWISTER,
    *[
        Job("draws", "draw_stretches", (stream.__name__, law), 64)
        for stream in STREAMS.values()
        for law in dict(LAWS.values())
    ],
]


@pytest.mark.parametrize("job", JOBS, ids=lambda job: " ".join([job.name, *job.types]))
def test_it_compiles(job, monkeypatch, tmp_path):
    monkeypatch.setenv("CUPY_CACHE_DIR", str(tmp_path))
    assert _compiler.build(source(job), 90, services()).startswith(b"\x7fELF")
