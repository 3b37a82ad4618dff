"""Native entries: builtins, generated as LLVM IR, that check a call and enter a kernel without Python.

An entry accepts one way to write a call, and passes any other call, valid or not, to its fallback
unchanged. So only the Python path words errors and picks variants, and entries chain:

    call = native_entry(description, fallback=call) or call
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NoReturn

from jittir.codegen.failure import MAX_DETAILS
from jittir.codegen.formulas import FormulaError
from jittir.codegen.module import Module
from jittir.codegen.target import resolve_target
from jittir.options import Options
from jittir.runtime.cache import cached_object_code
from jittir.runtime.entry import Entry
from jittir.runtime.fastcall import abi
from jittir.runtime.fastcall.description import EntrySpec, UnsupportedError
from jittir.runtime.fastcall.frame import EntryFrame
from jittir.runtime.fastcall.generate import KERNEL, emit_entry
from jittir.runtime.linker import link
from jittir.support.stack import deep_recursion, on_large_stack

_SYMBOL = "fastcall"
_MAX_PARAMETERS = 48
"""Overlap is tested pair by pair, so the entry grows with the square of this."""


@deep_recursion()
def native_entry(
    description: EntrySpec, fallback: Callable[..., Any], *, cache: bool = True
) -> Callable[..., Any] | None:
    """None if this interpreter, this numpy or this description needs the Python path."""
    if len(description.func.params) > _MAX_PARAMETERS or not abi.is_as_assumed():
        return None
    entry, frame = description.entry, EntryFrame(fallback)
    try:
        emit_entry(frame, description, partial(_raise_failure, entry))
    except (UnsupportedError, FormulaError):
        return None
    text = frame.finish(_SYMBOL)
    try:
        imports = {
            KERNEL: abi.address_of(entry.with_details),
            **abi.api_addresses(frame.builder.declarations),
        }
    except AttributeError:  # This version of CPython has dropped a private function.
        return None
    library = link(_compiled(text, cache), [_SYMBOL], imports)
    return abi.new_builtin(description.func.name, library.address(_SYMBOL), frame.objects, (library, entry))


@lru_cache(maxsize=64)
@on_large_stack
def _compiled(function: str, cache: bool) -> bytes:
    """Remembered by its text, which is the same for kernels with the same signature."""
    target = resolve_target()
    text = f'target triple = "{target.triple}"\n{function}'
    module = Module(text, _SYMBOL, (), worth_optimizing=False, is_glue=True)
    return cached_object_code(module, target, Options(cache=cache))


def _raise_failure(entry: Entry, code: int, details: int) -> NoReturn:
    entry.fail(code, (ctypes.c_int64 * MAX_DETAILS).from_address(details)[:])
