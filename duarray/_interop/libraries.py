"""What each library needs, in order to take our arrays. Values never depend on any of it."""

from __future__ import annotations

from typing import NamedTuple


class Reach(NamedTuple):
    nests: bool = True  # whether arrays within lists, tuples, dicts and object arrays are found
    methods: bool = True


COMPILED = {
    **dict.fromkeys(("cv2", "duckdb", "_duckdb", "h5py", "netCDF4", "cftime", "pyarrow"), Reach()),
    **dict.fromkeys([f"_polars_runtime_{build}" for build in ("32", "64", "compat")], Reach()),
    "polars": Reach(),
    # These hand containers on to the user's callbacks, which must get the very same ones.
    **dict.fromkeys(("scipy", "skimage", "sklearn"), Reach(nests=False)),
    "pandas": Reach(nests=False, methods=False),
}
"""Packages whose compiled functions and methods are wrapped, so that they receive real views."""

NOT_WRAPPED = ("scipy._lib.",)  # it only passes arrays on, perhaps to code that keeps ours

ENTRIES = {
    "cv2": "entries:opencv",
    "dask": "dask.tasks",
    "dask.array": "dask.chunks",
    "distributed": "dask.serializers",
    "duckdb": "entries:duckdb",
    "jax": "entries:jax",
    "numba": "entries:numba",
    "numpy.random": "entries:numpy_random",
    "orjson": "entries:orjson",
    "pandas": "entries:pandas",
    "PIL.Image": "entries:pillow",
    "polars": "entries:polars",
    "pyarrow": "entries:arrow",
    "sympy": "entries:sympy",
}
"""What else to run, within this package, once the module has been imported."""

KEEP_OURS = frozenset(["dask", "distributed", "toolz", "xarray"])
"""Real NumPy's functions give these our arrays. Any other library may pass a result to C."""

NEVER_READ_THE_STRUCT = frozenset(["pydantic"])
"""Their compiled code only asks `isinstance`, and may be told that we are an `ndarray`."""

CONVERTERS = {
    ("pandas.core.construction", "sanitize_array"),
    ("pandas.core.algorithms", "isin"),
    ("pandas.core.arrays.datetimelike", "ensure_arraylike_for_datetimelike"),
    ("pandas.core.arrays.timedeltas", "sequence_to_td64ns"),
    ("dask.array.backends", "to_backend"),
}
"""These convert any array but one that claims to be NumPy's, so they see the true class."""
