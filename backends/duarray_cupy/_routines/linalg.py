"""Products and factorizations, through cuBLAS and cuSOLVER."""

from __future__ import annotations

import cupy

from duarray_cupy._routines.table import by_cupy

by_cupy("matmul", cupy.matmul)
