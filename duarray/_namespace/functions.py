"""Importing this registers every implementation of a NumPy function."""

from duarray._namespace import (
    choosing,
    composed,
    conversion,
    counting,
    creation,
    einsum,
    fancy,
    fft,
    joining,
    linalg,
    matrices,
    nonzero,
    padding,
    pointwise,
    products,
    ranges,
    rearranging,
    reductions,
    registry,
    stores,
    taking,
    views,
)

__all__ = [
    "choosing",
    "composed",
    "conversion",
    "counting",
    "creation",
    "einsum",
    "fancy",
    "fft",
    "joining",
    "linalg",
    "matrices",
    "nonzero",
    "padding",
    "pointwise",
    "products",
    "ranges",
    "rearranging",
    "reductions",
    "stores",
    "taking",
    "views",
]

registry.belongs_on_host(
    *"save savez savez_compressed savetxt array2string array_repr array_str".split()
)
