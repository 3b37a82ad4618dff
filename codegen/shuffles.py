"""Lowers a `Shuffle` of any scalars and vectors to `shufflevector`, which takes two of equal length."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from jittir.codegen.ssa import Value


def shuffle(parts: Sequence[Value], picks: Sequence[int]) -> Value:
    builder, dtype = parts[0].builder, parts[0].dtype.with_lanes(len(picks))
    all_lanes = [(part, lane) for part in parts for lane in range(part.dtype.lanes)]
    wanted = [all_lanes[pick] for pick in picks if pick >= 0]
    if not wanted:
        return builder.constant(dtype, 0)
    if len(picks) == 1:
        return extract(*wanted[0])

    sources = {part.ref: part for part, _ in wanted}
    vectors = [part for part in sources.values() if part.dtype.lanes > 1]
    scalars = [part for part in sources.values() if part.dtype.lanes == 1]
    if len(sources) == 1 and (literal := wanted[0][0].literal) is not None:
        return builder.constant(dtype, literal)
    variables = [part.ref for part, _ in wanted if part.literal is None]
    if not vectors and len(variables) == len(set(variables)):
        zero = builder.constant(dtype.scalar, 0)
        return gather([all_lanes[pick][0] if pick >= 0 else zero for pick in picks])

    starts, length = {}, 0
    width = max([2, len(scalars), *[vector.dtype.lanes for vector in vectors]])
    if scalars:
        vectors.append(gather(scalars, width))
    for vector in vectors:
        starts[vector.ref] = length
        length += width
    starts |= {scalar.ref: length - width + k for k, scalar in enumerate(scalars)}
    mask = [starts[all_lanes[pick][0].ref] + all_lanes[pick][1] if pick >= 0 else -1 for pick in picks]
    return _pick_among([_padded(vector, width) for vector in vectors], mask)


def lanes_of(vector: Value, start: int, count: int) -> Value:
    """`count` neighbouring lanes. Past the end of the vector, they start over."""
    lanes = vector.dtype.lanes
    return (
        vector
        if (start, count) == (0, lanes)
        else shuffle([vector], [(start + k) % lanes for k in range(count)])
    )


def concatenate(parts: Sequence[Value]) -> Value:
    return parts[0] if len(parts) == 1 else shuffle(parts, range(sum(part.dtype.lanes for part in parts)))


def by_registers(apply: Callable[..., Value], operands: Sequence[Value], register_bytes: int) -> Value:
    """Applies an intrinsic to one register of the operands at a time. LLVM does not split them itself."""
    dtype = operands[0].dtype
    count = min(dtype.lanes, register_bytes // dtype.itemsize)
    starts = range(0, dtype.lanes, count)
    return concatenate([apply(*[lanes_of(each, start, count) for each in operands]) for start in starts])


def extract(vector: Value, lane: int) -> Value:
    builder, dtype = vector.builder, vector.dtype
    if dtype.lanes == 1:
        return vector
    if vector.literal is not None:
        return builder.constant(dtype.scalar, vector.literal)
    return builder.pure(dtype.scalar, f"extractelement {vector}, i32 {lane}")


def gather(scalars: Sequence[Value], lanes: int = 0) -> Value:
    """A vector that starts with `scalars`. Any further lanes do not matter."""
    builder, dtype = scalars[0].builder, scalars[0].dtype.with_lanes(lanes or len(scalars))
    if dtype.lanes == 1:
        return scalars[0]
    vector = Value(builder, dtype, "poison")
    if any(scalar.literal is not None for scalar in scalars):
        unset = Value(builder, dtype.scalar, "poison")
        elements = [unset if scalar.literal is None else scalar for scalar in scalars]
        elements += [unset] * (dtype.lanes - len(scalars))
        vector = Value(builder, dtype, f"<{', '.join(map(str, elements))}>")
    for lane, scalar in enumerate(scalars):
        if scalar.literal is None:
            vector = builder.pure(dtype, f"insertelement {vector}, {scalar}, i32 {lane}")
    return vector


def _pick_among(vectors: list[Value], mask: Sequence[int]) -> Value:
    """Joins vectors of one length in pairs, until one shuffle can reach them all."""
    while len(vectors) > 2:
        both = range(2 * vectors[0].dtype.lanes)
        vectors = [_shufflevector(vectors[k : k + 2], both) for k in range(0, len(vectors), 2)]
    return _shufflevector(vectors, mask)


def _padded(vector: Value, lanes: int) -> Value:
    present = vector.dtype.lanes
    if present == lanes:
        return vector
    return _shufflevector([vector], [*range(present), *[-1] * (lanes - present)])


def _shufflevector(vectors: Sequence[Value], mask: Sequence[int]) -> Value:
    first = vectors[0]
    second = vectors[1] if len(vectors) > 1 else Value(first.builder, first.dtype, "poison")
    lanes = ", ".join([f"i32 {lane}" if lane >= 0 else "i32 poison" for lane in mask])
    instruction = f"shufflevector {first}, {second}, <{len(mask)} x i32> <{lanes}>"
    return first.builder.pure(first.dtype.with_lanes(len(mask)), instruction)
