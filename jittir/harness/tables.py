"""A result as a table, and the progress bar that is shown while it is measured."""

from __future__ import annotations

import io
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from statistics import median

from rich import box
from rich.console import Console
from rich.progress import Progress as Bar
from rich.table import Table
from rich.text import Text

from jittir.harness.estimates import CONFIDENCE
from jittir.harness.measuring import Progress
from jittir.harness.results import BenchResult, Row
from jittir.harness.trials import CONTROL, FULL, SWITCHES, label, without
from jittir.harness.units import change, duration, figure, size, time_unit

_WIDTH = 120
_NOISY = 1.25
_COLOURS = {"faster": "green", "slower": "red", "no difference": "dim"}


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Redrawn only on an update, since a thread that redraws it would disturb the timing."""
    console = Console(stderr=True)
    if not console.is_terminal:
        yield lambda doing, share: None
        return
    with Bar(console=console, auto_refresh=False, transient=True) as bar:
        task = bar.add_task("", total=1)
        yield lambda doing, share: bar.update(task, description=doing, completed=share, refresh=True)


def as_text(result: BenchResult) -> str:
    text = io.StringIO()
    show(result, Console(file=text, width=_WIDTH, color_system=None, force_jupyter=False))
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


def show(result: BenchResult, console: Console | None = None) -> None:
    console = console or Console(width=_WIDTH)
    # As Text, so that brackets in a name or a shape are not taken for markup.
    console.print(Text(f"{result.kernel}({', '.join(result.arguments)})", "bold"), soft_wrap=True)
    copy = median(result.memcpy_samples)
    console.print(
        Text(
            f"{result.machine['cpu']}, {result.threads} thread{'s' * (result.threads > 1)}, "
            f"{len(result.memcpy_samples)} rounds; memcpy moves the same {size(result.traffic_bytes)} "
            f"in {duration(copy)}"
        )
    )
    console.print(_table(result), crop=False)
    for note in _notes(result):
        console.print(Text(note))


def _table(result: BenchResult) -> Table:
    scale, unit = time_unit(min(row.seconds.median for row in result))
    table = Table("variant", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True, show_edge=False)
    headings = [f"median\n{unit}", f"{CONFIDENCE:.0%}\ninterval", "speed-up", "GB/s", "of\nmemcpy"]
    for heading in *headings, "compile\nms", "code\nbytes", "loop\nbodies", "conditions\n/element":
        table.add_column(heading, justify="right", no_wrap=True)
    for (llvm_opt, dropping), rows in groupby(result, lambda row: (row.llvm_opt, row.baseline == FULL)):
        title = "against the full pipeline" if dropping else f"LLVM's optimiser {'on' if llvm_opt else 'off'}"
        table.add_row(Text(title, "bold"))
        for row in rows:
            table.add_row(*_cells(result, row, scale))
    return table


def _cells(result: BenchResult, row: Row, scale: float) -> list[Text | str]:
    time = row.seconds
    return [
        f"  {row.name}{' *' * (row.llvm_opt and not row.llvm_ran)}",
        figure(time.median / scale),
        f"{figure(time.low / scale)}-{figure(time.high / scale)}",
        _verdict(result, row),
        figure(row.gb_per_second),
        f"{row.memcpy_share:.0%}",
        f"{row.compile_seconds * 1e3:.0f}",
        str(row.code_bytes),
        str(row.loop_bodies),
        conditions_text(row.conditions_per_element, row.conditions_exact),
    ]


def conditions_text(per_element: float | None, is_exact: bool) -> str:
    if per_element is None:
        return "?"
    return f"{'' if is_exact else '~'}{per_element:.{3 if per_element >= 1 else 2}g}"


def _verdict(result: BenchResult, row: Row) -> Text:
    if row.speedup is None or row.baseline is None:
        return Text("baseline", "dim")
    baseline = result[label(row.baseline, row.llvm_opt)]
    if row.same_code_as == (baseline.same_code_as or baseline.label):
        return Text("same code", "dim")
    return Text(change(row.speedup), _COLOURS[row.speedup.verdict])


def _notes(result: BenchResult) -> Iterator[str]:
    if any(row.llvm_opt and not row.llvm_ran for row in result):
        yield "* The compiler skipped LLVM's optimiser, as it does where every loop is straight."
    for switch in SWITCHES:
        gain = result[without(switch)].speedup
        if gain and gain.verdict == "faster":
            yield f"{switch} slows this kernel down: it is {change(gain)} with {switch}=False."
    unsettled = [row.speedup for row in result if row.speedup and row.speedup.verdict == "no difference"]
    if (hidden := max([max(s.high, 1 / s.low) for s in unsettled], default=1)) > _NOISY:
        yield f"The machine is noisy: 'no difference' could hide {figure(hidden)}x. Time for longer."
    if not result.is_steady:
        yield f"'{CONTROL}' is the same code as '{FULL}' and yet differs: distrust changes of that size."
