"""Runs planned kernels on the host with NumPy's own ufuncs, and has two pretend devices."""

from duarray_numpy._backend import NumpyBackend
from duarray_numpy._null import NullBackend
from duarray_numpy._sim.backend import SimBackend

__all__ = ["NullBackend", "NumpyBackend", "SimBackend"]
