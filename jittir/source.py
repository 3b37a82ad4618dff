"""What `compile` and `interpret` accept as a program."""

from __future__ import annotations

from jittir.ir.func import PrimFunc


def as_func(source: PrimFunc | str) -> PrimFunc:
    if isinstance(source, PrimFunc):
        return source
    if isinstance(source, str):
        from jittir.script import parse  # Only text pays for loading the parser.

        return parse(source)
    hint = "; decorate it with @T.prim_func" if callable(source) else ""
    raise TypeError(f"expected a PrimFunc or TVMScript text, got {type(source).__name__}{hint}")
