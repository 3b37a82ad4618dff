"""The disk cache of compiled code. Whatever goes wrong with it costs a compile and nothing more."""

from __future__ import annotations

import marshal
import os
import re
import sys
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from jittir.codegen.backend import object_code
from jittir.codegen.module import Module
from jittir.codegen.target import Target
from jittir.options import Options
from jittir.runtime.cache.folder import Folder
from jittir.runtime.cache.key import cache_key

DEFAULT_LIMIT = 256 << 20

Plain = TypeVar("Plain")


class CacheInfo(NamedTuple):
    path: str
    entries: int
    size: int
    """In bytes, as is `limit`."""
    limit: int
    problem: str | None
    """Why the folder is not used, if it is not."""

    def __str__(self) -> str:
        lines = [
            f"folder: {self.path}",
            f"entries: {self.entries}",
            f"size: {self.size / 2**20:.2f} MiB of at most {self.limit / 2**20:.2f} MiB",
        ]
        return "\n".join([*lines, f"not used: {self.problem}"] if self.problem else lines)


def info() -> CacheInfo:
    """Where the cache is and what it holds."""
    folder = _folder()
    files = folder.files()
    size = sum(file.size for file in files)
    return CacheInfo(folder.path, len(files), size, folder.limit, folder.why_unsafe())


def clear() -> int:
    """Remove every entry, and no other file. Returns how many were removed."""
    return _folder().clear()


def cached(build: Callable[[], Plain], options: Options, *inputs: object) -> Plain:
    """What `build` returns, now or in an earlier process. That is bytes, numbers, text and tuples of them.

    It must depend on nothing but `options`, `inputs` (see `cache_key`) and the compiler itself.
    """
    folder = _usable_folder() if options.cache else None
    if folder is None:
        return build()
    key = cache_key(options, *inputs)
    if (contents := folder.read(key)) is not None:
        stored: Plain = marshal.loads(contents)
        return stored
    built = build()
    folder.write(key, marshal.dumps(built))  # type: ignore[arg-type]
    return built


def remember(note: object, options: Options, *inputs: object) -> None:
    """Stores plain data that a later process may `recall`, in place of any earlier note for these inputs."""
    if folder := _usable_folder() if options.cache else None:
        folder.write(cache_key(options, *inputs), marshal.dumps(note))  # type: ignore[arg-type]


def recall(options: Options, *inputs: object) -> Any:
    folder = _usable_folder() if options.cache else None
    contents = folder.read(cache_key(options, *inputs)) if folder else None
    return None if contents is None else marshal.loads(contents)


def cached_object_code(module: Module, target: Target, options: Options) -> bytes:
    """`codegen.backend.object_code`, through the cache."""
    return cached(lambda: object_code(module, target, options), options, module, target)


def _usable_folder() -> Folder | None:
    folder = _folder()
    if not folder.limit or not os.path.isabs(folder.path):
        return None
    if reason := folder.why_unsafe():
        warnings.warn(f"jittir is not using the cache folder {folder.path}: {reason}", stacklevel=1)
        return None
    return folder


def _folder() -> Folder:
    chosen = os.environ.get("JITTIR_CACHE_DIR")
    path = os.path.expanduser(chosen or _platform_path())
    try:
        # Without a home folder the default stays a relative path, which turns the cache off.
        return Folder(os.path.abspath(path) if chosen else path, _limit())
    except OSError:  # The working directory is gone.
        return Folder(path, _limit())


def _platform_path() -> str:
    """The folder that platformdirs would choose. Importing that package takes longer than a cache hit."""
    if sys.platform == "win32":
        return os.path.join(os.environ.get("LOCALAPPDATA") or r"~\AppData\Local", "jittir", "Cache")
    if sys.platform == "darwin":
        return "~/Library/Caches/jittir"
    base = os.environ.get("XDG_CACHE_HOME", "")
    return os.path.join(base if os.path.isabs(base) else "~/.cache", "jittir")


def _limit() -> int:
    text = os.environ.get("JITTIR_CACHE_SIZE", "").strip()
    if not text:
        return DEFAULT_LIMIT
    if not (size := re.fullmatch(r"([0-9]{1,18})([KMG]?)", text.upper())):
        raise ValueError(f"JITTIR_CACHE_SIZE must be a size such as 500000, 64M or 2G, got {text!r}")
    return int(size[1]) << {"": 0, "K": 10, "M": 20, "G": 30}[size[2]]
