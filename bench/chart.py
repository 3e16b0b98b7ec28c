from pathlib import Path
from typing import Any

from matplotlib import rcParams
from matplotlib.figure import Figure


def draw(report: dict[str, dict[str, Any]], path: Path) -> None:
    """One panel of CPU time for each workload."""
    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "sdproxy", "font.size": 9})
    figure = Figure(figsize=(10, 7), layout="constrained")
    figure.suptitle("Proxy CPU time for each request, in µs (shorter is better)")
    for panel, (title, results) in zip(figure.subplots(3, 2).flat, report.items()):
        rows = {name: row["cpu_us"]["median"] for name, row in results.items() if "error" not in row}
        bars = panel.barh(list(rows), list(rows.values()), color=["#2a7ab9" if name.startswith("sdproxy") else "#aaa" for name in rows])
        panel.bar_label(bars, fmt="%.1f", padding=3)
        panel.set(title=title, xticks=[], xlim=(0, 1.15 * max(rows.values())))
        panel.invert_yaxis()
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})
