"""Users' own kernels, with CuPy's signatures. Imported on first use."""
