"""Our arrays in Dask. Each module registers them with one part of it."""
