"""duarrays as the chunks of `dask.array`.

Importing both libraries, in either order, registers the chunk type, its tokens, sizes and
serializers. `Backend` is the class that the name "duarray" selects in Dask's `array.backend`.
"""

try:
    import dask.array as _array  # noqa: F401
except ImportError as error:
    raise ImportError(f"duarray.dask needs duarray's `dask` extra: {error}") from error

from duarray._interop.dask.chunks import Backend

__all__ = ["Backend"]
