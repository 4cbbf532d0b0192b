"""The tables and the chart for what `run.py` measured."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

LABELS = {
    "numpy": "NumPy",
    "cupy": "CuPy",
    "jax": "jax.jit",
    "torch": "torch.compile",
    "numba": "Numba loops",
    "duarray": "duarray",
}
COLOURS = {"numpy": "#bbbbbb", "cupy": "#999999", "jax": "#7fa7d1", "torch": "#e8b583"}
TINY = "pendulums_16"  # too small for any GPU, and left out of the means

Row = dict[str, Any]


def markdown(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = [header, ["---", *["---:"] * (len(header) - 1)], *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def figure(number: float | None) -> str:
    return "-" if number is None else f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def speedup(row: Row, over: Iterable[str], library: str = "duarray") -> float | None:
    """Over the quickest of the given libraries."""
    results = row["libraries"]
    times = [results[name]["warm"] for name in over if name in results]
    return min(times) / results[library]["warm"] if times and library in results else None


def tables(measured: dict[str, Any]) -> str:
    programs, bandwidth = measured["programs"], measured["copy_bandwidth"]
    present = [n for n in LABELS if any(n in row["libraries"] for row in programs.values())]
    ratios = {"over NumPy": ["numpy"]} if not bandwidth else {"over CuPy": ["cupy"]}
    if {"jax", "torch"} & set(present):
        ratios["over the better compiler"] = ["jax", "torch"]

    def cells(row: Row, text: Callable[[Row], str], names: list[str]) -> list[str]:
        return [text(row["libraries"][n]) if n in row["libraries"] else "-" for n in names]

    def warm(result: Row) -> str:
        return figure(1e3 * result["warm"]) + ("" if result.get("agrees", True) else " (differs)")

    rows = [
        [name, *cells(row, warm, present), *[figure(speedup(row, r)) for r in ratios.values()]]
        for name, row in programs.items()
    ]
    header = ["Warm, ms", *[LABELS[n] for n in present], *ratios]
    parts = [measured["hardware"] + (f", copying {bandwidth / 1e12:.2f} TB/s" if bandwidth else "")]
    parts.append(markdown(header, rows))
    for own, group in ((False, "large workloads"), (True, "further programs")):
        for label, over in ratios.items():
            chosen = [row for name, row in programs.items() if row["own"] == own and name != TINY]
            if found := [ratio for row in chosen if (ratio := speedup(row, over))]:
                mean, least = figure(statistics.geometric_mean(found)), figure(min(found))
                parts.append(
                    f"The {len(found)} {group}, {label}: geometric mean {mean}, least {least}."
                )
    if bandwidth:
        names = [name for name in present if name != "numpy"]
        sized = [name for name in names if name != "jax"]  # it cannot reset its own count
        header = ["Program", *[f"first call, {LABELS[n]}, ms" for n in names]]
        header += [f"peak, {LABELS[n]}, MB" for n in sized]
        rows = [
            [
                name,
                *cells(row, lambda result: figure(1e3 * result["first"]), names),
                *cells(row, lambda result: figure(result["peak"] / 1e6), sized),
            ]
            for name, row in programs.items()
        ]
        parts.append(markdown(header, rows))
    return "\n\n".join(parts)


def draw(measured: dict[str, Any], path: Path) -> None:
    from matplotlib import rcParams
    from matplotlib.figure import Figure

    base = "cupy" if measured["copy_bandwidth"] else "numpy"
    rows = {n: row for n, row in measured["programs"].items() if not row["own"] and n != TINY}
    shown = [
        n for n in ("jax", "torch", "duarray") if any(n in r["libraries"] for r in rows.values())
    ]
    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "chart"})
    chart = Figure(figsize=(9, 4), layout="constrained")
    axes = chart.subplots()
    for place, library in enumerate(shown):
        heights = [speedup(row, [base], library) or 0 for row in rows.values()]
        centres = [n + (place - (len(shown) - 1) / 2) * 0.27 for n in range(len(rows))]
        axes.bar(
            centres, heights, 0.27, label=LABELS[library], color=COLOURS.get(library, "#1b7f5c")
        )
    axes.axhline(1, color="black", linewidth=0.8)
    axes.set_xticks(range(len(rows)), list(rows), rotation=30, ha="right")
    axes.set(ylabel=f"times as fast as {LABELS[base]}", title=measured["hardware"])
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    chart.savefig(path, metadata={"Date": None, "Creator": None})
