"""`jittir run`: calls on memory-mapped .npy files. Results go to drafts, so a failure changes no file."""

from __future__ import annotations

import errno
import gc
import os
import shutil
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from jittir.aot.files import replacing
from jittir.calling.arguments import Array
from jittir.calling.signature import Signature
from jittir.cli.programs import blaming_user_code
from jittir.cli.values import is_byte_swapped, leaves, literal, mapped, mapped_for, named
from jittir.ir.buffer import Buffer
from jittir.ir.func import PrimFunc
from jittir.kernel import Kernel
from jittir.options import Options


def run_kernel(func: PrimFunc, options: Options, words: Sequence[str], outputs: Sequence[str]) -> None:
    """A written buffer goes to its -o file, or else back to the file given for it, or else is printed."""
    signature = Signature(func)
    given = _by_position(func, signature, words)
    places = _places(signature, given, outputs)
    kernel = Kernel(func, options)

    def call_on(files: Sequence[Path], after_call: ExitStack) -> list[str]:
        drafts = {func.params[k].name: draft for k, draft in zip(places, files, strict=True)}
        values: dict[str, Any] = {}
        for k, word in given.items():
            name = func.params[k].name
            if k not in signature.buffers:
                values[name] = literal(word)
            elif k not in signature.written:
                values[name] = mapped_for(signature.buffers[k], word)
            elif os.path.exists(word) or places[k] != word or k not in signature.optional:
                is_swapped = is_byte_swapped(mapped(word), signature.buffers[k])
                array = values[name] = np.load(shutil.copyfile(word, drafts[name]), mmap_mode="r+")
                if is_swapped:  # The draft is in native order during the call, and in its own again after.
                    values[name] = array.byteswap(inplace=True).view(array.dtype.newbyteorder())
                    after_call.callback(array.byteswap, inplace=True)

        def allocate(buffer: Buffer, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
            draft = drafts.get(buffer.name)
            return _new_file(draft, shape, dtype) if draft else np.zeros(shape, dtype)

        call = signature.bind((), values, allocate)
        kernel(*call.values)
        printed = sorted(signature.written.difference(places))
        return [f"{func.params[k].name} = {call.values[k]!r}" for k in printed]

    _write(list(places.values()), call_on)


def run_function(function: Callable[..., Any], words: Sequence[str], outputs: Sequence[str]) -> None:
    """A numpy function, on whatever shapes and types the files have."""
    plain, by_name = named(words)

    def call_on(drafts: Sequence[Path], after_call: ExitStack) -> list[str]:
        args, kwargs = list(map(_value, plain)), {name: _value(word) for name, word in by_name.items()}
        with blaming_user_code():
            results = list(leaves(function(*args, **kwargs)))
        if not outputs:
            return list(map(repr, results))
        _check_count(outputs, [f"result {k}" for k in range(len(results))])
        for draft, result in zip(drafts, results, strict=True):
            with draft.open("wb") as file:
                np.save(file, result, allow_pickle=False)
        return []

    _write(outputs, call_on)


def _write(paths: Sequence[str], call_on: Callable[[Sequence[Path], ExitStack], list[str]]) -> None:
    """Windows cannot move or delete a mapped file, so no array may outlive `call_on`, which gives lines."""
    with replacing([Path(path) for path in paths]) as drafts:
        try:
            with ExitStack() as after_call:
                lines = call_on(drafts, after_call)
        except BaseException as error:
            traceback.clear_frames(error.__traceback__)
            raise
        finally:
            if os.name == "nt":
                gc.collect()
    print(*lines, sep="\n", end="\n" if lines else "")


def _by_position(func: PrimFunc, signature: Signature, words: Sequence[str]) -> dict[int, str]:
    """The word for each parameter. If there are too few words, optional outputs are skipped, last first."""
    plain, by_name = named(words)
    names = [param.name for param in func.params]
    if unknown := sorted(by_name.keys() - set(names)):
        raise TypeError(f"{signature} has no parameter {unknown[0]}")
    free = [k for k, name in enumerate(names) if name not in by_name]
    if len(plain) > len(free):
        raise TypeError(f"too many arguments for {signature}: {' '.join(plain[len(free) :])}")
    skipped = [k for k in reversed(free) if k in signature.optional][: len(free) - len(plain)]
    in_order = dict(zip([k for k in free if k not in skipped], plain, strict=False))
    return in_order | {names.index(name): word for name, word in by_name.items()}


def _places(signature: Signature, given: Mapping[int, str], outputs: Sequence[str]) -> dict[int, str]:
    """The file for each written buffer. -o is for all of them, or for those that were left out."""
    written = sorted(signature.written)
    places = {k: given[k] for k in written if k in given}
    if outputs:
        left_out = [k for k in written if k not in given]
        takers = left_out if len(outputs) == len(left_out) else written
        _check_count(outputs, [signature.buffers[k].name for k in takers])
        places.update(zip(takers, outputs, strict=True))
    return places


def _check_count(outputs: Sequence[str], results: Sequence[str]) -> None:
    if len(outputs) != len(results):
        raise ValueError(f"give -o once for each result ({', '.join(results) or 'none'}); got {len(outputs)}")


def _new_file(path: Path, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    array: Array = np.lib.format.open_memmap(path, "w+", dtype, shape)
    if hasattr(os, "posix_fallocate"):
        # A full disk is an error now, and would be a fatal signal once the kernel writes.
        with path.open("r+b") as file:
            try:
                os.posix_fallocate(file.fileno(), 0, path.stat().st_size)
            except OSError as error:
                if error.errno not in (errno.EINVAL, errno.EOPNOTSUPP):  # Not every file system can.
                    raise
    return array


def _value(word: str) -> Any:
    try:
        return literal(word)
    except ValueError:
        return mapped(word) if word.lower().endswith(".npy") or os.path.exists(word) else word
