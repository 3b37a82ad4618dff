"""The one options object, shared by `jit`, `compile`, the passes and the command line."""

from __future__ import annotations

from dataclasses import dataclass, field, fields, replace
from typing import Any

from jittir.cost.machine import Machine
from jittir.cost.tuning import Tuning, current_tuning


@dataclass(frozen=True, slots=True)
class Options:
    """No combination of these changes a result, `fastmath` and false assumptions aside."""

    fuse: bool = True
    strips: bool = True
    hoist_layout: bool = True
    partition: bool = True
    hoist: bool = True
    vectorize: bool = True
    partition_const_loops: bool = True
    fastmath: bool = False
    check_assumptions: bool = False
    llvm_opt: bool = True
    threads: int | None = None
    target: str | None = None
    cache: bool = True

    # The driver derives the rest, for each target and variant. Users cannot set them.
    machine: Machine = field(default=Machine(), repr=False, metadata={"derived": True})
    tuning: Tuning = field(default_factory=current_tuning, repr=False, metadata={"derived": True})
    overlapping: bool = field(default=False, repr=False, metadata={"derived": True})
    """Arguments may share memory, so no access may move past another."""

    def updated(self, **changes: Any) -> Options:
        """A copy with a user's keyword arguments applied, after checking them."""
        public = {f.name: f.default for f in fields(self) if not f.metadata}
        for name, value in changes.items():
            if name not in public:
                raise TypeError(f"unknown option {name!r}; the options are {', '.join(public)}")
            if isinstance(public[name], bool) and value not in (True, False):
                raise TypeError(f"option {name} must be True or False, got {value!r}")
        threads, target = changes.get("threads"), changes.get("target")
        if threads is not None and (not isinstance(threads, int) or threads < 1):
            raise ValueError(f"option threads must be a positive integer or None, got {threads!r}")
        if target is not None and not isinstance(target, str):
            raise TypeError(f"option target must be a string or None, got {target!r}")
        return replace(self, **changes)
