"""A variant: a function compiled for one arrangement of its arrays in memory."""

from __future__ import annotations

from dataclasses import astuple, replace
from typing import Any, NamedTuple

from jittir.codegen.backend import object_code
from jittir.codegen.failure import Failure
from jittir.codegen.module import Module, generate
from jittir.codegen.target import Target
from jittir.ir.buffer import Buffer
from jittir.ir.expr import Load
from jittir.ir.func import PrimFunc
from jittir.ir.reporting import reporting_bugs
from jittir.ir.stmt import Store
from jittir.ir.traverse import replace_nodes, walk
from jittir.options import Options
from jittir.passes.pipeline import lower
from jittir.runtime.cache import cached
from jittir.runtime.entry import Entry
from jittir.runtime.strides import DenseChain, with_chain
from jittir.runtime.threads import thread_count
from jittir.support.forking import lazy
from jittir.support.stack import deep_recursion, on_large_stack


class Arrangement(NamedTuple):
    """What a variant is compiled for. The default is the fast one: contiguous and disjoint."""

    strided: tuple[tuple[int, DenseChain], ...] = ()
    """The position and the dense axes of each array whose strides are not those of its buffer."""
    overlapping: bool = False


class Variant:
    """Its code may come from the disk cache. The passes then run only if someone asks to see their work."""

    def __init__(self, func: PrimFunc, target: Target, options: Options) -> None:
        self._func = func
        self._target = target
        self._options = options
        self.entry = self._load() if target.runs_here else None
        """None if the target is another machine."""
        if self.entry is None:
            _ = self.module  # What cannot be compiled is refused now, for any target.

    @lazy
    @on_large_stack
    def stages(self) -> dict[str, PrimFunc]:
        """The function after each pass, in order."""
        with reporting_bugs("lowering", self._func):
            return lower(self._func, self._options)

    @property
    def lowered(self) -> PrimFunc:
        return next(reversed(self.stages.values()))

    @lazy
    @on_large_stack
    @deep_recursion()
    def module(self) -> Module:
        with reporting_bugs("code generation", self.lowered):
            return generate(self.lowered, self._target, self._options, polls=self._target.runs_here)

    def _load(self) -> Entry:
        inputs = self._func, self._target, thread_count(self._options.threads)
        code, symbol, failures = cached(self._compile, self._options, *inputs)
        with reporting_bugs("linking", self._func):
            # No pass changes the parameters or the sizes.
            known = [Failure(*failure) for failure in failures]
            return Entry(self._func, code, symbol, known, cache=self._options.cache)

    def _compile(self) -> tuple[bytes, str, list[Any]]:
        """All that an `Entry` needs, as plain data."""
        with reporting_bugs("code generation", self.lowered):
            code = object_code(self.module, self._target, self._options)
        return code, self.module.symbol, [astuple(failure) for failure in self.module.failures]


@on_large_stack
@deep_recursion()
def build_variant(func: PrimFunc, arrangement: Arrangement, target: Target, options: Options) -> Variant:
    with reporting_bugs("lowering", func):
        arranged = _with_strides(func, arrangement)
    # The function and the options are the cache key, so they must carry the whole arrangement.
    return Variant(arranged, target, replace(options, overlapping=arrangement.overlapping))


@deep_recursion()
def needing_dense_memory(func: PrimFunc) -> frozenset[int]:
    """The positions of the parameters that are viewed or moved as vectors, which strides would break."""
    storages = set()
    for node in walk(func.body):
        if isinstance(node, Load | Store):
            moved = node.value if isinstance(node, Store) else node
            if moved.dtype.lanes > 1 or node.buffer not in func.params:
                storages.add(node.buffer.storage)
    return frozenset(k for k, p in enumerate(func.params) if isinstance(p, Buffer) and p.storage in storages)


def _with_strides(func: PrimFunc, arrangement: Arrangement) -> PrimFunc:
    if not arrangement.strided:
        return func
    params, sizes = list(func.params), list(func.sizes)
    swaps: dict[Buffer, Buffer] = {}
    for position, chain in arrangement.strided:
        dense = params[position]
        assert isinstance(dense, Buffer)
        swaps[dense], symbols = with_chain(dense, chain)
        params[position] = swaps[dense]
        sizes += symbols
    return replace(func, params=tuple(params), sizes=tuple(sizes), body=replace_nodes(func.body, swaps))
