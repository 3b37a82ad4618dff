"""The flags of `jittir bench` that concern measuring and output."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from jittir.aot.files import replacing
from jittir.harness.measuring import DEFAULT_SECONDS, measure
from jittir.harness.plots import image_format, save_plot
from jittir.ir.func import PrimFunc
from jittir.options import Options

_STANDARD_OUTPUT = "-"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("measuring")
    budget = group.add_mutually_exclusive_group()
    budget.add_argument(
        "--seconds",
        type=float,
        default=DEFAULT_SECONDS,
        metavar="S",
        help="about how long to time for, compiling aside (default: %(default)s)",
    )
    budget.add_argument("--rounds", type=int, metavar="N", help="time each variant exactly this often")
    for name in ("json", "csv"):
        group.add_argument(
            f"--{name}",
            nargs="?",
            const=_STANDARD_OUTPUT,
            metavar="FILE",
            help=f"write {name.upper()} to FILE, or without one, print it in place of the table",
        )
    group.add_argument("--plot", metavar="FILE", help="draw the times as .png, .svg or .pdf")


def run(func: PrimFunc, options: Options, args: Sequence[object], namespace: argparse.Namespace) -> int:
    from jittir.harness.tables import progress_bar, show

    texts = {name: place for name in ("json", "csv") if (place := getattr(namespace, name)) is not None}
    printed = [name for name, place in texts.items() if place == _STANDARD_OUTPUT]
    if len(printed) > 1:
        raise ValueError("--json and --csv cannot both be printed; give one of them a file")
    files = {name: Path(place) for name, place in texts.items() if name not in printed}
    for name, path in files.items():
        # The file is optional, so `--json kernel.py` would take the input for it.
        if path.suffix.lower() in (".py", ".mlir", ".npy"):
            raise ValueError(f"--{name} would overwrite {path}; put the flag after the input")
    if namespace.plot is not None:
        files["plot"] = Path(namespace.plot)
        try:
            kind = image_format(files["plot"])
        except ImportError as error:
            raise ValueError(error) from error

    # Opened first, so that a bad path is refused before the wait.
    with replacing(list(files.values())) as drafts:
        with progress_bar() as progress:
            result = measure(func, options, args, namespace.seconds, namespace.rounds, progress)
        forms = {"json": result.to_json, "csv": result.to_csv}
        for name, draft in zip(files, drafts, strict=True):
            if name == "plot":
                save_plot(result, draft, kind)
            else:
                draft.write_text(forms[name](), encoding="utf-8")
    if printed:
        sys.stdout.write(forms[printed[0]]())
    else:
        show(result)
    return 0
