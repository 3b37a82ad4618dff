"""The one list of passes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from jittir.errors import CompileError
from jittir.ir.func import PrimFunc
from jittir.ir.meter import OutOfWork, metered
from jittir.ir.reporting import reporting_bugs
from jittir.ir.traverse import walk
from jittir.limits import PASS_WORK, PASS_WORK_PER_NODE
from jittir.options import Options
from jittir.passes.arrange_loops import arrange_loops
from jittir.passes.blocks_to_opaque import blocks_to_opaque
from jittir.passes.check_bounds import check_bounds
from jittir.passes.compute_in_strips import compute_in_strips
from jittir.passes.factor_windows import factor_windows
from jittir.passes.fuse import fuse
from jittir.passes.hoist import hoist
from jittir.passes.hoist_layout import hoist_layout
from jittir.passes.join_reductions import join_reductions
from jittir.passes.join_time_steps import join_time_steps
from jittir.passes.mark_likely import mark_likely
from jittir.passes.merge_loops import merge_loops
from jittir.passes.name_offsets import name_offsets
from jittir.passes.narrow_integers import narrow_integers
from jittir.passes.normalize import normalize
from jittir.passes.parallelize import parallelize
from jittir.passes.partition import partition
from jittir.passes.remove_likely import remove_likely
from jittir.passes.share_storage import share_storage
from jittir.passes.shrink_temporaries import shrink_temporaries
from jittir.passes.simplify import simplify
from jittir.passes.split_divisions import split_divisions
from jittir.passes.trim_stages import trim_stages
from jittir.passes.vectorize import vectorize
from jittir.support.stack import deep_recursion

Transform = Callable[[PrimFunc, Options], PrimFunc]


@dataclass(frozen=True, slots=True)
class Pass:
    transform: Transform
    switch: Callable[[Options], bool] | None = None
    """Whether the options turn the pass on. None for a pass that the later ones depend on."""
    needs: tuple[Transform, ...] = ()
    """The passes to run first when this one is called alone. They change nothing when run again."""

    @property
    def name(self) -> str:
        return self.transform.__name__

    def is_on(self, options: Options) -> bool:
        return self.switch is None or self.switch(options)

    @deep_recursion()
    def __call__(self, func: PrimFunc, **options: Any) -> PrimFunc:
        """Run this pass alone, after those that it needs. The options are those of `jittir.compile`."""
        if not isinstance(func, PrimFunc):
            raise TypeError(f"{self.name} takes a PrimFunc, got {type(func).__name__}")
        chosen = Options().updated(**options)
        for step in (*map(Pass, self.needs), self) if self.is_on(chosen) else ():
            func = step.run(func, chosen)
        return func

    def run(self, func: PrimFunc, options: Options) -> PrimFunc:
        try:
            with (
                reporting_bugs(f"pass {self.name}", func),
                metered(PASS_WORK, lambda: PASS_WORK_PER_NODE * sum(1 for _ in walk(func.body))),
            ):
                return self.transform(func, options)
        except OutOfWork:
            if self.switch is None:
                raise CompileError(
                    f"{func.name} is too intricate: the pass {self.name} went past its limit of work; "
                    "split it into smaller functions"
                ) from None
            return func.with_body(func.body, [f"{self.name} is skipped: it went past its limit of work"])


_LOOPS = (normalize, blocks_to_opaque)

PIPELINE = (
    Pass(normalize),
    Pass(hoist_layout, lambda options: options.hoist_layout and not options.overlapping, (normalize,)),
    Pass(factor_windows, lambda options: options.fuse and not options.overlapping, (normalize,)),
    Pass(join_time_steps, lambda options: options.strips and not options.overlapping, (normalize,)),
    Pass(fuse, lambda options: options.fuse and not options.overlapping, (normalize,)),
    Pass(blocks_to_opaque),
    Pass(simplify),
    Pass(trim_stages, lambda options: options.fuse and not options.overlapping, (*_LOOPS, simplify)),
    Pass(join_reductions, lambda options: options.fuse and not options.overlapping, _LOOPS),
    Pass(shrink_temporaries, needs=_LOOPS),
    Pass(compute_in_strips, lambda options: options.strips and not options.overlapping, (*_LOOPS, simplify)),
    Pass(share_storage, needs=(*_LOOPS, simplify)),
    Pass(name_offsets, lambda options: options.hoist and not options.overlapping, _LOOPS),
    Pass(split_divisions, lambda options: options.partition, _LOOPS),
    Pass(arrange_loops, needs=_LOOPS),
    Pass(mark_likely, lambda options: options.partition),
    Pass(partition, lambda options: options.partition, (*_LOOPS, mark_likely)),
    Pass(remove_likely),
    Pass(narrow_integers, lambda options: options.vectorize, (*_LOOPS, remove_likely)),
    Pass(hoist, lambda options: options.hoist, (*_LOOPS, remove_likely)),
    Pass(check_bounds, needs=(*_LOOPS, remove_likely)),
    Pass(merge_loops, needs=_LOOPS),
    Pass(vectorize, lambda options: options.vectorize, (*_LOOPS, remove_likely, merge_loops)),
    Pass(parallelize, needs=(*_LOOPS, merge_loops)),
)


@deep_recursion()
def lower(func: PrimFunc, options: Options) -> dict[str, PrimFunc]:
    """The function after each pass, in order. A pass that is switched off leaves it as it was."""
    stages = {}
    for step in PIPELINE:
        func = stages[step.name] = step.run(func, options) if step.is_on(options) else func
    return stages
