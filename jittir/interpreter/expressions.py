"""Evaluates indices and values. Each node becomes a closure once, and loops then only call closures.

An index is a Python int, a scalar is a numpy scalar, and a vector is a list of scalars.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, assert_never

import numpy as np

from jittir.errors import InternalError
from jittir.interpreter import scalars
from jittir.interpreter.memory import JUNK, Memory, check_bounds, out_of_range
from jittir.interpreter.scalars import Scalar
from jittir.ir.buffer import Buffer, Storage
from jittir.ir.dtype import DType
from jittir.ir.expr import (
    And,
    Binary,
    Cast,
    Compare,
    Const,
    Expr,
    Likely,
    Load,
    NonNegative,
    Or,
    Permute,
    Reinterpret,
    Select,
    Shuffle,
    Unary,
    Undef,
    Var,
)
from jittir.ir.index import Atom, Checked, Choice, FloorDiv, Index, IndexVar, Product, ToAlignment, Widen
from jittir.ir.node import Node
from jittir.ir.traverse import walk
from jittir.limits import MAX_LOADED_INDEX

Thunk: TypeAlias = Callable[[], Any]
Place: TypeAlias = tuple[int, ...] | int
"""Where an element is: its indices in an owner, or its byte position if reached through a view."""


class Evaluator:
    """The state of one run, and closures that read it."""

    def __init__(self, program: Node) -> None:
        self.variables: dict[IndexVar | Var, Any] = {}
        self.memories: dict[Storage, Memory] = {}
        self._uses = Counter(child for node in walk(program) for child in node.children())
        self._thunks: dict[Node, Thunk] = {}
        self._shared_values: dict[Thunk, Any] = {}

    def root(self, node: Index | Expr) -> Thunk:
        """A closure for an operand of a statement. No state changes while it runs, so it caches subtrees."""
        thunk, forget = self._thunk(node), self._shared_values.clear

        def evaluate() -> Any:
            forget()
            return thunk()

        return evaluate

    def store(self, buffer: Buffer, indices: tuple[Index, ...], value: Expr) -> Callable[[], None]:
        compute, locate = self.root(value), self._locate(buffer, indices, value.dtype.lanes)
        is_vector = value.dtype.lanes > 1

        def store() -> None:
            result = compute()
            memory, places = locate()
            for place, lane in zip(places, result if is_vector else (result,), strict=True):
                if isinstance(place, tuple):
                    memory.array[place] = lane
                else:
                    memory.write(buffer, place, lane)

        return store

    def _thunk(self, node: Index | Atom | Expr) -> Thunk:
        thunk = self._thunks.get(node)
        if thunk is None:
            thunk = self._index(node) if isinstance(node, Index | Atom) else self._value(node)
            if self._uses[node] > 1 and node.depth > 2:
                thunk = self._shared(thunk)
            self._thunks[node] = thunk
        return thunk

    def _shared(self, thunk: Thunk) -> Thunk:
        """`thunk`, run at most once for each root: a DAG can have exponentially many paths."""
        values = self._shared_values

        def shared() -> Any:
            if thunk not in values:
                values[thunk] = thunk()
            return values[thunk]

        return shared

    def _index(self, node: Index | Atom) -> Thunk:
        match node:
            case Index(constant, terms):
                return _linear_sum(constant, [(self._thunk(atom), times) for atom, times in terms.items()])
            case IndexVar():
                return lambda: self.variables[node]
            case FloorDiv():
                dividend, divisor = self._thunk(node.dividend), self._thunk(node.divisor)
                return lambda: dividend() // divisor()
            case Product():
                factors = [self._thunk(factor) for factor in node.factors]
                return lambda: math.prod([factor() for factor in factors])
            case Choice():
                return self._lazy_choice(node)
            case Widen():
                value = self._thunk(node.value)
                return lambda: _widen(value())
            case Checked():
                index, size = self._thunk(node.index), self._thunk(node.size)
                return lambda: _checked(index(), size(), node.label)
            case ToAlignment(buffer, indices, boundary):
                offset, itemsize = self._thunk(buffer.byte_offset(indices)), buffer.dtype.itemsize
                return lambda: -(self.memories[buffer.storage].address + offset()) % boundary // itemsize
            case _:
                assert_never(node)

    def _value(self, node: Expr) -> Thunk:
        match node:
            case Var():
                return lambda: self.variables[node]
            case Const():
                return _always(scalars.constant(node))
            case Undef(dtype):
                return _always(_from_bytes(dtype, bytes(dtype.itemsize * dtype.lanes)))
            case Load():
                return self._load(node)
            case Cast(dtype, value):
                return self._by_lane(scalars.cast(value.dtype, dtype), value)
            case Reinterpret(dtype, value):
                lanes = self._lanes(value)
                return lambda: _from_bytes(dtype, b"".join([lane.tobytes() for lane in lanes()]))
            case Unary(op, value):
                return self._by_lane(scalars.unary(op, value.dtype), value)
            case Binary(op, left, right):
                return self._by_lane(scalars.binary(op, left.dtype), left, right)
            case Compare(op, left, right):
                return self._by_lane(scalars.compare(op), left, right)
            case NonNegative():
                index = self._thunk(node.index)
                return lambda: np.True_ if index() >= 0 else np.False_
            case And(operands):
                return _short_circuit(False, [self._thunk(operand) for operand in operands])
            case Or(operands):
                return _short_circuit(True, [self._thunk(operand) for operand in operands])
            case Likely(condition):
                return self._thunk(condition)
            case Select(condition, then, otherwise):
                if condition.dtype.lanes == 1:
                    return self._lazy_choice(node)
                return self._by_lane(lambda pick, a, b: a if pick else b, condition, then, otherwise)
            case Shuffle():
                return self._shuffle(node)
            case Permute():
                return self._permute(node)
            case _:
                assert_never(node)

    def _lazy_choice(self, node: Choice | Select) -> Thunk:
        condition = self._thunk(node.condition)
        then, otherwise = self._thunk(node.then), self._thunk(node.otherwise)
        return lambda: then() if condition() else otherwise()

    def _by_lane(self, function: Callable[..., Scalar], *operands: Index | Expr) -> Thunk:
        thunks = [self._thunk(operand) for operand in operands]
        if operands[0].dtype.lanes > 1:
            return lambda: [function(*lane) for lane in zip(*[thunk() for thunk in thunks], strict=True)]
        first, last = thunks[0], thunks[-1]
        return (lambda: function(first())) if len(thunks) == 1 else (lambda: function(first(), last()))

    def _lanes(self, node: Expr) -> Thunk:
        """A list of scalars, even for a scalar."""
        thunk = self._thunk(node)
        return thunk if node.dtype.lanes > 1 else lambda: [thunk()]

    def _shuffle(self, node: Shuffle) -> Thunk:
        parts = [self._lanes(part) for part in node.parts]
        junk = scalars.from_bytes(node.dtype, JUNK * node.dtype.itemsize)

        def shuffle() -> Any:
            lanes = [lane for part in parts for lane in part()]
            picked = [junk if pick == -1 else lanes[pick] for pick in node.picks]
            return picked if len(picked) > 1 else picked[0]

        return shuffle

    def _permute(self, node: Permute) -> Thunk:
        tables, picks = [self._thunk(table) for table in node.tables], self._thunk(node.picks)
        junk = scalars.from_bytes(node.dtype, JUNK * node.dtype.itemsize)
        group, length = node.dtype.lanes // len(tables), node.tables[0].dtype.lanes

        def permute() -> Any:
            rows = [table() for table in tables]
            return [rows[k // group][at] if int(at) < length else junk for k, at in enumerate(picks())]

        return permute

    def _load(self, node: Load) -> Thunk:
        buffer, locate = node.buffer, self._locate(node.buffer, node.indices, node.lanes)

        def load() -> Any:
            memory, places = locate()
            lanes = [memory.array[at] if isinstance(at, tuple) else memory.read(buffer, at) for at in places]
            return lanes if len(lanes) > 1 else lanes[0]

        return load

    def _locate(
        self, buffer: Buffer, indices: tuple[Index, ...], lanes: int
    ) -> Callable[[], tuple[Memory, Sequence[Place]]]:
        """Checks an access, and finds each of its lanes."""
        index_thunks = [self._thunk(index) for index in indices]
        extents = [self._thunk(extent) for extent in buffer.shape]
        strides = [self._thunk(stride) for stride in buffer.byte_strides]
        offset, itemsize = self._thunk(buffer.offset), buffer.dtype.itemsize

        def locate() -> tuple[Memory, Sequence[Place]]:
            memory = self.memories[buffer.storage]
            is_owner = buffer is memory.owner or buffer == memory.owner
            shape = memory.array.shape if is_owner else [extent() for extent in extents]
            first = tuple([index() for index in index_thunks])
            check_bounds(buffer, first, shape)
            elements = [first]
            if lanes > 1:
                if strides[-1]() != itemsize:
                    raise InternalError(f"a vector access to {buffer.name}, whose last axis is not dense")
                elements += [(*first[:-1], first[-1] + lane) for lane in range(1, lanes)]
                check_bounds(buffer, elements[-1], shape)
            if is_owner:
                return memory, elements
            start = offset() + sum([index * stride() for index, stride in zip(first, strides, strict=True)])
            return memory, [start + lane * itemsize for lane in range(lanes)]

        return locate


def _always(value: object) -> Thunk:
    return lambda: value


def _linear_sum(constant: int, terms: list[tuple[Thunk, int]]) -> Thunk:
    def linear_sum() -> int:
        total = constant
        for term, times in terms:
            total += term() * times
        return total

    return linear_sum


def _short_circuit(decisive: bool, operands: list[Thunk]) -> Thunk:
    def connective() -> np.bool_:
        for operand in operands:
            if bool(operand()) == decisive:
                return np.bool_(decisive)
        return np.bool_(not decisive)

    return connective


def _from_bytes(dtype: DType, data: bytes) -> Any:
    size = dtype.itemsize
    lanes = [scalars.from_bytes(dtype, data[at : at + size]) for at in range(0, len(data), size)]
    return lanes if dtype.lanes > 1 else lanes[0]


def _widen(value: Scalar) -> int:
    if abs(int(value)) > MAX_LOADED_INDEX:
        raise IndexError(f"a value used as an index is beyond {MAX_LOADED_INDEX} in magnitude")
    return int(value)


def _checked(index: int, size: int, label: str) -> int:
    if not 0 <= index < size:
        raise out_of_range(index, size, label)
    return index
