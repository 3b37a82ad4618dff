"""Evaluates the syntax tree of an expression to an operand, a buffer, a tuple or a string."""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from types import MappingProxyType
from typing import TypeVar

from jittir.ir import logic
from jittir.ir.dtype import DType
from jittir.ir.expr import BinaryOp, CompareOp, Expr
from jittir.limits import MAX_CONSTANT_BITS
from jittir.script import intrinsics, operators
from jittir.script.arrays import Array, Slice, to_slice
from jittir.script.context import UNDEFINED, USER_ERRORS, Context, Local, arguments, target_name
from jittir.script.operands import (
    Exact,
    Operand,
    describe,
    exact,
    to_dtype,
    to_indices,
    to_integer,
    to_items,
    to_mask,
    to_operand,
    to_string,
)
from jittir.script.source import dotted_name

Result = TypeVar("Result")

# fmt: off
_BINARY: Mapping[type[ast.operator], BinaryOp] = MappingProxyType({
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div", ast.FloorDiv: "floordiv",
    ast.Mod: "floormod", ast.Pow: "pow", ast.LShift: "shl", ast.RShift: "shr",
    ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor",
})
_COMPARISONS: Mapping[type[ast.cmpop], CompareOp] = MappingProxyType({
    ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge",
})
# fmt: on
_WORK_PER_LANE = 16


def read(context: Context, node: ast.expr, conversion: Callable[[object], Result]) -> Result:
    """Evaluate `node` and convert it, reporting a failure of either at `node`."""
    meaning = evaluate(context, node)
    try:
        return conversion(meaning)
    except USER_ERRORS as error:
        raise context.source.error(node, str(error)) from None


def evaluate(context: Context, node: ast.expr) -> object:
    try:
        meaning = _evaluate(context, node)
        context.spend(_work_of(meaning))
    except USER_ERRORS as error:
        raise context.source.error(node, str(error)) from None
    return meaning


def evaluate_all(context: Context, nodes: Sequence[ast.expr]) -> tuple[object, ...]:
    items: list[object] = []
    for node in nodes:
        if isinstance(node, ast.Starred):
            items += read(context, node.value, to_items)
        else:
            items.append(evaluate(context, node))
    return tuple(items)


def apply_operator(
    context: Context, node: ast.BinOp | ast.AugAssign, left: Operand, right: Operand
) -> Operand:
    if (op := _BINARY.get(type(node.op))) is None:
        raise TypeError("the operator `@` is not supported")
    return intrinsics.fold(op, context.reading.operands(node, op, (left, right)))


def from_python(constant: object) -> object:
    """What a Python constant stands for, or UNDEFINED."""
    match constant:
        case bool():
            return logic.TRUE if constant else logic.FALSE
        case int():
            return exact(int(constant))
        case float():
            return float(constant)
        case str() | bytes() | None:
            return constant
        case tuple() | list():
            items = tuple([from_python(item) for item in constant])
            return UNDEFINED if any(item is UNDEFINED for item in items) else items
    return UNDEFINED


def _work_of(meaning: object) -> int:
    """What `meaning` costs of the parser's budget. Raises for an integer that is too large."""
    if isinstance(meaning, Exact):
        last = meaning.lanes[-1]
        if max(map(int.bit_length, (last.constant, *last.terms.values()))) > MAX_CONSTANT_BITS:
            raise TypeError(f"an integer may have at most {MAX_CONSTANT_BITS} bits")
        return (len(meaning.lanes) - 1) * _WORK_PER_LANE + len(meaning.lanes) * len(last.terms)
    if isinstance(meaning, tuple):
        return len(meaning)
    return (meaning.dtype.lanes - 1) * _WORK_PER_LANE if isinstance(meaning, Expr) else 0


def _evaluate(context: Context, node: ast.expr) -> object:
    match node:
        case ast.Name(name):
            return _name(context, name)
        case ast.Constant(constant) if (meaning := from_python(constant)) is not UNDEFINED:
            return meaning
        case ast.BinOp():
            return _arithmetic(context, node)
        case ast.Subscript():
            return _subscript(context, node)
        case ast.Call():
            return _call(context, node)
        case ast.Tuple(items) | ast.List(items):
            return evaluate_all(context, items)
        case ast.Compare():
            return _comparison(context, node)
        case ast.BoolOp(op, items):
            masks = [read(context, item, to_mask) for item in items]
            return operators.connect("and" if isinstance(op, ast.And) else "or", masks)
        case ast.UnaryOp(ast.Not(), inner):
            return logic.negate(read(context, inner, to_mask))
        case ast.UnaryOp(ast.UAdd(), inner):
            return read(context, inner, to_operand)
        case ast.UnaryOp(op, inner):
            operand = read(context, inner, to_operand)
            return operators.unary("neg" if isinstance(op, ast.USub) else "invert", operand)
        case ast.IfExp(test, then, otherwise):
            parts = [read(context, part, to_operand) for part in (test, then, otherwise)]
            return intrinsics.call("if_then_else", context.reading.operands(node, "if_then_else", parts))
        case ast.Slice(start, stop, step):
            return to_slice(*[part and evaluate(context, part) for part in (start, stop, step)])
        case ast.Attribute():
            return _attribute(context, node)
    raise TypeError(f"this kind of expression ({type(node).__name__}) is not supported")


def _arithmetic(context: Context, node: ast.BinOp) -> object:
    match evaluate(context, node.left), node.op, evaluate(context, node.right):
        case tuple(first), ast.Add(), tuple(second):
            return first + second
        case (tuple(items), ast.Mult(), count) | (count, ast.Mult(), tuple(items)):
            times = max(to_integer(count), 0) if items else 0
            context.spend(len(items) * times)
            return items * times
        case left, _, right:
            with context.at(node.left):
                a = to_operand(left)
            with context.at(node.right):
                b = to_operand(right)
            return apply_operator(context, node, a, b)


def _name(context: Context, name: str) -> object:
    meaning = context.lookup(name)
    if meaning is UNDEFINED and context.resolve_undefined:
        meaning = context.resolve_undefined(name)
    if meaning is UNDEFINED:
        meaning = context.enclosing(name)
    if meaning is UNDEFINED:
        raise TypeError(f"name {name!r} is not defined")
    return meaning.array.load(()) if isinstance(meaning, Local) else meaning


def _attribute(context: Context, node: ast.Attribute) -> object:
    path = dotted_name(node)
    if path and context.lookup(path.partition(".")[0]) is UNDEFINED:
        if member := context.member(node):
            if not intrinsics.is_dtype(member):
                raise TypeError(f"T.{member} is not a value or a supported type")
            return member
        if (meaning := context.enclosing(path)) is not UNDEFINED:
            return meaning
    owner = evaluate(context, node.value)
    if not isinstance(owner, Array):
        raise TypeError(f"{describe(owner)} has no attribute {node.attr!r}")
    return owner.attribute(node.attr)


def _subscripted(context: Context, node: ast.expr) -> object:
    """The `A` of `A[i]`. It must be defined, even where other names need not be."""
    with context.resolving_undefined(lambda name: UNDEFINED):
        return evaluate(context, node)


def _subscript(context: Context, node: ast.Subscript) -> object:
    base, subscript = _subscripted(context, node.value), evaluate(context, node.slice)
    if isinstance(base, Array):
        return base.load(to_items(subscript))
    if not isinstance(base, tuple):
        raise TypeError(f"cannot subscript {describe(base)}")
    if isinstance(subscript, Slice):
        bounds = (subscript.start, subscript.stop, subscript.step)
        start, stop, step = [None if bound is None else to_integer(exact(bound)) for bound in bounds]
        return base[start:stop:step]
    position = to_integer(subscript)
    if not -len(base) <= position < len(base):
        raise TypeError(f"a tuple of {len(base)} items has no item {position}")
    return base[position]


def _comparison(context: Context, node: ast.Compare) -> Operand:
    sides = [evaluate(context, side) for side in (node.left, *node.comparators)]
    tests: list[Operand] = []
    for op, (left, right) in zip(node.ops, pairwise(sides), strict=True):
        if type(op) not in _COMPARISONS:
            raise TypeError("`is` and `in` are not supported")
        tests.append(operators.compare(_COMPARISONS[type(op)], to_operand(left), to_operand(right)))
    return tests[0] if len(tests) == 1 else operators.connect("and", tests)


def _call(context: Context, call: ast.Call) -> object:
    name = context.callee(call)
    if name is None:
        return _python_call(context, call)
    if name in ("let", "Let"):
        return _let(context, call, name)
    intrinsics.require(name, "in an expression")
    dtype = None
    for keyword in call.keywords:
        if keyword.arg != "dtype":
            raise TypeError(f"T.{name} got an unexpected argument {keyword.arg or '**'!r}")
        dtype = evaluate(context, keyword.value)
    if name == "round":
        name = context.reading.rounding(call)
    args = context.reading.operands(call, intrinsics.operator_of(name), evaluate_all(context, call.args))
    return intrinsics.call(name, args, dtype)


def _let(context: Context, call: ast.Call, name: str) -> object:
    """A let inside an expression. Expressions have no effects, so its value is simply shared."""
    bindings: list[tuple[ast.expr | None, ast.expr]]
    if name == "let":
        given = arguments(call, "var value body")
        bindings = [(given["var"], given["value"])]
    else:
        given = arguments(call, "body where")
        if not isinstance(where := given["where"], ast.Dict):
            raise TypeError("T.Let needs where={name: value}")
        bindings = list(zip(where.keys, where.values, strict=True))
    with context.scope():
        for target, value in bindings:
            context.bind(target_name(target), read(context, value, to_operand))
        return evaluate(context, given["body"])


def vector_access(
    context: Context, method: ast.Attribute, begin: ast.expr, dtype: DType | None
) -> tuple[Array, tuple[object, ...]]:
    """The buffer and subscripts of `A.vload(begin, dtype)`, or of `A.vstore` with a value of `dtype`."""
    array, subscripts = _subscripted(context, method.value), read(context, begin, to_items)
    if not isinstance(array, Array):
        raise TypeError(f"{describe(array)} has no method {method.attr!r}")
    count = dtype.lanes // array.lanes if dtype else 1
    if count > 1 and subscripts and len(start := to_indices(subscripts[-1])) == 1:
        subscripts = (*subscripts[:-1], Slice(start[0], start[0] + count, None))
    return array, subscripts


def _python_call(context: Context, call: ast.Call) -> object:
    name = dotted_name(call.func)
    if isinstance(call.func, ast.Attribute) and call.func.attr == "astype":
        target = read(context, arguments(call, "dtype")["dtype"], to_string)
        return intrinsics.call("Cast", [target, evaluate(context, call.func.value)])
    if isinstance(call.func, ast.Attribute) and call.func.attr == "vload":
        given = arguments(call, "begin", "dtype")
        dtype = read(context, given["dtype"], to_dtype) if "dtype" in given else None
        array, subscripts = vector_access(context, call.func, given["begin"], dtype)
        if dtype and dtype.scalar != array.dtype.scalar:
            raise TypeError(f"cannot load {dtype} from a buffer of {array.dtype}")
        return array.load(subscripts)
    if name in ("min", "max", "abs", "len", "float") and not call.keywords:
        match name, evaluate_all(context, call.args):
            case "min" | "max", [_, _, *_] as args:
                return intrinsics.fold(
                    "min" if name == "min" else "max", context.reading.operands(call, name, args)
                )
            case "abs", [argument]:
                return operators.unary("abs", to_operand(argument))
            case "len", [tuple(items)]:
                return exact(len(items))
            case "float", [str(number) | float(number)]:
                return float(number)
            case "float", [Exact(constant=int(whole))]:
                return float(whole)
    raise TypeError(f"cannot call {name or 'this'} here: TVMScript is read, not run")
