"""The `T` of TVMScript: `from jittir import tir as T`.

`@T.prim_func` parses the function's source and never calls it. Every other name here is a placeholder
that lets Python evaluate the annotations.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, overload

from jittir.ir.func import PrimFunc
from jittir.script.decorator import parse_function

__all__ = ["prim_func"]


@overload
def prim_func(function: Callable[..., object], /) -> PrimFunc: ...
@overload
def prim_func(**tvm_options: object) -> Callable[[Callable[..., object]], PrimFunc]: ...
def prim_func(function: Callable[..., object] | None = None, /, **tvm_options: object) -> Any:
    """Turn a function written in TVMScript into a `PrimFunc`. TVM's options mark it as TVM's."""
    return prim_func if function is None else parse_function(function, sys._getframe(1))


class _Placeholder:
    def __init__(self, name: str) -> None:
        self._name = name

    def _absorb(self, *args: object, **kwargs: object) -> _Placeholder:
        return self

    __call__ = __getitem__ = __neg__ = _absorb
    __add__ = __sub__ = __mul__ = __floordiv__ = __mod__ = _absorb
    __radd__ = __rsub__ = __rmul__ = __rfloordiv__ = __rmod__ = _absorb
    __iter__ = None  # Or Python would iterate through `__getitem__` for ever.

    def __repr__(self) -> str:
        return f"T.{self._name}"


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _Placeholder(name)
