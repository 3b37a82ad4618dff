"""Assignments: stores, lets, locals that change, and declarations."""

from __future__ import annotations

import ast
from bisect import bisect_right
from collections import defaultdict

from jittir.ir.dtype import INT32, INT64, DType
from jittir.ir.node import Node
from jittir.script import buffers, intrinsics
from jittir.script.arrays import Array
from jittir.script.buffers import Declaration, declare_symbol
from jittir.script.context import Context, Local, Thread, Unbound, arguments, target_name
from jittir.script.expressions import apply_operator, evaluate, read, vector_access
from jittir.script.headers import declares_axes, launch_thread
from jittir.script.operands import (
    Exact,
    Operand,
    bare_literal,
    convert,
    describe,
    to_dtype,
    to_items,
    to_operand,
    to_string,
    type_of,
)
from jittir.script.suite import Suite

_NOT_VALUES = (*buffers.DECLARATIONS, "meta_var", "env_thread", "launch_thread", "bind", "Bind")


def declared_type(context: Context, node: ast.expr) -> DType | None:
    """The type in `T.int32()` or `T.var("int32")`, which declare a variable without a value."""
    name = context.callee(node)
    if name is None or not isinstance(node, ast.Call):
        return None
    if name == "var":
        return read(context, arguments(node, "dtype", "name")["dtype"], to_dtype)
    return to_dtype(name) if not node.args and intrinsics.is_dtype(name) else None


def annotated_type(context: Context, node: ast.expr) -> DType | None:
    """The type in `T.int32` or `T.let[T.int32]`. A bare `T.let` has none."""
    if context.member(node) == "let":
        return None
    if isinstance(node, ast.Subscript) and context.member(node.value) == "let":
        node = node.slice
    if isinstance(node, ast.Name) and node.id in ("int", "float", "bool"):
        return to_dtype(node.id)
    return declared_type(context, node) or read(context, node, to_dtype)


def pairs(target: ast.expr, value: ast.expr) -> list[tuple[ast.expr, ast.expr]]:
    """`a, b = x, y` as two assignments."""
    if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple) and len(target.elts) == len(value.elts):
        return list(zip(target.elts, value.elts, strict=True))
    return [(target, value)]


class Assigner:
    def __init__(self, context: Context, function: ast.FunctionDef) -> None:
        self._context = context
        self._updates: dict[str, list[tuple[int, int]]] = defaultdict(list)
        """Where each name is given a value by `=` or `+=`."""
        self.local_names: set[str] = set()
        pending: list[ast.AST] = list(function.body)
        while pending:
            self._record_targets(node := pending.pop())
            pending += [*getattr(node, "body", ()), *getattr(node, "orelse", ())]
        for places in self._updates.values():
            places.sort()

    def _record_targets(self, node: ast.AST) -> None:
        if not isinstance(node, ast.Assign | ast.AugAssign | ast.For):
            return
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            for name in target.elts if isinstance(target, ast.Tuple | ast.List) else [target]:
                if isinstance(name, ast.Name):
                    self.local_names.add(name.id)
                    if not isinstance(node, ast.For) and not self._declares(node.value):
                        self._updates[name.id].append((name.lineno, name.col_offset))

    def _declares(self, value: ast.expr) -> bool:
        return self._context.callee(value) in _NOT_VALUES or declares_axes(self._context, value)

    def _changes_later(self, suite: Suite, name: ast.Name) -> bool:
        places = self._updates.get(name.id, [])
        following = bisect_right(places, (name.lineno, name.col_offset))
        return following < len(places) and places[following][0] <= suite.last_line

    def assign(self, suite: Suite, target: ast.expr, value: ast.expr) -> None:
        context = self._context
        parts = pairs(target, value)
        parts = [(name, part) for name, part in parts if not self.declare(suite, name, part)]
        if isinstance(target, ast.Subscript) and context.callee(value) == "streaming":
            assert isinstance(value, ast.Call)
            self._store(suite, target, read(context, arguments(value, "value")["value"], to_operand), True)
            return
        found = [(name, evaluate(context, part)) for name, part in parts]
        if len(found) > 1:
            # As in Python, the whole right side is evaluated first.
            found = [(name, self._evaluated_now(suite, name, meaning)) for name, meaning in found]
        for name, meaning in found:
            self._assign_to(suite, name, meaning)

    def _evaluated_now(self, suite: Suite, target: ast.expr, meaning: object) -> object:
        if isinstance(meaning, Exact):
            return Exact(suite.snapshot("item", meaning.lanes), meaning.nominal)
        if isinstance(meaning, Node):
            return suite.let(target.id if isinstance(target, ast.Name) else "item", to_operand(meaning))
        if isinstance(meaning, tuple):
            self._context.spend(16 * len(meaning))
            return tuple([self._evaluated_now(suite, target, item) for item in meaning])
        return meaning

    def declare(self, suite: Suite, target: ast.expr | None, value: ast.expr) -> bool:
        """Handle `target = value` or `with value as target`, if `value` declares something."""
        context, name = self._context, self._context.callee(value)
        if not isinstance(value, ast.Call) or isinstance(target, ast.Subscript):
            return False
        if buffers.is_declaration(context, value):
            context.bind(target_name(target), buffers.declare(context, suite, target_name(target), value))
        elif name == "meta_var" and isinstance(target, ast.Name):
            context.bind(target.id, evaluate(context, value))
        elif name == "launch_thread":
            suite.open(launch_thread(context, value, target))
        elif name == "env_thread":
            tag = read(context, arguments(value, "tag", "dtype")["tag"], to_string)
            context.bind(target_name(target), Thread(tag))
        elif name in ("LetStmt", "bind", "Bind") or (name == "let" and len(value.args) == 2):
            self._let_statement(suite, target, value, name == "let")
        elif name in ("local_scalar", "alloc_scalar"):
            given = arguments(value, "dtype", "scope")
            self._new_local(suite, target_name(target), read(context, given["dtype"], to_dtype), True)
        elif dtype := declared_type(context, value):
            if dtype not in (INT32, INT64):
                context.bind(target_name(target), Unbound(dtype))
            elif not any(node is value for node in context.symbols.values()):
                declare_symbol(context, target_name(target), dtype, value)
        else:
            return False
        return True

    def _let_statement(self, suite: Suite, target: ast.expr | None, call: ast.Call, var_first: bool) -> None:
        context = self._context
        given = arguments(call, "var value") if var_first else arguments(call, "value", "type_annotation var")
        operand = read(context, given["value"], to_operand)
        if "type_annotation" in given:
            operand = _as_type(annotated_type(context, given["type_annotation"]), operand)
        name = target_name(given.get("var", target))
        if "var" in given and isinstance(declared := context.lookup(name), Unbound):
            operand = _as_type(declared.dtype, operand)
        context.bind(name, suite.let(name, operand))

    def assign_annotated(self, suite: Suite, node: ast.AnnAssign) -> None:
        context, name = self._context, target_name(node.target)
        assert isinstance(node.target, ast.Name)
        if node.value and self.declare(suite, node.target, node.value):
            return
        dtype = annotated_type(context, node.annotation)
        if node.value is None:
            if dtype is None:
                raise TypeError("T.let needs a value")
            self._new_local(suite, name, dtype, True)
            return
        operand = _as_type(dtype, read(context, node.value, to_operand))
        if self._changes_later(suite, node.target):
            suite.add(self._new_local(suite, name, type_of(operand), True).array.store((), operand))
        else:
            context.bind(name, suite.let(name, operand))

    def update(self, suite: Suite, node: ast.AugAssign) -> None:
        old = read(self._context, node.target, to_operand)
        change = read(self._context, node.value, to_operand)
        self._assign_to(suite, node.target, apply_operator(self._context, node, old, change))

    def _assign_to(self, suite: Suite, target: ast.expr, meaning: object) -> None:
        if isinstance(target, ast.Subscript):
            self._store(suite, target, to_operand(meaning))
        elif isinstance(target, ast.Name):
            self._assign_name(suite, target, meaning)
        elif isinstance(target, ast.Tuple | ast.List):
            items = to_items(self._evaluated_now(suite, target, meaning))
            if len(items) != len(target.elts):
                raise TypeError(f"cannot unpack {len(items)} items into {len(target.elts)} names")
            for inner, item in zip(target.elts, items, strict=True):
                self._assign_to(suite, inner, item)
        else:
            raise TypeError("only a name or an element of a buffer can be assigned")

    def _assign_name(self, suite: Suite, target: ast.Name, meaning: object) -> None:
        context, name = self._context, target.id
        known = context.lookup(name)
        if not isinstance(known, Local) and context.is_local(name):
            raise TypeError(f"cannot assign to {name!r}: only a local that `=` created can change")
        if not isinstance(known, Local):
            if not isinstance(meaning, Operand):
                context.bind(name, self._evaluated_now(suite, target, meaning))
                return
            if not self._changes_later(suite, target):
                if isinstance(meaning, Exact | float) and bare_literal(meaning) is not None:
                    context.bind(name, context.reading.named_literal(target, meaning))
                else:
                    context.bind(name, suite.let(name, meaning))
                return
            known = self._new_local(suite, name, type_of(meaning), False)
        operand, dtype = to_operand(meaning), known.array.dtype
        if not known.annotated and dtype.kind != "float" and type_of(operand).kind == "float":
            raise TypeError(f"{name} began as {dtype} and cannot hold a float: begin it as one, or cast")
        suite.add(known.array.store((), operand))

    def _new_local(self, suite: Suite, name: str, dtype: DType, annotated: bool) -> Local:
        array = buffers.allocate(self._context, suite, name, Declaration(dtype, ()), "zeros")
        self._context.bind(name, local := Local(array, annotated))
        return local

    def _store(self, suite: Suite, target: ast.Subscript, operand: Operand, streaming: bool = False) -> None:
        context = self._context
        array = evaluate(context, target.value)
        if not isinstance(array, Array):
            raise TypeError(f"cannot store into {describe(array)}")
        suite.add(self._writable(array).store(read(context, target.slice, to_items), operand, streaming))

    def store_vector(self, suite: Suite, method: ast.Attribute, call: ast.Call) -> None:
        """`A.vstore(begin, value)`."""
        given = arguments(call, "begin value")
        operand = read(self._context, given["value"], to_operand)
        array, subscripts = vector_access(self._context, method, given["begin"], type_of(operand))
        suite.add(self._writable(array).store(subscripts, operand))

    def _writable(self, array: Array) -> Array:
        if array.buffer.storage in self._context.constant_storage:
            raise TypeError(f"{array.buffer.name} is constant data, and cannot be written")
        return array


def _as_type(dtype: DType | None, operand: Operand) -> Operand:
    """An index that is declared int32 or int64 stays exact."""
    if dtype is None:
        return operand
    if isinstance(operand, Exact) and dtype.scalar in (INT32, INT64) and dtype.lanes == len(operand.lanes):
        return Exact(operand.lanes, dtype.scalar)
    return convert(dtype, operand)
