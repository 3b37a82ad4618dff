"""Replaces files all together or not at all."""

from __future__ import annotations

import errno
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path


@contextmanager
def replacing(paths: Sequence[Path]) -> Iterator[list[Path]]:
    """Gives a temporary file for each path. They replace the paths only if the block raises nothing."""
    with ExitStack() as scratch:
        places = [_destination(path) for path in paths]
        if len(set(places)) < len(places):
            raise ValueError(f"two outputs would go to one file: {', '.join(map(str, paths))}")
        drafts = [scratch.enter_context(_folder_beside(place)) / "new" for place in places]
        try:
            yield drafts
        except OSError as error:
            # A full disk names no file, and a draft's name means nothing to the user.
            shown = dict(zip(map(str, drafts), map(str, paths), strict=True))
            error.filename = shown.get(str(error.filename), error.filename or ", ".join(shown.values()))
            raise
        with ExitStack() as undo:
            for draft, place in zip(drafts, places, strict=True):
                if place.exists():
                    shutil.copymode(place, draft)
                    old = _backed_up(place, draft.with_name("old"))
                    os.replace(draft, place)
                    undo.callback(os.replace, old, place)
                else:
                    os.replace(draft, place)
                    undo.callback(place.unlink)
            undo.pop_all()


def _destination(path: Path) -> Path:
    """The file that a write to `path` would change, after following symbolic links."""
    place = Path(os.path.realpath(path))
    if place.exists() and not place.is_file():
        raise OSError(errno.EISDIR if place.is_dir() else errno.EINVAL, "Not a regular file", str(path))
    return place


@contextmanager
def _folder_beside(place: Path) -> Iterator[Path]:
    """A temporary folder on the same file system as `place`, so that a rename from it is atomic."""
    try:
        folder = tempfile.TemporaryDirectory(prefix=".jittir-", dir=place.parent, ignore_cleanup_errors=True)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(place.parent)) from None
    with folder as name:
        yield Path(name)


def _backed_up(file: Path, backup: Path) -> Path:
    try:
        os.link(file, backup)
    except OSError:
        shutil.copy2(file, backup)
    return backup
