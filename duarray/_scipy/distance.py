"""`cdist`, as reductions of broadcast differences, which fuse."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from duarray._dispatch import device_library
from duarray._dispatch.offloading import np
from duarray._dispatch.registry import FUSES, OnHost
from duarray._scipy.table import array_of, implements, require, require_finite

MAX_DIFFERENCES = 1 << 29  # in one statement, since an array that could not be stored is refused

METRICS: dict[str, Callable[[Any], Any]] = {
    "euclidean": lambda d: np.sqrt((d * d).sum(-1)),
    "sqeuclidean": lambda d: (d * d).sum(-1),
    "cityblock": lambda d: abs(d).sum(-1),
    "chebyshev": lambda d: abs(d).max(-1),
}


@implements("spatial.distance.cdist", how=FUSES, may_grow=True)
def cdist(XA: Any, XB: Any, metric: Any = "euclidean", *, out: Any = None, **options: Any) -> Any:  # noqa: N803
    a, b = array_of(XA), array_of(XB)
    if a.ndim != 2 or b.ndim != 2 or a.shape[1] != b.shape[1]:
        raise OnHost
    require(type(metric) is str and metric in (*METRICS, "cosine"), "its metric is unusual")
    require(out is None and not options, "it has `out` or the metric's own arguments")
    require("c" not in (a.dtype.kind, b.dtype.kind), "it is complex")
    device_library.settle("scipy.spatial.distance.cdist", [a, b], len(a) * (b.size + 2 * len(b)))
    require_finite(a, b)
    a, b = a.astype(float, copy=False), b.astype(float, copy=False)
    with np.errstate(all="ignore"):
        if metric == "cosine":
            lengths = np.sqrt((a * a).sum(1))[:, None] * np.sqrt((b * b).sum(1))
            return 1 - np.clip(a @ b.T / lengths, -1, 1)
        rows = max(MAX_DIFFERENCES // b.size, 1)
        parts = [METRICS[metric](a[i : i + rows, None] - b) for i in range(0, len(a), rows)]
    return np.ascontiguousarray(parts[0] if len(parts) == 1 else np.concatenate(parts))
