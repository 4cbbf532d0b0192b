"""Runs the generated CUDA source on the host, so that its mistakes show without a GPU."""
