"""A whole function: what every front end makes and every pass transforms."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

from jittir.ir.buffer import Buffer
from jittir.ir.dtype import DType
from jittir.ir.equality import structural_hash, structurally_equal
from jittir.ir.expr import Var
from jittir.ir.index import IndexVar
from jittir.ir.stmt import NO_ATTRIBUTES, Attributes, Stmt

Param: TypeAlias = Buffer | IndexVar | Var


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class PrimFunc:
    """A function that writes its results into its buffer parameters."""

    name: str
    params: tuple[Param, ...]
    body: Stmt
    sizes: tuple[IndexVar, ...] = ()
    """The symbols in the parameters' shapes and strides that are no parameters themselves, in C order."""
    attributes: Attributes = NO_ATTRIBUTES
    notes: tuple[str, ...] = field(default=(), compare=False)
    """What passes have to tell the user, for `explain()`. No part of the program."""

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return tuple(param for param in self.params if isinstance(param, Buffer))

    def with_body(self, body: Stmt, notes: tuple[str, ...] | list[str] = ()) -> PrimFunc:
        if body is self.body and not notes:
            return self
        return replace(self, body=body, notes=tuple(dict.fromkeys((*self.notes, *notes))))

    def script(
        self, dialect: Literal["jittir", "tvm"] = "jittir", sugar: bool = True, syntax_sugar: bool = True
    ) -> str:
        """TVMScript that parses back to this function, or with `dialect="tvm"`, that today's TVM runs.

        Without `sugar`, which TVM calls `syntax_sugar`, there is no `T.grid` and no `T.axis.remap`.
        """
        from jittir.ir.printer import print_function  # It imports this module.

        return print_function(self, dialect, sugar and syntax_sugar)

    def __repr__(self) -> str:
        return self.script()

    def _repr_html_(self) -> str:
        from jittir.support.notebook import source_as_html

        return source_as_html(self.script())

    def __reduce__(self) -> tuple[object, ...]:
        from jittir.interop.pickling import reduce_func

        return reduce_func(self)

    def __copy__(self) -> PrimFunc:
        return self

    def __deepcopy__(self, memo: object) -> PrimFunc:
        return self

    def __eq__(self, other: object) -> bool:
        """Whether the two are the same program, whatever their names and notes."""
        if not isinstance(other, PrimFunc):
            return NotImplemented
        return self is other or structurally_equal(self, other)

    def __hash__(self) -> int:
        return structural_hash(self)


def declared_dtype(param: Param) -> DType:
    """The type that a caller passes, which for an index may be narrower than the type it computes in."""
    return param.declared if isinstance(param, IndexVar) else param.dtype


def sizes_by_appearance(params: Iterable[Param], symbols: Iterable[IndexVar]) -> tuple[IndexVar, ...]:
    """The `symbols` that the parameters' shapes and strides use, in order of first appearance."""
    candidates = list(symbols)
    extents = [extent for param in params for extent in param.children()]
    return tuple(dict.fromkeys(var for extent in extents for var in candidates if var in extent.free))
