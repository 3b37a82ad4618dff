"""Whose TVMScript a text is, where that changes what it means.

                             jittir 0.1.0 (format 1)    older TVM         current TVM
    uint8 `A[i] * 2`         uint8, which wraps         int32             int32
    float16 `A[i] * 0.1`     float16                    float32           float32
    `T.round` of a half      away from zero             away from zero    to even

The parser calls each such place a fork. A text that does not show whose it is has two readings, and
is accepted only if they store the same values.
"""

from __future__ import annotations

import ast
import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from jittir.ir.expr import Expr
from jittir.script.operands import Exact, Operand, adapts, bare_literal, convert, promote, type_of
from jittir.script.source import Source, dotted_name

_IMPORT = re.compile(r"^[ \t#]*(?:from|import) +((?:tvm|jittir)\b[\w., ]*)", re.MULTILINE)
"""TVM prints its imports as comments, so these count too."""
_CURRENT = re.compile(r"\b(tirx|s_tir|sblock)")

# fmt: off
_PROMOTING = frozenset((
    "add", "sub", "mul", "div", "floordiv", "floormod", "truncdiv", "truncmod", "ceildiv", "fma", "min",
    "max", "pow", "if_then_else",
))
# fmt: on
"""In comparisons, shifts and bitwise operators, TVM too gives a literal the type of the other operand."""


class Dialect(NamedTuple):
    is_tvm: bool
    """The text shows that it is TVM's."""
    is_current: bool
    """If it is TVM's, it is from a version that rounds halves to even."""


def dialect_of(source: Source, namespaces: Collection[str], modules: Collection[str]) -> Dialect:
    """`namespaces` are the spellings of `T`, and `modules` what Python bound them to, if it ran the text.

    Only what jittir never printed is evidence. That excludes the user's names and strings.
    """
    imports = [*modules, *_IMPORT.findall(source.text)]
    if any(re.match(r"jittir\b.*\btir\b", line) for line in imports):
        imports = []  # `T` is jittir's, so TVM is imported for some other purpose.
    evidence = [line for line in imports if line.startswith("tvm")]
    members, has_current_keys = set(), False
    for node in ast.walk(source.tree):
        match node:
            case ast.Attribute(owner, member) if dotted_name(owner) in namespaces:
                members.add(member)
                if member.startswith("sblock") or dotted_name(owner).startswith(("tvm.", "tirx")):
                    evidence.append(dotted_name(node))
            case ast.Attribute(_, "ir_module" as word) | ast.keyword("s_tir" | "private" as word):
                evidence.append(word)
            case ast.Constant(str(key)) if key.startswith("tirx."):
                has_current_keys = True
    # A key such as "tirx.noalias" proves nothing, since jittir prints the attributes that it has read.
    is_current = any(map(_CURRENT.search, evidence)) or (has_current_keys and "block" not in members)
    return Dialect(bool(evidence), is_current)


class Fork(NamedTuple):
    """An expression with two meanings, and a spelling of each that has only one."""

    node: ast.AST
    written: str
    in_format_1: str
    in_tvm: str


@dataclass(slots=True)
class Reading:
    """One pass over a text. It follows TVM at the first `tvm_forks` forks, and format 1 at the rest."""

    is_current: bool
    tvm_forks: float = math.inf
    forks: list[Fork] = field(default_factory=list)

    def _follows_tvm(self, fork: Fork) -> bool:
        self.forks.append(fork)
        return len(self.forks) <= self.tvm_forks

    def rounding(self, node: ast.AST) -> str:
        """The function that `T.round` stands for."""
        fork = Fork(node, "T.round", "T.round_away", "T.nearbyint")
        return "nearbyint" if self.is_current and self._follows_tvm(fork) else "round_away"

    def operands(self, node: ast.AST, op: str, given: Sequence[object]) -> list[object]:
        """The operands of `op`, with a type on each bare literal that TVM would widen the others to."""
        operands = list(given)
        if op not in _PROMOTING:
            return operands
        first = int(op == "if_then_else")
        types = [value.dtype.scalar for value in operands[first:] if isinstance(value, Expr)]
        for position, operand in enumerate(operands[first:], first):
            if not isinstance(operand, Exact | float) or (number := bare_literal(operand)) is None:
                continue
            if op == "pow" and isinstance(number, int):
                continue  # TVM has no power of integers.
            own = type_of(operand)
            if types and all(adapts(operand, other) and promote(other, own) != other for other in types):
                spellings = [f"T.{dtype}({number})" for dtype in (types[0], own.scalar)]
                if self._follows_tvm(Fork(node, f"the literal {number}", *spellings)):
                    operands[position] = convert(own, operand)
        return operands

    def named_literal(self, node: ast.AST, literal: Exact | float) -> Operand:
        """What `x` stands for after `x = 2`. In TVM it is a variable, which has a type of its own."""
        dtype, number = type_of(literal), bare_literal(literal)
        # Older TVM substituted a float for its variable before it rounded that float.
        if isinstance(literal, float) and not self.is_current:
            return literal
        fork = Fork(node, f"the literal {number}", f"T.meta_var({number})", f"T.{dtype}({number})")
        if not self._follows_tvm(fork):
            return literal
        return Exact(literal.lanes, dtype) if isinstance(literal, Exact) else convert(dtype, literal)
