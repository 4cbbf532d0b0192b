"""Kernels on the host: tiles of inner loops, whose arithmetic is compiled once that has paid."""
