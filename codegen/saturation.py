"""Saturating sums and conversions of vectors, in the forms that `narrow_integers` gives them.

LLVM finds some of these instructions only with its optimiser, which straight loops skip, and on x86 it
restores the order of the lanes after every pack, where once at the end is enough.
"""

from __future__ import annotations

from collections.abc import Callable

from jittir.codegen.shuffles import lanes_of, shuffle
from jittir.codegen.ssa import Value
from jittir.codegen.target import Target
from jittir.cost.machine import CHUNK_BYTES
from jittir.ir.dtype import DType
from jittir.ir.expr import Binary, Cast, Const, Expr, Shuffle, Unary

_PACK_PREFIXES = {16: "sse2.{}.128", 32: "avx2.{}", 64: "avx512.{}.512"}


def saturated(expr: Expr, value_of: Callable[[Expr], Value], target: Target) -> Value | None:
    """The value of `expr`, if it is one of these."""
    dtype = expr.dtype
    if not dtype.is_integer or dtype.lanes == 1 or dtype.lanes.bit_count() > 1:
        return None
    match expr:
        case Binary("add", Binary("min", a, Unary("invert", b)), c) if b == c and dtype.kind == "uint":
            return value_of(a).intrinsic("uadd.sat", value_of(b))
        case Cast(_, Binary("min", Binary("max", wide, least), most)) if (
            wide.dtype.kind == "int"
            and dtype.bits < wide.dtype.bits <= 32
            and (_constant(least), _constant(most)) == dtype.limits
        ):
            match wide:
                case Binary("add" | "sub" as op, Cast(_, x), Cast(_, y)) if (
                    isinstance(x, Expr) and isinstance(y, Expr) and x.dtype == y.dtype == dtype
                ):
                    sign = "s" if dtype.kind == "int" else "u"
                    return value_of(x).intrinsic(f"{sign}{op}.sat", value_of(y))
                case Cast(_, x) if isinstance(x, Expr) and x.dtype.kind == "float" and x.dtype.bits >= 32:
                    if dtype.kind == "uint" and target.has("sse2") and wide.dtype.bits == 32:
                        # Clamping first also turns a NaN into 0, and spares the conversion all its tests.
                        number = value_of(x)
                        number = (number > 0).select(number, 0)
                        number = (number < dtype.limits[1]).select(number, dtype.limits[1])
                        return _narrowed(number.convert("fptosi", wide.dtype), dtype.scalar, target)
            return _narrowed(value_of(wide), dtype.scalar, target)
    return None


def _constant(vector: Expr) -> int | float | None:
    scalar = vector.parts[0] if isinstance(vector, Shuffle) and len(vector.parts) == 1 else vector
    return scalar.value if isinstance(scalar, Const) else None


def _narrowed(value: Value, dtype: DType, target: Target) -> Value:
    """Clamps signed lanes to `dtype`. The instructions halve the width, so 32 bits go through 16."""
    steps = [DType("int", 16), dtype] if value.dtype.bits == 4 * dtype.bits else [dtype]
    size = min(value.dtype.lanes * dtype.itemsize, target.machine.vector_bytes)
    if not target.has("sse4.1") or size < CHUNK_BYTES:
        for step in steps:
            value = value.intrinsic("smax", step.limits[0]).intrinsic("smin", step.limits[1]).resized(step)
        return value

    count, total = size // value.dtype.itemsize, value.dtype.lanes
    parts = [lanes_of(value.frozen(), start, count) for start in range(0, total, count)]
    for step in steps:
        parts = [_packed(a, b, step) for a, b in zip(parts[::2], parts[1::2], strict=True)]
    # A pack works within each chunk, so a chunk of the result has a run of lanes from each register.
    run, ratio = CHUNK_BYTES // value.dtype.itemsize, 1 << len(steps)
    places = [divmod(lane, count) for lane in range(total)]
    picks = [(k // ratio * count + at - at % run) * ratio + k % ratio * run + at % run for k, at in places]
    return shuffle(parts, picks)


def _packed(a: Value, b: Value, dtype: DType) -> Value:
    name = f"pack{'us' if dtype.kind == 'uint' else 'ss'}{'dw' if dtype.bits == 16 else 'wb'}"
    name = _PACK_PREFIXES[a.dtype.lanes * a.dtype.itemsize].format(name)
    name = name.replace("sse2.packusdw.128", "sse41.packusdw")
    return a.builder.call_pure(dtype.with_lanes(2 * a.dtype.lanes), f"llvm.x86.{name}", a, b)
