"""Importing this registers every implementation of a NumPy function."""

from duarray._namespace import (
    composed,
    counting,
    creation,
    einsum,
    fancy,
    fft,
    joining,
    linalg,
    products,
    reductions,
    registry,
    views,
)

__all__ = [
    "composed",
    "counting",
    "creation",
    "einsum",
    "fancy",
    "fft",
    "joining",
    "linalg",
    "products",
    "reductions",
    "views",
]

registry.belongs_on_host(
    *"save savez savez_compressed savetxt array2string array_repr array_str".split()
)
