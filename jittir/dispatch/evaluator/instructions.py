"""Decodes a code object, and hides where the versions of CPython only spell an instruction differently."""

from __future__ import annotations

import dis
import opcode
import re
import sys
from collections.abc import Callable
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple

VERSION = sys.version_info[:2]
NEWEST_VERSION = (3, 15)
"""A later version may give a known instruction another meaning, so there nothing is evaluated."""

NULL: Any = type("Null", (), {})()
"""An unbound variable, or the empty slot that CPython keeps on the stack beside a callee or an iterator."""

_SYNONYMS = {
    **dict.fromkeys(("RESUME", "PRECALL", "EXTENDED_ARG", "NOT_TAKEN", "COPY_FREE_VARS"), "NOP"),
    **dict.fromkeys(("LOAD_FAST_CHECK", "LOAD_FAST_BORROW", "LOAD_CLOSURE"), "LOAD_FAST"),
    **dict.fromkeys(("JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT"), "JUMP"),
    **dict.fromkeys(("POP_TOP", "END_FOR", "POP_ITER"), "POP"),
    "LOAD_FAST_BORROW_LOAD_FAST_BORROW": "LOAD_FAST_LOAD_FAST",
    "LOAD_SMALL_INT": "LOAD_CONST",
    "GET_YIELD_FROM_ITER": "GET_ITER",
    "INTRINSIC_UNARY_POSITIVE": "UNARY_POSITIVE",
    "INTRINSIC_LIST_TO_TUPLE": "LIST_TO_TUPLE",
    "INTRINSIC_STOPITERATION_ERROR": "NOP",
}


class Retrace(BaseException):
    """The function should be traced again, with what the evaluator has learned. It passes every handler."""


class Instruction(NamedTuple):
    name: str
    arg: int
    value: Any
    """The constant or name that `arg` selects. For a jump, the position of its target."""
    line: int
    handler: Handler | None


class Handler(NamedTuple):
    target: int
    depth: int
    pushes_position: bool


class Deferred:
    """What a variable holds when loading it has consequences, as in and after a loop of the kernel."""

    __slots__ = ("holds", "load")

    def __init__(self, load: Callable[[], Any], holds: Any) -> None:
        self.load = load
        self.holds = holds
        """The objects that loading it may lead to."""


@lru_cache(maxsize=1024)
def decode(code: CodeType) -> tuple[Instruction, ...]:
    listing = list(dis.get_instructions(code))
    position = {each.offset: k for k, each in enumerate(listing)}
    handlers = {
        offset: Handler(position[entry.target], entry.depth, entry.lasti)
        for entry in dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]
        for offset in range(entry.start, entry.end, 2)
    }
    decoded, line = [], code.co_firstlineno
    for each in listing:
        line = (each.positions and each.positions.lineno) or line
        name, value = _plain(each, code)
        if each.opcode in dis.hasjrel:
            value = position[value]
        decoded.append(Instruction(name, each.arg or 0, value, line, handlers.get(each.offset)))
    return tuple(decoded)


def _plain(each: dis.Instruction, code: CodeType) -> tuple[str, Any]:
    name, arg, value = each.opname, each.arg or 0, each.argval
    if name.startswith("CALL_INTRINSIC"):
        name = each.argrepr
    name = _SYNONYMS.get(name, re.sub(r"^POP_JUMP_(FOR|BACK)WARD", "POP_JUMP", name))
    if name == "POP":
        return name, -dis.stack_effect(each.opcode)
    if name == "KW_NAMES":
        return name, code.co_consts[arg]
    if name == "BINARY_OP":
        return ("BINARY_SUBSCR", None) if each.argrepr == "[]" else (name, each.argrepr)
    if name == "LOAD_ASSERTION_ERROR":
        return "LOAD_CONST", AssertionError
    if name == "LOAD_COMMON_CONSTANT":
        return "LOAD_CONST", vars(opcode)["_common_constants"][arg]
    if name == "LOAD_SPECIAL":
        return name, vars(opcode)["_special_method_names"][arg]
    if name == "LOAD_ATTR" and VERSION >= (3, 12) and arg & 1:
        return "LOAD_METHOD", value
    return name, value
