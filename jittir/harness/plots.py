"""A result as a bar chart. Only this module needs matplotlib, which is an extra."""

from __future__ import annotations

import warnings
from pathlib import Path
from statistics import median
from typing import Any

from jittir.harness.results import BenchResult
from jittir.harness.trials import FULL
from jittir.harness.units import change, time_unit


def image_format(path: Path) -> str:
    """Raises unless a plot can be drawn into `path`."""
    try:
        from matplotlib.backend_bases import FigureCanvasBase
    except ImportError as error:
        raise ImportError("plots need matplotlib: pip install matplotlib") from error
    kind, known = path.suffix[1:].lower(), FigureCanvasBase.get_supported_filetypes()
    if kind not in known:
        raise ValueError(f"cannot tell an image format from the name {str(path)!r}; use .png, .svg or .pdf")
    return kind


def save_plot(result: BenchResult, path: Path, kind: str) -> None:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # A kernel may be named in any script.
        _figure(result).savefig(path, format=kind)


def _figure(result: BenchResult) -> Any:
    from matplotlib.figure import Figure  # Not pyplot, which has global state and may open a window.

    scale, unit = time_unit(max(row.seconds.median for row in result))
    figure = Figure(figsize=(9, 6.5), dpi=120, layout="constrained")
    axes = figure.subplots()
    longest = 1.1 * max(row.seconds.median for row in result) / scale
    for place, row in enumerate(result):
        middle, low, high = (seconds / scale for seconds in row.seconds)
        colour = "#e69f00" if row.baseline == FULL else "#0072b2" if row.baseline else "#999999"
        errors = [[middle - low], [high - middle]]
        axes.barh(place, middle, xerr=errors, color=colour, alpha=1 if row.llvm_opt else 0.55)
        if row.speedup:
            words = f"{change(row.speedup)} {'from' if row.speedup.verdict == 'no difference' else 'than'}"
            end = min(high, longest)  # One interrupted round must not squeeze the bars.
            axes.text(
                end, place, f"  {words} {row.baseline}", va="bottom" if end < high else "center", size=8
            )
    axes.axvline(median(result.memcpy_samples) / scale, color="black", linestyle=":", label="memcpy")
    axes.set_yticks(range(len(result.rows)), [row.label for row in result])
    axes.set_xlim(0, 1.5 * longest)
    axes.set_xlabel(f"time of a call, {unit}")
    axes.set_title(f"{result.kernel} on {result.machine['cpu']}", parse_math=False)
    axes.invert_yaxis()
    axes.legend(loc="lower right", frameon=False)
    axes.spines[["top", "right"]].set_visible(False)
    return figure
