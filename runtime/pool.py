"""The process's one thread pool. It is loaded for the first kernel that imports it."""

from __future__ import annotations

from functools import cache

from jittir.codegen.handwritten.pool import POOL_SYMBOL, pool_ir
from jittir.codegen.llvm import binding
from jittir.codegen.module import Module
from jittir.codegen.target import resolve_target
from jittir.options import Options
from jittir.runtime.cache import cached_object_code
from jittir.runtime.linker import LinkedObject, link


def pool_imports(kernel_code: bytes, use_cache: bool = False) -> dict[str, int]:
    """What `link` has to be given for a kernel's object code."""
    if POOL_SYMBOL.encode() not in kernel_code:
        return {}
    with binding():  # Its lock keeps two threads from loading a pool each.
        pool = _the_pool()
        pool.library = pool.library or link(pool_object(use_cache), [POOL_SYMBOL])
        return {POOL_SYMBOL: pool.library.address(POOL_SYMBOL)}


def pool_object(use_cache: bool = False) -> bytes:
    target = resolve_target()
    module = Module(pool_ir(target), POOL_SYMBOL, (), worth_optimizing=False)
    return cached_object_code(module, target, Options(cache=use_cache))


class _Pool:
    library: LinkedObject | None = None
    """Never unloaded, since its workers never end."""


@cache
def _the_pool() -> _Pool:
    return _Pool()
