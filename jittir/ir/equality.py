"""Equality of functions up to renaming.

Each node gets a number that depends only on its structure, with variables numbered in the order of their
binding. Numbers from one shared table decide equality exactly; numbers from `hash` give a hash.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING

from jittir.ir.buffer import Buffer, Storage
from jittir.ir.expr import Const, Var
from jittir.ir.index import Index, IndexVar, Product
from jittir.ir.node import Name, Node
from jittir.ir.stmt import Allocate, Attributes, Block, For, Let
from jittir.support.stack import deep_recursion

if TYPE_CHECKING:
    from jittir.ir.func import PrimFunc


def structurally_equal(left: PrimFunc, right: PrimFunc) -> bool:
    table: dict[Hashable, int] = {}

    def intern(key: Hashable) -> int:
        return table.setdefault(key, len(table))

    return _Numbering(intern).function(left) == _Numbering(intern).function(right)


def structural_hash(func: PrimFunc) -> int:
    return _Numbering(hash).function(func)


class _Numbering:
    def __init__(self, intern: Callable[[Hashable], int]) -> None:
        self._intern = intern
        self._bindings = 0
        self._names: dict[Name, int] = {}
        self._known: dict[Node, int] = {}

    @deep_recursion()
    def function(self, func: PrimFunc) -> int:
        for param in (*func.params, *func.sizes):
            self._bind(param.storage if isinstance(param, Buffer) else param)
        declared = tuple([param.declared for param in func.params if isinstance(param, IndexVar)])
        return self._intern((declared, self._field((func.params, func.sizes, func.attributes, func.body))))

    def _bind(self, name: Name) -> None:
        if name in self._names:
            self._known.clear()
        detail = name.dtype if isinstance(name, Var) else name.scope if isinstance(name, Storage) else None
        self._names[name] = self._intern((type(name).__name__, self._bindings, detail))
        self._bindings += 1

    def _node(self, node: Node) -> int:
        if isinstance(node, Name):
            # A variable that nothing binds equals only itself.
            return self._names[node] if node in self._names else self._intern(node)
        if node in self._known:
            return self._known[node]
        # A statement that binds must be visited each time, as it numbers its variables anew.
        bindings = self._bindings
        number = self._intern((type(node).__name__, self._key(node)))
        if bindings == self._bindings:
            self._known[node] = number
        return number

    def _key(self, node: Node) -> Hashable:
        match node:
            case Index(constant, terms):
                return constant, frozenset([(self._node(atom), k) for atom, k in terms.items()])
            case Product(factors):
                return frozenset(Counter([self._node(factor) for factor in factors]).items())
            case Const():
                return node
            case For() | Let():
                self._bind(node.var)
            case Allocate():
                self._bind(node.buffer.storage)
            case Block():
                for axis in node.axes:
                    self._bind(axis.var)
        fields: tuple[str, ...] = node.__match_args__
        ignored = "name" if isinstance(node, Buffer | Block) else None
        return tuple([self._field(getattr(node, field)) for field in fields if field != ignored])

    def _field(self, value: object) -> Hashable:
        if isinstance(value, Node):
            return (Node, self._node(value))
        if isinstance(value, Attributes):
            # Compared as text, so that 1 differs from True and a NaN equals itself.
            return repr(value)
        return tuple([self._field(item) for item in value]) if isinstance(value, tuple) else value
