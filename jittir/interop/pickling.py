"""Functions and kernels pickle as TVMScript, which outlives node classes and belongs to no CPU.

A function is stored as `(text, name, parameter names)`, because the printer respells names that Python
would not read. A kernel is its function and the options that are not at their defaults. Format 1 differs
from format 2 only in its text, in which a bare literal takes the type of the value beside it.

Stored pickles name `load_func` and `load_kernel`, so these stay here and read every format there has been.
"""

from __future__ import annotations

import pickle
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any

from jittir.ir.buffer import Buffer
from jittir.ir.func import PrimFunc
from jittir.ir.index import IndexVar
from jittir.ir.node import Node
from jittir.ir.traverse import replace_nodes
from jittir.limits import MAX_SOURCE_CHARACTERS
from jittir.options import Options
from jittir.support.stack import deep_recursion

if TYPE_CHECKING:
    from jittir.kernel import Kernel

FORMAT = 2


def reduce_func(func: PrimFunc) -> tuple[object, ...]:
    text = func.script()
    if len(text) > MAX_SOURCE_CHARACTERS:
        raise pickle.PicklingError(
            f"{func.name} prints as {len(text)} characters, and the parser reads at most "
            f"{MAX_SOURCE_CHARACTERS}; pass large constants as arguments"
        )
    return load_func, (FORMAT, text, func.name, tuple([param.name for param in func.params]))


def reduce_kernel(func: PrimFunc, options: Options) -> tuple[object, ...]:
    return load_kernel, (FORMAT, func, chosen_options(options))


def chosen_options(options: Options) -> dict[str, Any]:
    """The keywords that give these options, with nothing that was derived from this machine."""
    public = [field for field in fields(options) if not field.metadata]
    return {f.name: getattr(options, f.name) for f in public if getattr(options, f.name) != f.default}


def load_func(version: int, *stored: Any) -> PrimFunc:
    from jittir.script import parse  # Compiling does not need the parser.

    check_format(version, FORMAT)
    text, name, parameter_names = stored
    return _renamed(parse(text, format=1 if version == 1 else None), name, parameter_names)


def load_kernel(version: int, *stored: Any) -> Kernel:
    from jittir.kernel import compile  # A function alone does not need the compiler.

    check_format(version, FORMAT)
    func, options = stored
    return compile(func, **options)


def check_format(version: int, newest: int) -> None:
    if version not in range(1, newest + 1):
        raise pickle.UnpicklingError(
            f"this was pickled in format {version!r}, and this jittir reads up to {newest}; upgrade jittir"
        )


@deep_recursion()
def _renamed(func: PrimFunc, name: str, parameter_names: tuple[str, ...]) -> PrimFunc:
    """Restore the names that the printer respelled, since callers pass arguments by them."""
    params = list(func.params)
    swaps: dict[Node, Node] = {}
    # Scalars first, since shapes use them.
    for k in sorted(range(len(params)), key=lambda k: isinstance(params[k], Buffer)):
        old = params[k]
        if isinstance(old, Buffer):
            new = params[k] = replace(replace_nodes(old, swaps), name=parameter_names[k])
            if new != old:
                swaps[old] = new
        elif old.name != parameter_names[k]:
            scalar = params[k] = replace(old, name=parameter_names[k])
            swaps[old] = scalar.index if isinstance(scalar, IndexVar) else scalar
    body = replace_nodes(func.body, swaps) if swaps else func.body
    return replace(func, name=name, params=tuple(params), body=body)
