"""The rows of a benchmark: which passes are on in each, and what it is compared with."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from jittir.options import Options

SWITCHES = ("partition", "hoist", "hoist_layout", "fuse", "strips", "vectorize")
LOOP_SWITCHES = SWITCHES[:2]
"""LLVM does some of their work itself, so their rows are also measured without its optimiser."""

NOTHING = "everything off"
FULL = "full pipeline"
CONTROL = "full pipeline again"


class Trial(NamedTuple):
    name: str
    passes: tuple[str, ...]
    """The switches that are on."""
    llvm_opt: bool
    baseline: str | None
    """The name of the trial, with the same `llvm_opt`, that this one is compared with."""

    @property
    def label(self) -> str:
        return label(self.name, self.llvm_opt)

    def applied_to(self, options: Options) -> Options:
        switches = {switch: switch in self.passes for switch in SWITCHES}
        return replace(options.updated(**switches), llvm_opt=self.llvm_opt, cache=False)


def label(name: str, llvm_opt: bool) -> str:
    return name if llvm_opt else f"{name}, LLVM off"


def without(switch: str) -> str:
    return f"without {switch}"


def _trials(llvm_opt: bool, dropped: tuple[str, ...]) -> list[Trial]:
    return [
        Trial(NOTHING, (), llvm_opt, None),
        *[Trial(f"{switch} alone", (switch,), llvm_opt, NOTHING) for switch in LOOP_SWITCHES],
        Trial(" + ".join(LOOP_SWITCHES), LOOP_SWITCHES, llvm_opt, NOTHING),
        Trial(FULL, SWITCHES, llvm_opt, NOTHING),
        *[Trial(without(off), tuple([s for s in SWITCHES if s != off]), llvm_opt, FULL) for off in dropped],
    ]


TRIALS = (*_trials(True, SWITCHES), Trial(CONTROL, SWITCHES, True, FULL), *_trials(False, LOOP_SWITCHES))
