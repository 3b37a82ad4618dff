"""Lowers a `Permute` to the target's table look-ups: vpermb and its kin, pshufb, or NEON's tbl.

One instruction sees only a few registers of a table. A longer table is looked up piece by piece, and the
high bits of the picks select among the results.
"""

from __future__ import annotations

from collections.abc import Sequence

from jittir.codegen.shuffles import concatenate, gather, lanes_of
from jittir.codegen.ssa import Value
from jittir.codegen.target import Target
from jittir.cost.machine import CHUNK_BYTES

_PSHUFB = {16: "ssse3.pshuf.b.128", 32: "avx2.pshuf.b", 64: "avx512.pshuf.b.512"}
_AVX512_SUFFIXES = {8: "qi", 16: "hi", 32: "si"}


def permute(tables: Sequence[Value], picks: Value, target: Target) -> Value:
    dtype, length = picks.dtype, tables[0].dtype.lanes
    tables, picks = [table.frozen() for table in tables], picks.frozen()
    reach_bytes = target.machine.permute_bytes(dtype.itemsize)
    reach, group = reach_bytes // dtype.itemsize, dtype.lanes // len(tables)
    if not reach:
        return _lane_by_lane(tables, picks & length - 1)
    if group < reach:
        parts = [lanes_of(lanes_of(picks, k * group, group), 0, reach) for k in range(len(tables))]
        whole = permute(tables, concatenate(parts), target)
        return concatenate([lanes_of(whole, k * reach, group) for k in range(len(tables))])

    # pshufb works on each chunk of a register by itself, so one instruction serves several groups.
    count = min(dtype.lanes, target.machine.vector_bytes) if reach_bytes == CHUNK_BYTES else reach
    results = []
    for start in range(0, dtype.lanes, count):
        own = [tables[lane // group] for lane in range(start, start + count, reach)]
        registers = [concatenate([lanes_of(t, at, reach) for t in own]) for at in range(0, length, reach)]
        results.append(_look_up(registers, lanes_of(picks, start, count), reach, target))
    return concatenate(results)


def _look_up(registers: list[Value], picks: Value, reach: int, target: Target) -> Value:
    """`registers` hold a table in pieces of `reach` elements."""
    at_once = 4 if target.has("neon") else 2 if reach * picks.dtype.itemsize == 64 else 1
    span = at_once * reach
    # tbl gives 0 for any pick beyond its registers, and pshufb for one with the top bit set.
    has_stray_bits = len(registers) * reach > (span if target.has("neon") else 128) and reach == CHUNK_BYTES
    low = picks & span - 1 if has_stray_bits else picks
    found = [_instruction(registers[k : k + at_once], low, target) for k in range(0, len(registers), at_once)]
    while len(found) > 1:
        is_upper = (picks & span).ne(0)
        found = [is_upper.select(upper, lower) for lower, upper in zip(found[::2], found[1::2], strict=True)]
        span *= 2
    return found[0]


def _instruction(registers: list[Value], picks: Value, target: Target) -> Value:
    dtype, operands = picks.dtype, [*registers, picks]
    reach_bytes = target.machine.permute_bytes(dtype.itemsize)
    if target.has("neon"):
        name = f"aarch64.neon.tbl{len(registers)}.v16i8"
    elif reach_bytes < 64:
        name = f"x86.{_PSHUFB[dtype.lanes]}" if reach_bytes == CHUNK_BYTES else "x86.avx2.permd"
    elif len(registers) == 1:
        name = f"x86.avx512.permvar.{_AVX512_SUFFIXES[dtype.bits]}.512"
    else:
        name = f"x86.avx512.vpermi2var.{_AVX512_SUFFIXES[dtype.bits].replace('si', 'd')}.512"
        operands = [registers[0], picks, registers[1]]
    return picks.builder.call_pure(dtype, f"llvm.{name}", *operands)


def _lane_by_lane(tables: Sequence[Value], picks: Value) -> Value:
    builder, dtype = picks.builder, picks.dtype
    group = dtype.lanes // len(tables)
    lanes = [f"extractelement {tables[k // group]}, {lanes_of(picks, k, 1)}" for k in range(dtype.lanes)]
    return gather([builder.pure(dtype.scalar, lane) for lane in lanes])
