"""The report's figures."""

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from benchmarks.report.runs import contenders
from jittir.harness.trials import FULL, NOTHING, TRIALS, label, without

# A palette that survives colour blindness.
_STYLES = {
    "jittir": ("#d55e00", "o"),
    "numpy": ("#999999", "s"),
    "OpenCV": ("#cc79a7", "P"),
    "JAX": ("#e69f00", "X"),
    "numba": ("#56b4e9", "^"),
    "TVM": ("#009e73", "D"),
    "Halide": ("#0072b2", "v"),
    "memcpy": ("#000000", "."),
}
_BARS = ("#0072b2", "#e69f00", "#009e73")
_PLAINER = ("obvious", "default", "partition off")
"""Spellings that are drawn hollow."""


def pass_effects(heats):
    figure = Figure(figsize=(11, 1.5 + 0.5 * len(heats)), layout="constrained")
    panels = figure.subplots(1, 3, sharey=True, sharex=True)
    names = [trial.name for trial in TRIALS if trial.llvm_opt and trial.baseline == NOTHING][: len(_BARS)]
    for axes, llvm_opt in zip(panels, (False, True), strict=False):
        _bars(axes, heats, {name: (label(name, llvm_opt), label(NOTHING, llvm_opt)) for name in names})
        axes.set_title(f"Over no passes, LLVM's optimiser {'on' if llvm_opt else 'off'}", fontsize=10)
    _bars(panels[2], heats, {switch: (FULL, without(switch)) for switch in ("partition", "hoist")})
    panels[2].set_title("Full pipeline, over itself less that pass", fontsize=10)
    _name_rows(panels[0], heats)
    figure.supxlabel("speed-up", fontsize=10)
    legend = panels[0].get_legend_handles_labels()
    names = [name.removesuffix(" alone") for name in legend[1]]
    figure.legend(legend[0], names, loc="outside upper center", ncols=3, frameon=False)
    return figure


def _bars(axes, heats, comparisons):
    for place, ((name, pair), colour) in enumerate(zip(comparisons.items(), _BARS, strict=False)):
        ratios = {row: ratio for row, heat in enumerate(heats) if (ratio := heat.speedup(*pair))}
        if ratios:
            rows = [row + (place - (len(comparisons) - 1) / 2) * 0.27 for row in ratios]
            errors = list(zip(*[(r.median - r.low, r.high - r.median) for r in ratios.values()], strict=True))
            lengths = [ratio.median - 1 for ratio in ratios.values()]
            axes.barh(rows, lengths, 0.25, 1, xerr=errors, color=colour, label=name, error_kw={"lw": 0.7})
    _ratio_axis(axes)


def over_memcpy(heats):
    figure = Figure(figsize=(11, 1.5 + 0.33 * len(heats)), layout="constrained")
    axes = figure.subplots()
    for name in (each for each in contenders(heats) if each != "memcpy"):
        ratios = {row: r.median for row, heat in enumerate(heats) if (r := heat.speedup("memcpy", name))}
        axes.plot(list(ratios.values()), list(ratios), **_style(name) | {"linestyle": ""})
    _ratio_axis(axes)
    _name_rows(axes, heats)
    axes.grid(axis="y", color="#eeeeee")
    axes.set_xlabel("time over memcpy's; further left is faster")
    figure.legend(loc="outside right upper", frameon=False)
    return figure


def sweep(heats):
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    axes = figure.subplots()
    for name in contenders(heats):
        present = {place: heat for place, heat in enumerate(heats) if name in heat.samples}
        speeds = [heat.fact("bytes") / heat.seconds(name) / 1e9 for heat in present.values()]
        axes.plot(list(present), speeds, **_style(name))
    axes.set_xticks(range(len(heats)), [heat.name for heat in heats], parse_math=False)
    axes.set(yscale="log", ylabel="GB/s")
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.yaxis.set_minor_formatter(NullFormatter())
    axes.grid(axis="y", color="#eeeeee")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right upper", frameon=False)
    return figure


def _style(contender):
    peer, _, spelling = contender.partition(": ")
    colour, marker = _STYLES.get(peer, ("#444444", "*"))
    is_plainer = spelling in _PLAINER
    return {
        "label": contender.replace("$", r"\$"),
        "color": colour,
        "marker": marker,
        "markerfacecolor": "white" if is_plainer else colour,
        "linestyle": "--" if is_plainer else "-",
        "zorder": 3 if contender == "jittir" else 2,
    }


def _ratio_axis(axes):
    axes.set_xscale("log")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}x"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.axvline(1, color="black", linewidth=0.8)
    axes.grid(axis="x", color="#eeeeee")
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)


def _name_rows(axes, heats):
    axes.set_yticks(range(len(heats)), [heat.name for heat in heats], parse_math=False)
    axes.set_ylim(len(heats) - 0.5, -0.5)
