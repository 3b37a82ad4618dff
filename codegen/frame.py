"""The emitters' state for one LLVM function: the kernel's body, or a task that it calls."""

from __future__ import annotations

from jittir.codegen.builder import Builder
from jittir.codegen.exits import Exits
from jittir.codegen.expressions import Expressions
from jittir.codegen.memory import MemoryEmitter
from jittir.codegen.numbering import Numbering
from jittir.codegen.operations import Operations
from jittir.codegen.overflow import OverflowCheck
from jittir.codegen.target import Target
from jittir.options import Options


class Frame:
    def __init__(
        self,
        builder: Builder,
        known: Numbering,
        exits: Exits,
        overflow: OverflowCheck,
        target: Target,
        options: Options,
    ) -> None:
        self.builder = builder
        self.known = known
        self.exits = exits
        self.overflow = overflow
        self.memory = MemoryEmitter(builder, exits, target, options.tuning.stack_bytes)
        self.values = Expressions(builder, known, exits, overflow, Operations(target, options.fastmath))
