"""Branches for the arguments that the inline formulas do not cover."""

from __future__ import annotations

from collections.abc import Callable

from jittir.codegen.shuffles import extract, gather
from jittir.codegen.ssa import Value
from jittir.ir.dtype import FLOAT64, INT32


def libm(name: str, *operands: Value) -> Value:
    """One call for each lane."""
    lanes = range(operands[0].dtype.lanes)
    return gather([_call(name, [extract(operand.frozen(), lane) for operand in operands]) for lane in lanes])


def unless(is_rare: Value, usual: Value, compute: Callable[[], Value]) -> Value:
    """`usual`, with the lanes in `is_rare` taken from `compute()`, which runs only if there are any."""
    builder = usual.builder
    is_rare = is_rare.frozen()
    rare, done = builder.block("rare"), builder.block("usual", builder.register(usual.dtype))
    builder.branch(~is_rare.any(), done, rare, usual, sure=True)
    builder.enter(rare)
    with builder.scope():
        builder.jump(done, is_rare.select(compute(), usual))
    builder.enter(done)
    return done.parameters[0]


def or_libm(is_rare: Value, usual: Value, name: str, *operands: Value) -> Value:
    return unless(is_rare, usual, lambda: _libm_in_a_loop(name, *operands))


def _libm_in_a_loop(name: str, *operands: Value) -> Value:
    """Slower than `libm`, but much less code to compile."""
    builder, dtype = operands[0].builder, operands[0].dtype
    if dtype.lanes == 1:
        return libm(name, *operands)
    operands = tuple(operand.frozen() for operand in operands)
    lane, so_far = builder.register(INT32), builder.register(dtype)
    loop, done = builder.block("lane", lane, so_far), builder.block("lanes")
    builder.jump(loop, lane.like(0), operands[0])
    builder.enter(loop)
    scalar = _call(name, [builder.pure(dtype.scalar, f"extractelement {x}, {lane}") for x in operands])
    result = builder.pure(dtype, f"insertelement {so_far}, {scalar}, {lane}")
    following = lane + 1
    builder.branch(following < dtype.lanes, loop, done, following, result)
    builder.enter(done)
    return result


def _call(name: str, scalars: list[Value]) -> Value:
    dtype = scalars[0].dtype
    if name == "hypot" and dtype.bits == 32:  # The C library of Windows has no hypotf.
        return _call(name, [x.convert("fpext", FLOAT64) for x in scalars]).convert("fptrunc", dtype)
    return scalars[0].builder.call_pure(dtype, name + "f" * (dtype.bits == 32), *scalars)
