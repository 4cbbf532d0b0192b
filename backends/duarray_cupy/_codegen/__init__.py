"""Writes a planned kernel as CUDA source."""
