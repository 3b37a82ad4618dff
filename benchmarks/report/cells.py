"""The parts of a report, apart from its format."""

from collections.abc import Sequence
from statistics import geometric_mean
from typing import Any, NamedTuple

from jittir.harness.units import change, duration, figure


class Cell(NamedTuple):
    text: str
    tone: str = ""
    """A class of the style sheet."""
    detail: str = ""
    """Shown under the pointer."""


class Table(NamedTuple):
    headings: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    caption: str = ""
    folded: bool = False
    """Detail that HTML hides at first, and that Markdown leaves out."""


class Section(NamedTuple):
    title: str
    text: str
    tables: Sequence[Table] = ()
    figures: Sequence[Any] = ()


ABSENT = Cell("-", "same")
_TONES = {"faster": "good", "slower": "bad", "no difference": "same"}


def time_cell(seconds, is_best=False):
    return ABSENT if seconds is None else Cell(duration(seconds), "best" if is_best else "")


def ratio_cell(speedup):
    if speedup is None:
        return ABSENT
    return Cell(change(speedup), _TONES[speedup.verdict], f"{speedup.low:.3g} to {speedup.high:.3g}")


def mean_cell(speedups):
    known = [each.median for each in speedups if each]
    return Cell(f"{figure(geometric_mean(known))}x") if known else ABSENT
