"""`load`: calls an exported library on numpy arrays, through cffi and without LLVM."""

from __future__ import annotations

import os
import struct
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import cffi
import numpy as np

from jittir.aot.description import Description, descriptions_in
from jittir.aot.names import c_type
from jittir.calling.arguments import Array, c_dtype, numpy_dtype
from jittir.calling.overlap import overlapping
from jittir.calling.signature import Signature
from jittir.codegen.failure import Failure
from jittir.errors import ParseError
from jittir.ir.buffer import Buffer
from jittir.ir.expr import Load, Undef
from jittir.ir.func import PrimFunc
from jittir.ir.index import ZERO
from jittir.ir.stmt import Store, seq
from jittir.runtime.allocation import as_raw, dense_copy, new_array
from jittir.script import parse


def load(path: str | os.PathLike[str]) -> Library:
    """Open a shared library that jittir exported, or that was linked from exported objects.

    Its kernels are attributes and items, and a library of one kernel can be called itself. Loading runs
    the library's code, so load only files that you trust.
    """
    path = Path(path)
    data = path.read_bytes()
    ffi = cffi.FFI()
    try:
        _check_format(data)
        descriptions = {description.name: description for description in descriptions_in(data)}
        if not descriptions:
            raise ValueError("it holds no kernel that jittir exported")
        handle = _opened(ffi, path, data)
        return Library({name: LoadedKernel(ffi, handle, about) for name, about in descriptions.items()})
    except (ValueError, ParseError, AttributeError) as error:
        raise ValueError(f"cannot load {path}: {error}") from None


class LoadedKernel:
    """Called like the `Kernel` that it was exported from, but refuses arrays that overlap."""

    def __init__(self, ffi: Any, handle: Any, description: Description) -> None:
        func = _with_effects(parse(description.signature), description)
        self._ffi, self._handle, self._description = ffi, handle, description
        self._signature = Signature(func)
        self._passed_as = [None if isinstance(p, Buffer) else numpy_dtype(c_dtype(p)) for p in func.params]
        self._overwritten = [func.params[k] for k in description.overwritten]
        types = ["uintptr_t" if isinstance(p, Buffer) else c_type(p) for p in (*func.params, *func.sizes)]
        ffi.cdef(f"int {description.entry}({', '.join([*types, 'int64_t *'])});")
        self._entry = getattr(handle, description.entry)

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        call = self._signature.bind(args, kwargs, self._allocate)
        buffers, written = self._signature.buffers, self._signature.written
        arrays = {k: call.values[k] for k in buffers}
        if shared := overlapping(arrays, written):
            names = " and ".join([buffers[k].name for k in sorted(shared)])
            problem = f"arguments {names} overlap" if len(shared) > 1 else f"argument {names} overlaps itself"
            raise ValueError(f"{problem}, which an exported kernel cannot take; pass a copy")
        # The library has code only for the declared layout.
        copied = [k for k, array in arrays.items() if not array.flags.c_contiguous and not buffers[k].strides]
        values = [dense_copy(value) if k in copied else value for k, value in enumerate(call.values)]
        self._run(values, call.sizes)
        for k in written.intersection(copied):
            as_raw(arrays[k])[...] = values[k]
        return call.result

    def __repr__(self) -> str:
        return f"<exported kernel {self._signature}>"

    def _run(self, values: list[Any], sizes: tuple[int, ...]) -> None:
        arguments = [
            value.ctypes.data if dtype is None else value.view(dtype).item()
            for value, dtype in zip(values, self._passed_as, strict=True)
        ]
        details = self._ffi.new("int64_t[]", self._description.details)
        if code := self._entry(*arguments, *sizes, details):
            error, message = self._description.failures[code - 1]
            raise Failure(error, tuple(message)).exception(details)

    def _allocate(self, buffer: Buffer, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        return new_array(shape, dtype, zeroed=buffer not in self._overwritten)


class Library:
    """The kernels of a loaded library, by name. It has no public methods, so a kernel may have any name."""

    def __init__(self, kernels: Mapping[str, LoadedKernel]) -> None:
        self._kernels = kernels
        vars(self).update(kernels)

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        if len(self._kernels) > 1:
            raise TypeError(f"the library has several kernels, so call one by name: {', '.join(self)}")
        [kernel] = self._kernels.values()
        return kernel(*args, **kwargs)

    def __getitem__(self, name: str) -> LoadedKernel:
        return self._kernels[name]

    def __getattr__(self, name: str) -> LoadedKernel:
        known = ", ".join(vars(self).get("_kernels", ()))
        raise AttributeError(f"the library has no kernel {name!r}; it has {known}")

    def __iter__(self) -> Iterator[str]:
        return iter(self._kernels)

    def __len__(self) -> int:
        return len(self._kernels)

    def __repr__(self) -> str:
        return f"<exported library of {', '.join(self)}>"


def _with_effects(func: PrimFunc, description: Description) -> PrimFunc:
    """Give `func` a body that is never run, from which `Signature` learns what is read and written."""
    stores = []
    for position in description.written:
        buffer = func.params[position]
        assert isinstance(buffer, Buffer)
        origin = (ZERO,) * len(buffer.shape)
        value = Undef(buffer.dtype) if position in description.optional else Load(buffer, origin)
        stores.append(Store(buffer, origin, value))
    return replace(func, body=seq(stores))


def _check_format(data: bytes) -> None:
    """Refuse objects, and truncated libraries: the dynamic loader accepts those, and the process crashes."""
    is_elf = data.startswith(b"\x7fELF")
    if data.startswith(b"!<arch>") or (is_elf and data[16:18] == b"\1\0"):
        raise ValueError("it is an object or a static library; export a .so file")
    if is_elf:
        # The table of sections comes last.
        start, size, count = struct.unpack_from("<Q10xHH", data.ljust(64, b"\xff"), 40)
        if start + size * count > len(data):
            raise ValueError("the file is truncated")


def _opened(ffi: Any, path: Path, data: bytes) -> Any:
    """Load the library under a new path. Given one that it knows, the loader would return the old code."""
    with tempfile.TemporaryDirectory(prefix="jittir-", ignore_cleanup_errors=True) as folder:
        copy, link = Path(folder, "copy.so"), Path(folder, "link.so")
        try:
            copy.write_bytes(data)
            return ffi.dlopen(str(copy))
        except OSError:
            link.symlink_to(path.absolute())  # Some systems run no code from their temporary folder.
        try:
            return ffi.dlopen(str(link))
        except OSError as error:
            cause = str(error).rpartition(f"{link}: ")[2].partition(".  Additionally")[0]
            raise ValueError(f"it is no shared library for this machine ({cause})") from None
