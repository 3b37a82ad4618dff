"""What a function's code reads from outside itself, as far as its bytecode tells.

TABLE[name][0](np, a)      global TABLE by the path [cell name][0]; cell name; global np
"""

from __future__ import annotations

import dis
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from types import CodeType
from typing import Any, Literal, NamedTuple, TypeAlias

Scope: TypeAlias = Literal["global", "cell"]

_GLOBAL_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")
_CELL_LOADS = ("LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF")
_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR")


class Variable(NamedTuple):
    scope: Scope
    name: str


class Step(NamedTuple):
    """`.key` or `[key]`. The key of an item may be a `Variable`."""

    is_attribute: bool
    key: Any


Path: TypeAlias = tuple[Step, ...]
"""What is done to a value straight after it is loaded. Anything may happen to what the path leads to."""


@dataclass(frozen=True, slots=True)
class Reads:
    paths: dict[tuple[Variable, Path], None] = field(default_factory=dict)
    """In order of appearance."""
    assigned: set[Variable] = field(default_factory=set)
    attributes: set[str] = field(default_factory=set)
    """Every name that follows a dot."""
    names: set[str] = field(default_factory=set)
    """Those, and every global and built-in name."""


@lru_cache(maxsize=1024)
def reads_of(code: CodeType) -> Reads:
    """Nested functions and comprehensions count. The result is shared, and must not be changed."""
    reads = Reads()
    _collect(code, frozenset(code.co_freevars), reads)
    return reads


def _collect(code: CodeType, cells: frozenset[str], reads: Reads) -> None:
    instructions = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
    reads.names.update(code.co_names)
    for position, instruction in enumerate(instructions):
        operation, name = instruction.opname, instruction.argval
        if variable := _loaded(instruction, cells):
            reads.paths[variable, _path(instructions, position + 1, cells)] = None
        elif operation in _ATTRIBUTE_LOADS:
            reads.attributes.add(name)
        elif operation in ("STORE_GLOBAL", "DELETE_GLOBAL"):
            reads.assigned.add(Variable("global", name))
        elif operation in ("STORE_DEREF", "DELETE_DEREF") and name in cells:
            reads.assigned.add(Variable("cell", name))
        elif operation == "MATCH_CLASS":
            reads.names.add("getattr")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            _collect(constant, cells.intersection(constant.co_freevars), reads)


def _loaded(instruction: dis.Instruction, cells: frozenset[str]) -> Variable | None:
    if instruction.opname in _GLOBAL_LOADS:
        return Variable("global", instruction.argval)
    if instruction.opname in _CELL_LOADS and instruction.argval in cells:
        return Variable("cell", instruction.argval)
    return None


def _path(instructions: Sequence[dis.Instruction], position: int, cells: frozenset[str]) -> Path:
    steps = []
    while position + 1 < len(instructions):
        first, second = instructions[position : position + 2]
        if first.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            steps.append(Step(True, first.argval))
            position += 1
            continue
        is_constant = first.opname in ("LOAD_CONST", "LOAD_SMALL_INT") and type(first.argval) in (int, str)
        key = first.argval if is_constant else _loaded(first, cells)
        if key is None or (second.opname != "BINARY_SUBSCR" and second.argrepr != "[]"):
            break
        steps.append(Step(False, key))
        position += 2
    return tuple(steps)
