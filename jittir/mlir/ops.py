"""What each op on tensors and memrefs computes. Sizes for which MLIR leaves it undefined are errors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from jittir.ir.index import ONE, ZERO, Index, as_index
from jittir.ir.logic import all_of, any_of, eq, ge, in_range, le, lt
from jittir.mlir.arithmetic import compute, wrapped
from jittir.mlir.formats import ARITHMETIC_FORMATS
from jittir.mlir.scope import Operand, Scope
from jittir.mlir.syntax import AffineMap, Op
from jittir.mlir.types import BOOL, INDEX, Type, literal_value
from jittir.mlir.views import Regroup, ShapedValue, SliceView, whole_slice
from jittir.trace import Traced
from jittir.trace.borders import pad_with_constants
from jittir.trace.movement import concatenate
from jittir.trace.program import ArrayValue, Point, Shape
from jittir.trace.views import Range, Transpose


def run(scope: Scope, op: Op) -> None:
    """Evaluate `op`, and define its result."""
    scope.subject = op.name
    value: Operand
    type_: Type | None
    if op.name.text in ARITHMETIC_FORMATS:
        value, type_ = compute(scope, op)
    else:
        type_ = _result_type(scope, op)
        if type_ is None and op.result:
            raise scope.error("on memrefs, this op has no result")
        value = _evaluate(scope, op, type_ or op.types["dest"])
    if type_ and op.result:
        value = scope.conformed("the result", value, type_) if isinstance(value, ShapedValue) else value
        scope.define(op.result, value, type_)


def _result_type(scope: Scope, op: Op) -> Type | None:
    """None if the op only writes to a memref. Checks that the types of the operands go together."""
    dialect, _, name = op.name.text.partition(".")
    if name.endswith("constant"):
        return op.types.get("result", INDEX if op.name.text == "index.constant" else BOOL)
    types = {role: scope.lookup(token, op.types.get(role))[1] for role, token in op.operands.items()}
    types = {"result": types.get("source") or types.get("dest", INDEX), **types, **op.types}
    arrays = {role: type_ for role, type_ in types.items() if role not in ("axis", "fill")}
    kinds = dict.fromkeys(
        arrays, types.get("source", types["result"]).kind if dialect == "linalg" else dialect
    )
    if dialect == "bufferization":
        kinds["source"], kinds["result"] = (
            ("memref", "tensor") if name == "to_tensor" else ("tensor", "memref")
        )
        arrays["result"] = op.types.get("result", replace(types["source"], kind="tensor"))
    for role in sorted(arrays, key=lambda role: role == "result"):
        if arrays[role].kind != kinds[role] or kinds[role] == "scalar":
            raise scope.error(f"the {role} cannot have type {arrays[role]}")
    if len({type_.element for role, type_ in types.items() if role != "axis"}) > 1:
        raise scope.error("the element types differ")
    if "dest" in types:
        return types["dest"] if types["dest"].kind == "tensor" else None
    return INDEX if name == "dim" else arrays["result"]


def _evaluate(scope: Scope, op: Op, type_: Type) -> Operand:
    name = op.name.text.partition(".")[2]
    match name:
        case "constant" | "bool.constant":
            return _constant(scope, op, type_)
        case "empty" | "alloc" | "splat":
            return _uniform(scope, op, type_)
        case "concat":
            return _concat(scope, op)
        case "fill":
            dest = _memory(scope, op, "dest")
            return _deliver(scope, dest, type_, Traced(replace(_fill(scope, op, type_), shape=dest.shape)))
    source = _memory(scope, op, "source")
    match name:
        case "cast":
            return source
        case "to_tensor" | "to_memref" | "to_buffer":
            return ShapedValue(source.read())
        case "dim":
            axis = scope.index(op.operands["axis"]).value
            if axis is None or not 0 <= axis < len(source.shape):
                raise scope.error(f"the axis must be a constant below the rank, {len(source.shape)}")
            return source.shape[axis]
        case "extract_slice" | "subview":
            return source.view(_slice(scope, op, source.shape, type_))
        case "transpose" if op.map:
            return source.view(Transpose(_map_permutation(scope, op.map, len(source.shape))))
        case "collapse_shape":
            return source.view(_regroup(scope, op, source.shape, joins=True)[0])
        case "expand_shape":
            return source.view(_expand(scope, op, source.shape, type_))
        case "pad":
            return ShapedValue(Traced(_pad(scope, op, source.read().value, type_)))
    dest, contents = _memory(scope, op, "dest"), source.read()
    match name:
        case "insert_slice":
            result = ShapedValue(dest.read())
            _write(scope, result.view(_slice(scope, op, dest.shape, op.types["source"])), contents)
            return result
        case "transpose":
            contents = contents.view_by(Transpose(_permutation(scope, op, contents.ndim)))
        case "copy":
            contents = Traced(contents.value)  # No longer a view of the source.
        case "pack":
            contents = Traced(_pack(scope, op, contents.value, dest.shape))
        case "unpack":
            contents = Traced(_unpack(scope, op, contents.value, dest.shape))
    return _deliver(scope, dest, type_, contents)


def _deliver(scope: Scope, dest: ShapedValue, type_: Type, contents: Traced) -> ShapedValue:
    """A memref destination is overwritten. A tensor destination only gives the shape of the result."""
    if type_.kind == "memref":
        _write(scope, dest, contents)
        return dest
    scope.require_shape("the destination", dest.shape, contents.value.shape)
    return ShapedValue(contents)


def _memory(scope: Scope, op: Op, role: str) -> ShapedValue:
    memory, type_ = scope.lookup(op.operands[role])
    assert isinstance(memory, ShapedValue)
    scope.count_view_steps(len(memory.steps) if type_.kind == "memref" else 0)
    return memory


def _indices(scope: Scope, op: Op, role: str, count: int) -> list[Index]:
    if len(op.lists[role]) != count:
        raise scope.error(f"expected {count} {role}, got {len(op.lists[role])}")
    return [scope.index(item) for item in op.lists[role]]


def _require_sizes(scope: Scope, what: str, sizes: Sequence[Index], least: int = 0) -> None:
    for size in sizes:
        scope.require(ge(size, least), f"{what} must be at least {least}, got ", size)


def _write(scope: Scope, dest: ShapedValue, contents: Traced) -> None:
    scope.require_shape("the source", contents.value.shape, dest.shape)
    for step in dest.steps:
        if isinstance(step, SliceView):
            strides = [stride for stride in step.strides if not stride.value]
            _require_sizes(scope, "the stride of a slice that is written to", strides, 1)
    dest.write(contents.value)


def _constant(scope: Scope, op: Op, type_: Type) -> Index | ArrayValue:
    assert op.literal
    value = literal_value(op.literal, type_)
    if value is None:
        raise scope.error(f"{op.literal.text[:40]!r} is no constant of type {type_}", op.literal)
    if type_.is_integer:
        return wrapped(scope, as_index(int(value.item())), type_)
    return scope.program.constant(np.asarray(value))


def _uniform(scope: Scope, op: Op, type_: Type) -> ShapedValue:
    """A new array that holds the op's fill value, or zeros if it has none."""
    dynamic = iter(_indices(scope, op, "sizes", type_.shape.count(None)))
    shape = tuple([next(dynamic) if extent is None else as_index(extent) for extent in type_.shape])
    _require_sizes(scope, "a size", shape)
    zero = scope.program.constant(np.zeros((), type_.dtype))
    return ShapedValue(Traced(replace(_fill(scope, op, type_) if op.operands else zero, shape=shape)))


def _concat(scope: Scope, op: Op) -> ShapedValue:
    parts = [_memory(scope, op, role).read().value for role in op.operands]
    first, axes = parts[0], _distinct_axes(scope, op, "axis", parts[0].ndim)
    if len(axes) != 1:
        raise scope.error(f"expected one axis, got {len(axes)}")
    for position, part in enumerate(parts):
        expected = [None if axis in axes else extent for axis, extent in enumerate(first.shape)]
        scope.require_shape(f"source {position}", part.shape, expected)
        # `concatenate` would branch on sizes that are equal but spelled differently.
        shape = tuple(
            [own if extent is None else extent for extent, own in zip(expected, part.shape, strict=True)]
        )
        parts[position] = whole_slice(shape).of(part)
    return ShapedValue(Traced(concatenate(parts, axes[0])))


def _slice(scope: Scope, op: Op, shape: Shape, sliced: Type) -> SliceView:
    """`sliced` is the type of the slice, which may drop axes that have the static size 1."""
    offsets, sizes, strides = [
        _indices(scope, op, role, len(shape)) for role in ("offsets", "sizes", "strides")
    ]
    _require_sizes(scope, "a size", sizes)
    items: list[Range | Index] = []
    kept = list(sliced.shape)
    for axis, (offset, size, stride, extent) in enumerate(zip(offsets, sizes, strides, shape, strict=True)):
        last = offset + scope.product([size - 1, stride])
        inside = [ge(offset, 0), le(offset, extent)]
        if (stride.value or 0) > 0:
            inside.append(lt(last, extent))
        else:
            inside.append(any_of([le(size, 0), all_of([lt(offset, extent), in_range(last, extent)])]))
        slice_ = "offset ", offset, ", size ", size, " and stride ", stride
        scope.require(all_of(inside), *slice_, f" are out of range for axis {axis} of size ", extent)
        if op.lists["sizes"][axis] == 1 and len(kept) < len(shape) - axis and kept[:1] != [1]:
            items.append(offset)
        else:
            items.append(Range(offset, size, 1))
            del kept[:1]
    steps = [ONE if size.value in (0, 1) else stride for size, stride in zip(sizes, strides, strict=True)]
    return SliceView(tuple(items), strides=tuple(steps))


def _regroup(scope: Scope, op: Op, fine: Shape, joins: bool) -> tuple[Regroup, Shape]:
    """The step between `fine` and the shape with one axis for each group, and that shape."""
    if not op.groups:
        scope.require_shape("the array", fine, [1] * len(fine))
    elif not all(op.groups) or [axis for group in op.groups for axis in group] != list(range(len(fine))):
        raise scope.error(f"the groups must list the {len(fine)} axes in order")
    coarse = tuple([scope.product([fine[axis] for axis in group]) for group in op.groups])
    leading = {group[0] for group in op.groups}
    divisors = tuple([ONE if axis in leading else scope.divisor(size) for axis, size in enumerate(fine)])
    groups = tuple(map(tuple, op.groups))
    return Regroup(coarse if joins else fine, groups=groups, divisors=divisors, joins=joins), coarse


def _expand(scope: Scope, op: Op, shape: Shape, type_: Type) -> Regroup:
    if "sizes" in op.lists:
        sizes = _indices(scope, op, "sizes", len(type_.shape))
        _require_sizes(scope, "a size", sizes)
    else:
        sizes = [ONE if extent is None else as_index(extent) for extent in type_.shape]
        static = _regroup(scope, op, tuple(sizes), joins=False)[1]
        for group, total, known in zip(op.groups, shape, static, strict=False):
            dynamic = [axis for axis in group if type_.shape[axis] is None]
            if len(dynamic) > 1 or (dynamic and known == ZERO):
                raise scope.error("these sizes cannot be inferred; give an output_shape")
            for axis in dynamic:
                sizes[axis] = total // known
    step, coarse = _regroup(scope, op, tuple(sizes), joins=False)
    scope.require_shape("the source", shape, coarse)
    return step


def _fill(scope: Scope, op: Op, type_: Type) -> ArrayValue:
    return scope.scalar(op.operands["fill"], Type("scalar", type_.element))


def _pad(scope: Scope, op: Op, source: ArrayValue, type_: Type) -> ArrayValue:
    low, high = [_indices(scope, op, role, source.ndim) for role in ("low", "high")]
    _require_sizes(scope, "a padding", low + high)
    outer = dict(scope.values)
    for inner in op.region[:-1]:
        run(scope, inner)
    scope.subject = op.name
    fill = _fill(scope, op.region[-1], type_)
    scope.values = outer
    return _padded(source, low, high, fill)


def _padded(source: ArrayValue, low: Sequence[Index], high: Sequence[Index], fill: ArrayValue) -> ArrayValue:
    return pad_with_constants(
        source, list(zip(low, high, strict=True)), [(fill.at(()), fill.at(()))] * source.ndim
    )


def _permutation(scope: Scope, op: Op, rank: int) -> tuple[int, ...]:
    order = _distinct_axes(scope, op, "order", rank)
    if len(order) != rank:
        raise scope.error(f"expected a permutation of {rank} axes")
    return order


def _map_permutation(scope: Scope, affine_map: AffineMap, rank: int) -> tuple[int, ...]:
    variables, results = affine_map
    if not len(variables) == len(results) == rank or set(variables) != set(results):
        raise scope.error(f"expected a permutation of {rank} axes")
    return tuple([variables.index(str(result)) for result in results])


def _distinct_axes(scope: Scope, op: Op, role: str, rank: int) -> tuple[int, ...]:
    axes = tuple([axis for axis in op.lists[role] if isinstance(axis, int) and 0 <= axis < rank])
    if len(set(axes)) != len(op.lists[role]):
        raise scope.error(f"expected distinct constant axes below the rank, {rank}")
    return axes


def _tiling(scope: Scope, op: Op, plain: Shape, packed: Shape) -> tuple[tuple[int, ...], dict[int, Index]]:
    """The plain axis of each outer axis of `packed`, and the tile size of each tiled one in inner order."""
    rank = len(plain)
    order = _permutation(scope, op, rank) if op.lists.get("order") else tuple(range(rank))
    axes = _distinct_axes(scope, op, "axes", rank)
    tiles = dict(zip(axes, _indices(scope, op, "tiles", len(axes)), strict=True))
    _require_sizes(scope, "a tile size", list(tiles.values()), 1)
    outer = [None if axis in tiles else plain[axis] for axis in order]
    scope.require_shape("the packed array", packed, [*outer, *tiles.values()])
    is_exact = op.name.text.endswith(".pack") and "fill" not in op.operands
    for axis, tile in tiles.items():
        count = packed[order.index(axis)]
        covered = scope.product([count, tile])
        verb = "do not make up" if is_exact else "do not cover"
        message = count, " tiles of ", tile, f" {verb} axis {axis} of size ", plain[axis]
        scope.require((eq if is_exact else ge)(covered, plain[axis]), *message)
    return order, tiles


def _pack(scope: Scope, op: Op, source: ArrayValue, packed: Shape) -> ArrayValue:
    order, tiles = _tiling(scope, op, source.shape, packed)
    axes = range(source.ndim)
    if "fill" in op.operands:
        high = [packed[order.index(k)] * tiles[k] - source.shape[k] if k in tiles else ZERO for k in axes]
        source = _padded(source, [ZERO] * source.ndim, high, _fill(scope, op, op.types["source"]))

    def origin(point: Point) -> list[Index]:
        inner = dict(zip(tiles, point[len(order) :], strict=True))
        return [point[order.index(k)] * tiles.get(k, ONE) + inner.get(k, ZERO) for k in axes]

    return source.moved("pack", packed, origin)


def _unpack(scope: Scope, op: Op, source: ArrayValue, plain: Shape) -> ArrayValue:
    order, tiles = _tiling(scope, op, plain, source.shape)

    def origin(point: Point) -> list[Index]:
        return [point[k] // tiles.get(k, ONE) for k in order] + [point[k] % tiles[k] for k in tiles]

    return source.moved("unpack", plain, origin)
