"""Scans and counts."""

from __future__ import annotations

import cupy

from duarray_cupy._routines.table import by_cupy

by_cupy("cumsum", cupy.cumsum)
by_cupy("bincount", cupy.bincount)
