"""A kernel's object code, loaded and called through ctypes."""

from __future__ import annotations

import ctypes
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

import numpy as np

from jittir.calling.arguments import c_dtype, numpy_dtype
from jittir.codegen.failure import MAX_DETAILS, Failure
from jittir.ir.buffer import Buffer
from jittir.ir.func import PrimFunc
from jittir.runtime.allocation import keep_freed_memory
from jittir.runtime.linker import link
from jittir.runtime.services import service_imports
from jittir.runtime.signals import raise_from_handler

_Details = ctypes.c_int64 * MAX_DETAILS


class Entry:
    """Checks nothing: the arguments must be exactly what the code was compiled for."""

    def __init__(
        self,
        func: PrimFunc,
        object_code: bytes,
        symbol: str,
        failures: Sequence[Failure],
        *,
        cache: bool = False,
    ) -> None:
        """`cache` lets the services that this code is the first to need come from the disk cache."""
        self.failures = failures
        """What error code `k + 1` stands for."""
        self._passed_as = [None if isinstance(p, Buffer) else numpy_dtype(c_dtype(p)) for p in func.params]
        """The C type of each scalar, or None for a pointer."""
        types = [ctypes.c_void_p if t is None else np.ctypeslib.as_ctypes_type(t) for t in self._passed_as]
        types += [ctypes.c_int64] * len(func.sizes)
        library = link(object_code, [symbol, f"{symbol}_detail"], service_imports(object_code, cache))
        if b"malloc" in object_code or b"calloc" in object_code:
            keep_freed_memory()

        def function(name: str, *argtypes: Any) -> Any:
            pointer: Any = ctypes.CFUNCTYPE(ctypes.c_int, *argtypes)(library.address(name))
            pointer._library = library  # The code is unloaded with the last function that points into it.
            return pointer

        self.plain = function(symbol, *types)
        """Returns 0 or an error code."""
        self.with_details = function(f"{symbol}_detail", *types, ctypes.c_void_p)
        """The same, with a last argument that receives the numbers for the message."""

    def run(self, values: Sequence[Any], sizes: Sequence[int]) -> None:
        """Call with an array or a numpy scalar for each parameter, and raise what the kernel reports."""
        arguments = [
            value.ctypes.data if dtype is None else value.view(dtype).item()
            for value, dtype in zip(values, self._passed_as, strict=True)
        ]
        details = _Details()
        if code := self.with_details(*arguments, *sizes, details):
            self.fail(code, details)

    def fail(self, code: int, details: Iterable[int]) -> NoReturn:
        """Raises what an error code stands for."""
        raise_from_handler()
        raise self.failures[code - 1].exception(details)
