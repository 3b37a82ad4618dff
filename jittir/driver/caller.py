"""A compiled function as a callable, and the Python path of its calls."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from jittir.calling.signature import Call
from jittir.codegen.backend import assembly, optimized_ir
from jittir.driver.chain import EntryChain
from jittir.driver.explain import explain
from jittir.driver.family import Family, Route
from jittir.ir.func import PrimFunc
from jittir.ir.index import IndexVar
from jittir.options import Options
from jittir.support.stack import on_large_stack

if TYPE_CHECKING:
    from jittir.runtime.fastcall.description import EntrySpec

MAX_ENTRIES = 8
"""Native entries for one function. Each slows the calls that pass it on the way to an older one."""


class Executable:
    """A compiled function to call and to inspect. `jittir.Kernel` adds what needs higher layers."""

    # As a slot, `__call__` can hold a builtin, and a call then passes through no Python frame.
    __slots__ = ("__call__", "__dict__", "__weakref__")
    __call__: Callable[..., Any]

    def __init__(self, func: PrimFunc, options: Options, sizes: Mapping[IndexVar, int] | None = None) -> None:
        self._family = Family(func, options, sizes)
        self.__call__ = Caller(self._family, EntryChain(self, MAX_ENTRIES)).call

    def script(self, after: str | None = None) -> str:
        """The final IR as TVMScript, or the IR after the pass named `after`."""
        stages = self._family.contiguous.stages
        if after is not None and after not in stages:
            raise ValueError(f"no pass is named {after!r}; the passes are {', '.join(stages)}")
        return (self._family.contiguous.lowered if after is None else stages[after]).script()

    @on_large_stack
    def llvm_ir(self) -> str:
        """The LLVM IR, after LLVM's own passes."""
        return optimized_ir(self._family.contiguous.module, self._family.target, self._family.options)

    @on_large_stack
    def asm(self) -> str:
        """The machine code, as assembly."""
        return assembly(self._family.contiguous.module, self._family.target, self._family.options)

    def explain(self) -> str:
        """What the compiler made of the function, in a few lines."""
        family = self._family
        heading = f"{family.signature} for {family.target.triple} {family.target.cpu}"
        return "\n".join([heading, *explain(self._family.contiguous.stages, family.options)])


class Caller:
    """Takes the calls that no native entry does. As a part of `Executable` it would be a reference cycle."""

    def __init__(self, family: Family, chain: EntryChain) -> None:
        self._family, self._chain = family, chain

    def call(self, /, *args: object, **kwargs: object) -> Any:
        """Run on arrays and scalars. Write-only buffers that are left out are allocated and returned."""
        family, given = self._family, (*args, *kwargs.values())
        kinds = tuple(map(type, given))
        for value, kind in zip(given, kinds, strict=True):
            if kind is not np.ndarray and hasattr(kind, "__jittir_call__"):
                return value.__jittir_call__(family.func, args, kwargs)  # type: ignore[attr-defined]
        call = family.bind(args, kwargs)
        if (route := family.run(call)) is not None:
            buffers = family.signature.buffers
            opaque_dtypes = [call.values[k].dtype for k in buffers if buffers[k].dtype.kind == "opaque"]
            form = kinds, tuple(kwargs), family.writes_foreign_memory(call), *opaque_dtypes
            if self._chain.count(form, route):
                self._chain.add(form, family, lambda: self._describe(route, call, args, kwargs), self.call)
        return call.result

    def _describe(
        self, route: Route, call: Call, args: Sequence[object], kwargs: Mapping[str, object]
    ) -> EntrySpec | None:
        from jittir.runtime.fastcall.description import Argument

        names = [param.name for param in self._family.func.params]
        positions = *range(len(args)), *map(names.index, kwargs)
        given = {positions[k]: (Argument(k), value) for k, value in enumerate((*args, *kwargs.values()))}
        new = tuple([k for k in range(len(names)) if k not in given])
        result = new[0] if len(new) == 1 else new or None
        return self._family.describe(
            route, call, given, positional=len(args), keywords=tuple(kwargs), result=result
        )
