"""The host as a backend, and two pretend devices."""

from duarray_numpy._backend import NumpyBackend
from duarray_numpy._null import NullBackend
from duarray_numpy._sim.backend import SimBackend

__all__ = ["NullBackend", "NumpyBackend", "SimBackend"]
