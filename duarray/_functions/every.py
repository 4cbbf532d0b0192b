"""Importing this registers every implementation of a NumPy function."""

# ruff: noqa: F401

from duarray._dispatch import registry
from duarray._functions import convolution
from duarray._functions.creation import conversion, filled, ranges, stores
from duarray._functions.fft import transforms
from duarray._functions.indexing import advanced, choosing, nonzero, taking
from duarray._functions.linalg import einsum, factorizations, products, tensordot
from duarray._functions.manipulation import diagonals, joining, padding, rearranging, views
from duarray._functions.math import comparing, rounding
from duarray._functions.reduction import cumulative, reductions, statistics
from duarray._functions.sorting import histograms, quantiles, sets, sort

registry.belongs_on_host(
    *"save savez savez_compressed savetxt array2string array_repr array_str".split()
)
