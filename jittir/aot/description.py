"""What an exported kernel says about itself, so that `jittir.load` can check calls. A stored format.

Each kernel's is `MARK`, then JSON, then a NUL. The loader searches the file for the mark. One fixed symbol
would clash when several exported objects are linked into a library. Version 1:

    name        the plain C entry
    entry       the same with one more argument, an array for the integers in a failure's message
    details     the length of that array
    signature   TVMScript with the parameters and sizes, and no body
    written     positions of the buffers that are written
    optional    those of them that a call may leave out
    overwritten those of them in which nothing of the old contents survives
    failures    from code 1 on: a builtin exception's name, and the message's parts with null for an integer

Add keys freely. Change the meaning of one only under a new version, and keep reading the old.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass, fields

MARK = b"\xffjittir kernel\xff"
VERSION = 1


@dataclass(frozen=True, slots=True)
class Description:
    name: str
    entry: str
    details: int
    signature: str
    written: list[int]
    optional: list[int]
    overwritten: list[int]
    failures: list[tuple[str, tuple[str | None, ...]]]

    def encode(self) -> bytes:
        return MARK + json.dumps({"version": VERSION, **asdict(self)}, separators=(",", ":")).encode() + b"\0"


def descriptions_in(data: bytes) -> Iterator[Description]:
    """Raises ValueError on one that cannot be read."""
    for found in re.finditer(re.escape(MARK) + rb"([^\0]*)", data):
        try:
            stored = json.loads(found[1])
            if stored["version"] > VERSION:
                raise ValueError("it was exported by a newer jittir; upgrade jittir to load it")
            yield Description(**{field.name: stored[field.name] for field in fields(Description)})
        except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError):
            raise ValueError("the description of a kernel in it is damaged") from None
