"""The outcome of a benchmark as data, with its JSON and CSV forms."""

from __future__ import annotations

import csv
import io
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from jittir.harness.estimates import CONFIDENCE, Interval, Speedup
from jittir.harness.trials import CONTROL, label

FORMAT = "jittir-bench"
VERSION = 1


@dataclass(frozen=True, slots=True)
class Row:
    """One variant of the kernel. Times are in seconds."""

    name: str
    passes: tuple[str, ...]
    llvm_opt: bool
    llvm_ran: bool
    """The compiler skips LLVM's optimiser on code that it would not improve."""
    seconds: Interval
    baseline: str | None
    speedup: Speedup | None
    """Over the row named `baseline` that has the same `llvm_opt`."""
    gb_per_second: float
    memcpy_share: float
    compile_seconds: float
    code_bytes: int
    loop_bodies: int
    conditions_per_element: float | None
    """None if there is no output, or the count depends on how long a loop turns out to run."""
    conditions_exact: bool
    same_code_as: str | None
    """The label of an earlier row with the same machine code, whose samples this one shares."""
    samples: tuple[float, ...]

    @property
    def label(self) -> str:
        return label(self.name, self.llvm_opt)


@dataclass(frozen=True, slots=True, repr=False)
class BenchResult:
    """Rows by label, as in `result["without partition"]`. It prints as a table."""

    kernel: str
    arguments: tuple[str, ...]
    threads: int
    traffic_bytes: int
    output_elements: int
    machine: dict[str, str]
    memcpy_samples: tuple[float, ...]
    rows: tuple[Row, ...]

    def __getitem__(self, label: str) -> Row:
        for row in self.rows:
            if row.label == label:
                return row
        raise KeyError(f"no row is labelled {label!r}; the rows are {[row.label for row in self.rows]}")

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)

    @property
    def is_steady(self) -> bool:
        """Whether two builds of the same variant showed no difference."""
        control = self[CONTROL].speedup
        return control is not None and control.verdict == "no difference"

    def to_json(self) -> str:
        heading = {"format": FORMAT, "version": VERSION, "confidence": CONFIDENCE}
        return json.dumps(heading | _plain(self), indent=1, allow_nan=False) + "\n"

    def to_csv(self) -> str:
        """A line for each row, without the samples."""
        records = [_flat(row) for row in self.rows]
        text = io.StringIO()
        writer = csv.DictWriter(text, list(records[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(records)
        return text.getvalue()

    def plot(self, path: str | os.PathLike[str]) -> None:
        """Draw the times, in the format that the suffix names. It needs the `plot` extra."""
        from jittir.aot.files import replacing
        from jittir.harness.plots import image_format, save_plot

        kind = image_format(Path(path))
        with replacing([Path(path)]) as [draft]:
            save_plot(self, draft, kind)

    def __str__(self) -> str:
        from jittir.harness.tables import as_text

        return as_text(self)

    def __repr__(self) -> str:
        return f"<jittir benchmark of {self.kernel}: {len(self.rows)} rows>"


def _plain(value: Any) -> Any:
    match value:
        case BenchResult() | Row():
            return {field.name: _plain(getattr(value, field.name)) for field in fields(value)}
        case Interval() | Speedup():
            return value._asdict()
        case tuple():
            return [_plain(item) for item in value]
    return value


def _flat(row: Row) -> dict[str, Any]:
    record: dict[str, Any] = {"version": VERSION}
    for name, value in _plain(row).items():
        if parts := {"seconds": Interval._fields, "speedup": Speedup._fields}.get(name):
            record.update({f"{name}_{part}": value and value[part] for part in parts})
        elif name != "samples":
            record[name] = " ".join(value) if name == "passes" else value
    return record
