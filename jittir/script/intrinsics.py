"""The functions of `T` that compute something. Each takes its arguments already evaluated."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from types import MappingProxyType
from typing import Any, get_args

from jittir.ir import logic, values
from jittir.ir.dtype import INT32, INT64, DType
from jittir.ir.expr import BinaryOp, CompareOp, Const, Expr, Load, Shuffle, UnaryOp, Undef
from jittir.ir.index import Checked, ToAlignment
from jittir.ir.printer.literals import LARGEST_FLOAT
from jittir.script import operators
from jittir.script.arrays import check_lanes
from jittir.script.operands import (
    Exact,
    Operand,
    convert,
    exact,
    fits,
    index_type,
    to_condition,
    to_dtype,
    to_index,
    to_indices,
    to_integer,
    to_items,
    to_mask,
    to_operand,
    to_string,
    to_value,
    type_of,
)


def call(name: str, args: Sequence[object], dtype: object = None) -> object:
    """`T.name(*args, dtype=dtype)`. Old TVM printed `dtype=` on every call, so most ignore it."""
    if dtype is not None and name in _TYPE_POSITION:
        args = [*args[: _TYPE_POSITION[name]], dtype, *args[_TYPE_POSITION[name] :]]
    counts, function = _FUNCTIONS.get(name) or ((1,), partial(_literal, to_dtype(name)))
    if len(args) not in counts:
        raise TypeError(f"T.{name} takes {' or '.join(map(str, counts))} arguments, got {len(args)}")
    return function(*args)


def operator_of(name: str) -> str:
    """The IR's name for the operator that `T.name` applies, or else `name`."""
    return _BINARY.get(name, name)


def is_dtype(name: str) -> bool:
    try:
        to_dtype(name)
    except ValueError:
        return False
    return True


def require(name: str, where: str) -> None:
    """Refuse an unknown function by name, before its arguments raise errors of their own."""
    if name in _FUNCTIONS or is_dtype(name):
        return
    if name in ("load", "store", "realize", "buffer_var"):
        raise TypeError(f"T.{name} is TVMScript from 2021 or before: declare a T.Buffer and subscript it")
    if name.startswith(("call_", "tvm_", "TVM", "anylist_", "ptx", "cuda", "mma_", "simdgroup_")):
        raise TypeError(f"T.{name} is not supported: it needs TVM's runtime, a GPU or external code")
    raise TypeError(f"T.{name} is not supported {where}")


def _literal(dtype: DType, argument: object) -> Operand:
    """A typed literal, such as `T.float32(0)`."""
    check_lanes(dtype.lanes)
    if isinstance(argument, str) and dtype.kind == "float":
        if argument.startswith("nan:") and len(bits := bytes.fromhex(argument[4:])) == 8:
            [number] = struct.unpack(">d", bits)
            if math.isnan(number):
                return values.broadcast(Const(dtype.scalar, number), dtype.lanes)
        argument = float(argument)
    if isinstance(argument, bytes) and dtype.kind == "opaque" and len(argument) == dtype.itemsize:
        return values.const(dtype, int.from_bytes(argument, "little"))
    if isinstance(argument, float) and dtype.is_integer and math.isfinite(argument):
        argument = exact(int(argument))
    if isinstance(argument, Exact) and argument.constant is not None and dtype.is_integer:
        if not fits(argument.constant, dtype):
            raise TypeError(f"{argument.constant} does not fit in {dtype.scalar}")
        if dtype in (INT32, INT64):
            return Exact(argument.lanes, dtype)
    return _cast(str(dtype), argument)


def _cast(name: object, argument: object) -> Operand:
    dtype, operand = to_dtype(name), to_operand(argument)
    check_lanes(dtype.lanes)
    if isinstance(operand, Exact) and dtype == INT64.with_lanes(len(operand.lanes)):
        return Exact(operand.lanes, INT64)
    dtype = dtype.with_lanes(max(dtype.lanes, type_of(operand).lanes))
    return values.cast(dtype, operand) if isinstance(operand, Undef) else convert(dtype, operand)


def _reinterpret(first: object, second: object) -> Expr:
    name, value = (first, second) if isinstance(first, str) else (second, first)
    return values.reinterpret(to_dtype(name), to_value(value))


def _extreme(greatest: bool, name: object) -> Operand:
    dtype = to_dtype(name)
    if dtype.kind == "float":
        return values.const(dtype, LARGEST_FLOAT[dtype.bits] * (1 if greatest else -1))
    return _literal(dtype, exact(dtype.limits[greatest]))


def _ramp(base: object, stride: object, lanes: object) -> Exact:
    start, step = to_index(base), to_index(stride)
    indices = [start + step * lane for lane in range(check_lanes(to_integer(lanes)))]
    return Exact(tuple(indices), index_type([base, stride]))


def _broadcast(value: object, lanes: object) -> Operand:
    operand, count = to_operand(value), check_lanes(to_integer(lanes))
    if type_of(operand).lanes > 1:
        raise TypeError("only a scalar can be broadcast")
    if isinstance(operand, Exact):
        return Exact(operand.lanes * count, type_of(operand))
    return values.broadcast(to_value(operand), count)


def _shuffle(parts: object, picks: object) -> Expr:
    check_lanes(len(to_items(picks)))
    written = tuple([to_value(p) for p in to_items(parts)]), tuple([to_integer(p) for p in to_items(picks)])
    # Call the constructor only for its checks. It would drop an identity shuffle, which the vectorizer
    # makes and which must therefore parse back.
    values.shuffle(*written)
    return Shuffle(*written)


def _permute(tables: object, picks: object) -> Expr:
    return values.permute([to_value(table) for table in to_items(tables)], to_value(picks))


def _divide(left: Operand, right: Operand) -> Operand:
    on_floats = "float" in (type_of(left).kind, type_of(right).kind)
    return operators.binary("div" if on_floats else "truncdiv", left, right)


def _ceil_divide(left: Operand, right: Operand) -> Operand:
    raised = operators.binary("sub", operators.binary("add", left, right), exact(1))
    return operators.binary("floordiv", raised, right)


def _multiply_add(a: Operand, b: Operand, c: Operand) -> Operand:
    return operators.binary("add", operators.binary("mul", a, b), c)


def _fixed_point_multiply(x: Operand, y: Operand, point: Operand, shift: Operand) -> Operand:
    """`x * y * 2 ** (shift - point)`, computed in 64 bits and rounded half up."""
    x, y, point, shift = [to_value(_cast("int64", operand)) for operand in (x, y, point, shift)]
    binary, zero, one = operators.binary, exact(0), exact(1)
    scaled = binary("mul", binary("shl", x, binary("max", shift, zero)), y)
    dropped = binary("sub", point, binary("min", shift, zero))
    half = binary("shl", one, binary("sub", dropped, one))
    return _cast("int32", binary("shr", binary("add", scaled, half), dropped))


def _ignore_loop_partition(condition: object) -> Expr:
    """Only a scalar condition can cut a loop, so a vector needs no hint."""
    mask = to_mask(condition)
    return mask if mask.dtype.lanes > 1 else logic.likely(mask, cut=False)


def _checked(index: object, size: object, label: object) -> Exact:
    return exact(Checked(to_index(index), to_index(size), to_string(label)), INT64)


def _to_alignment(element: object, boundary: object) -> Exact:
    count = to_integer(boundary)
    if not isinstance(element, Load) or count < 1 or count & (count - 1):
        raise TypeError("T.to_alignment takes an element of a buffer and a power of two")
    return exact(ToAlignment(element.buffer, element.indices, count), INT64)


def _on_numbers(function: Callable[..., object], *bound: object) -> Callable[..., object]:
    return lambda *args: function(*bound, *[to_operand(argument) for argument in args])


def fold(op: BinaryOp, args: Sequence[object]) -> Operand:
    return reduce(partial(operators.binary, op), [to_operand(argument) for argument in args])


# fmt: off
_UNARY = {op: op for op in get_args(UnaryOp) if op not in ("neg", "invert")} | {
    "round_away": "round",
    "fabs": "abs", "nearbyint": "rint", "bitwise_not": "invert", "BitwiseNot": "invert",
}
_BINARY = {op: op for op in get_args(BinaryOp) if op not in ("div", "and", "or", "xor", "shl", "shr")} | {
    "Add": "add", "Sub": "sub", "Mul": "mul", "Min": "min", "Max": "max", "power": "pow",
    "FloorDiv": "floordiv", "FloorMod": "floormod", "indexdiv": "floordiv", "indexmod": "floormod",
    "Mod": "truncmod", "fmod": "truncmod",
    "bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "xor", "shift_left": "shl", "shift_right": "shr",
    "BitwiseAnd": "and", "BitwiseOr": "or", "BitwiseXor": "xor", "LShift": "shl", "RShift": "shr",
}
# fmt: on
_TYPE_POSITION = MappingProxyType(
    {"cast": 1, "Cast": 0, "reinterpret": 0, "undef": 0, "min_value": 0, "max_value": 0, "infinity": 0}
)
_FUNCTIONS: Mapping[str, tuple[Sequence[int], Callable[..., Any]]] = MappingProxyType(
    {
        **{name: ((1,), _on_numbers(operators.unary, op)) for name, op in _UNARY.items()},
        **{name: ((2,), _on_numbers(operators.binary, op)) for name, op in _BINARY.items()},
        **{op.upper(): ((2,), _on_numbers(operators.compare, op)) for op in get_args(CompareOp)},
        **dict.fromkeys(("if_then_else", "Select"), ((3,), _on_numbers(operators.choose))),
        **dict.fromkeys(("Div", "div"), ((2,), _on_numbers(_divide))),
        **dict.fromkeys(("Ramp", "ramp"), ((3,), _ramp)),
        **dict.fromkeys(("Broadcast", "broadcast"), ((2,), _broadcast)),
        **dict.fromkeys(("IntImm", "FloatImm"), ((2,), lambda name, x: _literal(to_dtype(name), x))),
        "And": ((2,), _on_numbers(lambda *both: operators.connect("and", both))),
        "Or": ((2,), _on_numbers(lambda *both: operators.connect("or", both))),
        "Not": ((1,), lambda value: logic.negate(to_mask(value))),
        "likely": ((1,), lambda value: logic.likely(to_condition(value))),
        "ignore_loop_partition": ((1,), _ignore_loop_partition),
        "ceildiv": ((2,), _on_numbers(_ceil_divide)),
        "fma": ((3,), _on_numbers(_multiply_add)),
        "q_multiply_shift": ((4,), _on_numbers(_fixed_point_multiply)),
        "Cast": ((2,), _cast),
        "cast": ((2,), lambda value, name: _cast(name, value)),
        "reinterpret": ((2,), _reinterpret),
        "Shuffle": ((2,), _shuffle),
        "undef": ((0, 1), lambda name="int32": Undef(to_dtype(name))),
        "min_value": ((1,), partial(_extreme, False)),
        "max_value": ((1,), partial(_extreme, True)),
        "infinity": ((1,), lambda name: _literal(to_dtype(name), math.inf)),
        "Range": ((2,), lambda start, stop: (start, stop)),
        "meta_var": ((1,), lambda anything: anything),
        # These are jittir's own.
        "value": ((1,), to_value),
        "index": ((1,), lambda value: Exact(to_indices(value), INT64)),
        "permute": ((2,), _permute),
        "checked": ((3,), _checked),
        "to_alignment": ((2,), _to_alignment),
    }
)
