"""A private folder of checksummed files, of bounded size, that any number of processes may share.

An entry is a file named by its key: `MAGIC`, a checksum of key and contents, then the contents. It is
written under another name and renamed, and is never synced, since the checksum catches a torn one.
"""

from __future__ import annotations

import os
import re
import stat
from contextlib import suppress
from typing import NamedTuple

from jittir.runtime.cache.key import DIGEST_BYTES, digest

MAGIC = b"jittir cache 1\n"

_BLOCK = 4096
_LEDGER = "jittir.ledger"
"""A file that grows by a byte for each block stored, so that its length tells the folder's size."""

_OUR_FILES = r"[0-9a-f]{64}\.jittir(\.[0-9a-f]+\.tmp)?"
"""Nothing else is ever removed: the folder may be one that holds other things."""

_OPEN_FLAGS = sum(getattr(os, name, 0) for name in ("O_BINARY", "O_NOFOLLOW", "O_NONBLOCK"))


class StoredFile(NamedTuple):
    last_used: int
    path: str
    size: int


class Folder(NamedTuple):
    """No method raises for a damaged entry, or for a disk that is full or read-only."""

    path: str
    limit: int
    """In bytes."""

    def why_unsafe(self) -> str | None:
        """Why code from this folder must not be run, if there is a reason."""
        try:
            return _why_unsafe(os.stat(self.path))
        except OSError:
            return None

    def read(self, key: bytes) -> bytes | None:
        path = self._path_of(key)
        try:
            with open(path, "rb", opener=_open_private) as file:
                # Check the open file too, since someone could have swapped the folder after its check.
                status = os.fstat(file.fileno())
                if _why_unsafe(status) or not stat.S_ISREG(status.st_mode) or status.st_size > self.limit:
                    return None
                header, contents = file.read(len(MAGIC) + DIGEST_BYTES), file.read()
        except OSError:
            return None
        if header != MAGIC + digest(contents, key):
            return None
        with suppress(OSError):
            os.utime(path)
        return contents

    def write(self, key: bytes, contents: bytes) -> None:
        data = MAGIC + digest(contents, key) + contents
        if _blocks(len(data)) > self._blocks_after_eviction:
            return
        path = self._path_of(key)
        temporary = f"{path}.{os.urandom(8).hex()}.tmp"
        try:
            os.makedirs(self.path, 0o700, exist_ok=True)
            self._make_room(_blocks(len(data)))
            with open(temporary, "xb", opener=_open_private) as file:
                file.write(data)
            os.replace(temporary, path)
        except OSError:
            _remove(temporary)

    def files(self) -> list[StoredFile]:
        """The entries, and temporary files that a killed process left. The most recently used comes first."""
        found = []
        with suppress(OSError), os.scandir(self.path) as entries:
            for entry in entries:
                if re.fullmatch(_OUR_FILES, entry.name):
                    with suppress(OSError):
                        status = entry.stat(follow_symlinks=False)
                        found.append(StoredFile(status.st_mtime_ns, entry.path, status.st_size))
        return sorted(found, reverse=True)

    def clear(self) -> int:
        """Returns how many entries were removed."""
        _remove(os.path.join(self.path, _LEDGER))
        return sum([_remove(file.path) for file in self.files()])

    def _make_room(self, blocks: int) -> None:
        with open(os.path.join(self.path, _LEDGER), "ab", buffering=0, opener=_open_private) as ledger:
            ledger.write(bytes(blocks))
            booked = os.fstat(ledger.fileno()).st_size
            # A new ledger knows nothing of what the folder holds.
            if booked == blocks or booked * _BLOCK > self.limit:
                ledger.truncate(blocks + self._evict(self._blocks_after_eviction - blocks))

    def _evict(self, allowed: int) -> int:
        """Keep the most recently used files that fit in `allowed` blocks. Returns the blocks they take."""
        kept = 0
        for file in self.files():
            if kept + _blocks(file.size) <= allowed or not _remove(file.path):
                kept += _blocks(file.size)
        return kept

    @property
    def _blocks_after_eviction(self) -> int:
        """Below the limit, so that evictions are rare."""
        return self.limit * 3 // 4 // _BLOCK

    def _path_of(self, key: bytes) -> str:
        return os.path.join(self.path, f"{key.hex()}.jittir")


def _why_unsafe(status: os.stat_result) -> str | None:
    if not hasattr(os, "geteuid"):
        return None  # Windows keeps a user's local folders private, by other means than these bits.
    if status.st_uid != os.geteuid():
        return "it belongs to another user"
    return "other users can write to it" if status.st_mode & (stat.S_IWGRP | stat.S_IWOTH) else None


def _open_private(path: str, flags: int) -> int:
    return os.open(path, flags | _OPEN_FLAGS, 0o600)


def _blocks(size: int) -> int:
    return -(-size // _BLOCK)


def _remove(path: str) -> bool:
    try:
        os.unlink(path)
    except OSError:
        return False
    return True
