"""What each library needs, in order to take our arrays. Values never depend on any of it."""

from __future__ import annotations

COMPILED = frozenset(
    "cv2 _duckdb duckdb h5py netCDF4 cftime pyarrow scipy skimage "
    "_polars_runtime_32 _polars_runtime_64 _polars_runtime_compat polars".split()
)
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
