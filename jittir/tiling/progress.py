"""Reports how many tiles are done."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

Report: TypeAlias = Callable[[int, int], object]
"""Takes the number done and the total."""


@contextmanager
def reporting(progress: bool | Report) -> Iterator[Report]:
    if callable(progress) or not progress:
        yield progress or (lambda done, total: None)
        return
    try:
        from rich.console import Console
        from rich.progress import MofNCompleteColumn, Progress
    except ImportError as error:
        raise ImportError(
            "progress=True needs rich: install it, or pass a function of (done, total)"
        ) from error
    with Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=Console(stderr=True),
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task("Tiles")
        yield lambda done, total: bar.update(task, completed=done, total=total)
