"""Computes integers in the narrowest type that their ranges allow, so that a vector holds more of them.

    B[i] = uint8((int64(A[i]) + int64(A[i + 1]) + 1) // 2)
    ->  B[i] = uint8((uint16(A[i]) + uint16(A[i + 1]) + 1) // 2)

numpy widens to 64 bits by default, and people widen to avoid overflow. Sums and products need only as many
bits as their reader takes. Other operations need their whole operands. Clamped sums, distances and the upper
halves of products are written in the forms that are single instructions.
"""

from __future__ import annotations

from typing import Any

from jittir.arith.facts import Facts
from jittir.arith.interval import Interval
from jittir.arith.ranges import range_of
from jittir.arith.scope import map_in_scope
from jittir.ir.dtype import INT32, DType
from jittir.ir.expr import INTEGER_DIVISIONS, Binary, Cast, Compare, Const, Expr, Load, Select, Unary
from jittir.ir.func import PrimFunc
from jittir.ir.index import Index
from jittir.ir.node import Node, Trait
from jittir.ir.stmt import Let, Stmt, Store
from jittir.ir.traverse import map_children
from jittir.ir.values import binary, cast, compare, const, unary
from jittir.options import Options

_TYPES = [DType(kind, bits) for bits in (8, 16, 32, 64) for kind in ("uint", "int")]
_UINT16, _INT16 = _TYPES[2:4]
_MODULAR = ("add", "sub", "mul", "and", "or", "xor", "neg", "invert")
"""The low bits of the result depend only on the low bits of the operands."""


def narrow_integers(func: PrimFunc, options: Options) -> PrimFunc:
    is_for_x86 = "sse2" in options.machine.features

    def visit(stmt: Stmt, facts: Facts) -> Stmt:
        if isinstance(stmt, Store | Let) and facts.loops and not isinstance(stmt.value, Index):
            old = stmt.value
            new = old if old.traits & Trait.VECTOR else _Narrower(facts, is_for_x86).same(old)
            stmt = map_children(stmt, lambda child: new if child is old else child)
        return map_in_scope(stmt, facts, visit)

    return func.with_body(visit(func.body, Facts.at_entry(func)))


class _Narrower:
    def __init__(self, facts: Facts, is_for_x86: bool) -> None:
        self._range = facts.value_bounds
        self._is_for_x86 = is_for_x86
        self._done: dict[tuple[Expr, DType], Expr] = {}
        self._widths: dict[Expr, int] = {}

    def same(self, expr: Expr) -> Expr:
        return self._as(expr, expr.dtype)

    def _as(self, expr: Expr, dtype: DType) -> Expr:
        """Equal to `cast(dtype, expr)`."""
        if (result := self._done.get((expr, dtype))) is None:
            if not expr.dtype.is_integer:
                result = self._with_narrow_operands(expr)
            elif dtype.is_integer:
                result = self._saturated(expr, dtype) or self._low_bits(expr, dtype.bits)
            else:
                own = _fitting(self._range(expr), bits=self._width(expr))
                # Vectors convert to floats from signed integers.
                result = self._as(expr, INT32 if INT32.holds(*self._range(expr)) and own.bits == 32 else own)
            result = self._done[expr, dtype] = cast(dtype, result)
        return result

    def _with_narrow_operands(self, expr: Expr) -> Expr:
        match expr:
            case Cast(dtype, source) if not isinstance(source, Index):
                return self._as(source, dtype)
            case Compare(op, left, right) if left.dtype.is_integer:
                dtype = _fitting(self._range(left), self._range(right), bits=self._width(left, right))
                return compare(op, self._as(left, dtype), self._as(right, dtype))
            case _:
                result: Expr = map_children(expr, self._child)
                return result

    def _child(self, node: Node) -> Any:
        return self.same(node) if isinstance(node, Expr) else node

    def _width(self, *exprs: Expr) -> int:
        """The bits in which these are computed whole. To cut a value and extend it again gains nothing."""
        for expr in exprs:
            if expr not in self._widths:
                operands = [each for each in expr.children() if isinstance(each, Expr)]
                operands = [each for each in operands if each.dtype.is_integer]
                is_computed = operands or isinstance(expr, Const) or _is_converted_bool(expr)
                needed = max(_fitting(self._range(expr)).bits, self._width(*operands)) if is_computed else 64
                self._widths[expr] = min(needed, expr.dtype.bits)
        return max([self._widths[expr] for expr in exprs], default=8)

    def _saturated(self, expr: Expr, dtype: DType) -> Expr | None:
        """A clamp to the range of `dtype`, as wide as its operand. One instruction clamps and narrows."""
        match expr:
            case Binary("min", Binary("max", operand, Const(_, least)), Const(_, most)) | Binary(
                "max", Binary("min", operand, Const(_, most)), Const(_, least)
            ) if (least, most) == dtype.limits:
                low, high = self._range(operand)
                wide = _fitting((low, high), bits=self._width(operand)) if low < min(least, 0) else dtype
                if high > most and dtype.bits < wide.bits <= 32:
                    raised = binary("max", self._as(operand, wide), const(wide, least))
                    return binary("min", raised, const(wide, most))
        return None

    def _saturated_float(self, expr: Expr, dtype: DType) -> Expr | None:
        """A float clamped to a narrow unsigned type, with the clamp moved past the conversion."""
        if dtype.kind != "uint" or dtype.bits > 16 or expr.dtype.bits < 32:
            return None
        raised = _bounded(expr, "min", dtype.limits[1])
        if (operand := raised and _bounded(raised, "max", 0)) is None:
            return None
        whole = binary("max", cast(INT32, self.same(operand)), const(INT32, 0))
        return binary("min", whole, const(INT32, dtype.limits[1]))

    def _low_bits(self, expr: Expr, bits: int) -> Expr:
        """An integer that equals `expr`, or that has at least `bits` bits and agrees with it in those."""
        if bits < self._width(expr) or (bits <= min(expr.dtype.bits, 32) and self._adjusts_a_load(expr)):
            dtype = expr.dtype._replace(bits=bits)
        else:
            dtype = _fitting(self._range(expr), bits=self._width(expr), prefer=expr.dtype)
        match expr:
            case Cast(_, Index() as index):
                return cast(dtype, index)
            case Cast(_, source) if not isinstance(source, Index) and source.dtype.kind != "float":
                return self._as(source, dtype)
            case Cast(own, source) if isinstance(source, Expr) and (
                whole := self._saturated_float(source, own)
            ):
                return cast(own, whole)
            case Select(condition, then, otherwise):
                return Select(self.same(condition), self._as(then, dtype), self._as(otherwise, dtype))
            case Unary(op, operand) if op in _MODULAR:
                return unary(op, self._as(operand, dtype))
            case Binary("add") if dtype.bits == 32 and (paired := self._paired(expr, dtype)):
                return paired
            case Binary(op, left, right) if op in _MODULAR:
                return binary(op, self._as(left, dtype), self._as(right, dtype))
            case Binary("shl", left, Const(_, count)) if 0 <= count < dtype.bits:
                return binary("shl", self._as(left, dtype), const(dtype, count))
        return self._as_one_instruction(expr) or self._from_whole_operands(expr, dtype)

    def _adjusts_a_load(self, expr: Expr) -> bool:
        """Whether `expr` is like `A[i] - 128`. On x86 a load widens for free, unlike a computed vector."""
        match expr:
            case Binary("add" | "sub", Cast(_, Load()), Const()):
                return self._is_for_x86
        return False

    def _from_whole_operands(self, expr: Expr, wanted: DType) -> Expr:
        match expr:
            case Binary(op, left, right) if op in ("min", "max", "shr", *INTEGER_DIVISIONS):
                if (operand := self._without_needless_clamp(expr)) is not expr:
                    return self._as(operand, wanted)
                exact = range_of(op, self._range(left), self._range(right))
                if exact and expr.dtype.holds(*exact):
                    dtype = _fitting(
                        exact, self._range(left), self._range(right), bits=wanted.bits, prefer=expr.dtype
                    )
                    return binary(op, self._as(left, dtype), self._as(right, dtype))
        result: Expr = map_children(expr, self._child)
        return result

    def _without_needless_clamp(self, expr: Expr) -> Expr:
        match expr:
            case Binary("max", operand, Const(_, least)) if self._range(operand)[0] >= least:
                return operand
            case Binary("min", operand, Const(_, most)) if self._range(operand)[1] <= most:
                return operand
        return expr

    def _as_one_instruction(self, expr: Expr) -> Expr | None:
        """`expr` in the type of its operands, where only an intermediate result needs a wider one."""
        if not isinstance(expr, Binary | Unary):
            return None
        inner = self._without_needless_clamp(expr.left if isinstance(expr, Binary) else expr.value)
        if not isinstance(inner, Binary):
            return None
        ranges = self._range(inner.left), self._range(inner.right)
        exact = range_of(inner.op, *ranges)
        dtype = _fitting(
            *ranges, bits=max(self._width(inner.left, inner.right), 16 if inner.op == "mul" else 8)
        )
        if not exact or not inner.dtype.holds(*exact) or dtype.bits >= inner.dtype.bits:
            return None
        limit = expr.right.value if isinstance(expr, Binary) and isinstance(expr.right, Const) else None
        a, b = self._as(inner.left, dtype), self._as(inner.right, dtype)
        match expr.op, inner.op, dtype.kind:
            case "shr", "mul", _ if limit == dtype.bits == 16:
                return binary("mul_high", a, b)
            case "min", "add", "uint" if limit == dtype.limits[1]:
                return binary("add", binary("min", a, unary("invert", b)), b)
            case "max", "sub", "uint" if limit == 0:
                return binary("sub", binary("max", a, b), b)
            case "abs", "sub", "uint":
                return binary("sub", binary("max", a, b), binary("min", a, b))
        return None

    def _paired(self, total: Binary, dtype: DType) -> Expr | None:
        """A sum with its gathered taps in pairs: one permute fetches both, for one multiply-add."""
        if not (self._is_for_x86 and total.traits & Trait.WIDEN):
            return None
        terms: list[Expr] = []
        rest = total
        while isinstance(rest, Binary) and rest.op == "add":
            terms.insert(0, rest.right)
            rest = rest.left  # type: ignore[assignment]
        taps = {k: tap for k, term in enumerate([rest, *terms]) if (tap := self._tap(term))}
        if len(taps) < 2:
            return None
        parts = [self._as(term, dtype) for k, term in enumerate([rest, *terms]) if k not in taps]
        pending = list(taps.values())
        while pending:
            pixels, weights = zip(*pending[:2], strict=True)
            parts.append(cast(dtype, binary("dot_halves", self._halves(*pixels), self._halves(*weights))))
            del pending[:2]
        result = parts[0]
        for part in parts[1:]:
            result = binary("add", result, part)
        return result

    def _tap(self, term: Expr) -> tuple[Expr, Expr] | None:
        """The gathered value and the weight of a product of 16-bit integers."""
        if isinstance(term, Binary) and term.op == "mul":
            for pixel, weight in (term.left, term.right), (term.right, term.left):
                is_gathered = (
                    isinstance(pixel, Cast) and isinstance(pixel.value, Load) and pixel.traits & Trait.WIDEN
                )
                if is_gathered and _INT16.holds(*self._range(pixel)) and _INT16.holds(*self._range(weight)):
                    return pixel, weight
        return None

    def _halves(self, lower: Expr, upper: Expr | None = None) -> Expr:
        packed = cast(INT32, self._as(lower, _UINT16))
        if upper is None:
            return packed
        return binary("or", packed, binary("shl", cast(INT32, self._as(upper, _UINT16)), const(INT32, 16)))


def _bounded(expr: Expr, op: str, bound: int) -> Expr | None:
    """The `x` of `min(x, bound)` or `max(x, bound)`, also as the select that `np.clip` is."""
    match expr:
        case Binary(name, operand, Const(_, number)) if (name, number) == (op, bound):
            return operand
        case Select(condition, Const(_, number) as limit, operand) if number == bound:
            beyond = compare("gt" if op == "min" else "lt", operand, limit)
            return operand if condition in (beyond, binary("or", beyond, unary("isnan", limit))) else None
    return None


def _is_converted_bool(expr: Expr) -> bool:
    return isinstance(expr, Cast) and expr.value.dtype.kind == "bool"


def _fitting(*ranges: Interval, bits: int = 8, prefer: DType | None = None) -> DType:
    """The narrowest type of at least `bits` bits that holds all the ranges. They all lie in some one type."""
    found = next(t for t in _TYPES if t.bits >= bits and all(t.holds(*bounds) for bounds in ranges))
    return prefer if prefer is not None and prefer.bits <= found.bits else found
