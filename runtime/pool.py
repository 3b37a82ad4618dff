"""The process's one thread pool. It is loaded for the first kernel that imports it."""

from __future__ import annotations

from jittir.codegen.handwritten.pool import POOL_SYMBOL, pool_ir
from jittir.codegen.llvm import binding
from jittir.codegen.module import Module
from jittir.codegen.target import resolve_target
from jittir.options import Options
from jittir.runtime.cache import cached_object_code
from jittir.runtime.linker import LinkedObject, link

_loaded: list[LinkedObject] = []
"""Holds the pool once it is loaded. It is never unloaded, since its workers never end."""


def pool_imports(kernel_code: bytes, use_cache: bool = False) -> dict[str, int]:
    """What `link` has to be given for a kernel's object code."""
    if POOL_SYMBOL.encode() not in kernel_code:
        return {}
    with binding():  # Its lock keeps two threads from loading a pool each.
        if not _loaded:
            _loaded.append(link(pool_object(use_cache), [POOL_SYMBOL]))
        return {POOL_SYMBOL: _loaded[0].address(POOL_SYMBOL)}


def pool_object(use_cache: bool = False) -> bytes:
    target = resolve_target()
    module = Module(pool_ir(target), POOL_SYMBOL, (), worth_optimizing=False)
    return cached_object_code(module, target, Options(cache=use_cache))
