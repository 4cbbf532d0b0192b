"""Runs planned kernels on the host with NumPy's own ufuncs, and simulates a device with them."""

from duarray_numpy._backend import NumpyBackend
from duarray_numpy._null import NullBackend
from duarray_numpy._sim.backend import SimBackend

__all__ = ["NullBackend", "NumpyBackend", "SimBackend"]
