"""A whole function: what every front end makes and every pass transforms."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TypeAlias

from jittir.ir.buffer import Buffer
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
