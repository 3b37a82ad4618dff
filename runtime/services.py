"""The native code that all kernels of a process share: the thread pool, and the poll for signals."""

from __future__ import annotations

from jittir.codegen.handwritten.pool import POOL_SYMBOL, pool_ir
from jittir.codegen.llvm import binding
from jittir.codegen.module import Module
from jittir.codegen.polling import POLL_SYMBOL
from jittir.codegen.target import resolve_target
from jittir.options import Options
from jittir.runtime.cache import cached_object_code
from jittir.runtime.linker import LinkedObject, link
from jittir.runtime.signals import poll_imports, poll_ir

_loaded: dict[str, LinkedObject] = {}
"""Each is loaded for the first kernel that imports it, and never unloaded, since workers never end."""


def service_imports(kernel_code: bytes, use_cache: bool = False) -> dict[str, int]:
    """What `link` has to be given for a kernel's object code."""
    wanted = [symbol for symbol in (POOL_SYMBOL, POLL_SYMBOL) if symbol.encode() in kernel_code]
    with binding():  # Its lock keeps two threads from loading a pool each.
        for symbol in wanted:
            if symbol not in _loaded:
                _loaded[symbol] = link(service_object(symbol, use_cache), [symbol], poll_imports())
    return {symbol: _loaded[symbol].address(symbol) for symbol in wanted}


def service_object(symbol: str, use_cache: bool = False) -> bytes:
    target = resolve_target()
    text = pool_ir(target) if symbol == POOL_SYMBOL else poll_ir(target)
    module = Module(text, symbol, (), worth_optimizing=False)
    return cached_object_code(module, target, Options(cache=use_cache))
