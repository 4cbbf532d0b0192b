"""Draw what `time_programs.py --json` measured: chart.py OUT.svg TITLE TABLE.json [TITLE ...]"""

import argparse
import json
from pathlib import Path

from matplotlib import rcParams
from matplotlib.figure import Figure

BARS = {"cold": ("first run", "#8fcdb8"), "warm": ("later runs", "#1b7f5c")}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("panels", nargs="+", help="a title and a table for each")
    arguments = parser.parse_args()
    if len(arguments.panels) % 2:
        parser.error("each title needs a table")
    titles, paths = arguments.panels[::2], arguments.panels[1::2]
    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "chart"})
    chart = Figure(figsize=(9, 3.2 * len(titles)), layout="constrained")
    panels = chart.subplots(len(titles), squeeze=False)[:, 0]
    for axes, title, path in zip(panels, titles, paths, strict=True):
        rows = json.loads(Path(path).read_text("utf-8"))
        for shift, (mode, (label, colour)) in zip((-0.2, 0.2), BARS.items(), strict=True):
            heights = [row[mode] for row in rows.values()]
            axes.bar([n + shift for n in range(len(rows))], heights, 0.4, label=label, color=colour)
        axes.axhline(1, color="black", linewidth=0.8)
        axes.set_xticks(range(len(rows)), list(rows), rotation=40, ha="right", fontsize=8)
        axes.set(ylabel="times as fast as NumPy", title=title)
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].legend(frameon=False)
    chart.savefig(arguments.out, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
